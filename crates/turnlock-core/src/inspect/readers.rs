//! Links for looking at the voters, apart from those that renew, so that a long list stalls no lock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, timeout, timeout_at};

use crate::engine::{Engine, STRAGGLERS, closed, silent, too_few};
use crate::voter::{Inbox, Link};
use crate::{Error, ErrorKind, host};

/// How long one call may take, with the wait for its link.
const PATIENCE: Duration = Duration::from_secs(3);

type Slot = Arc<Mutex<Option<Box<dyn Link>>>>;

/// A link for each voter, opened on need.
pub(crate) struct Readers {
    engine: Arc<Engine>,
    slots: Vec<Slot>,
}

/// The use of one of them.
pub(super) struct Reader {
    engine: Arc<Engine>,
    voter: usize,
    slot: Slot,
    /// Closed once nobody waits for the result.
    wanted: mpsc::Sender<()>,
}

impl Readers {
    pub(crate) fn new(engine: &Arc<Engine>) -> Self {
        Self { engine: engine.clone(), slots: engine.config.voters.iter().map(|_| Slot::default()).collect() }
    }

    pub(crate) fn disconnect(&self) {
        self.slots.iter().filter_map(|slot| slot.try_lock().ok()).for_each(|mut link| *link = None);
    }

    /// Runs `ask` for each voter, and returns the results of a majority, and of any that are not much slower.
    pub(super) async fn ask_all<T, F>(
        &self,
        outcome: &str,
        ask: impl Fn(Reader) -> F,
    ) -> Result<Vec<T>, Error>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        if self.engine.with(|state, _| state.closed) {
            return Err(closed());
        }
        let (majority, start) = (self.engine.config.majority(), Instant::now());
        let ((wanted, _wanting), (tell, mut told)) = (mpsc::channel(1), mpsc::unbounded_channel());
        for (voter, slot) in self.slots.iter().cloned().enumerate() {
            let asking = ask(Reader { engine: self.engine.clone(), voter, slot, wanted: wanted.clone() });
            let tell = tell.clone();
            // A task of its own lets a slow voter finish its call, and so keep its link.
            host::spawn(&Handle::current(), async move { _ = tell.send((voter, asking.await)) });
        }
        drop(tell);

        let (mut answers, mut faults) = (Vec::new(), Vec::new());
        while answers.len() < majority {
            match told.recv().await {
                Some((_, Ok(answer))) => answers.push(answer),
                Some((voter, Err(fault))) => faults.push((voter, fault)),
                None => return Err(too_few(&self.engine, &faults, outcome)),
            }
        }
        let end = Instant::now() + STRAGGLERS.max(start.elapsed());
        while let Ok(Some((_, answer))) = timeout_at(end, told.recv()).await {
            answers.extend(answer);
        }
        Ok(answers)
    }
}

impl Reader {
    pub(super) fn inbox(&self) -> Inbox {
        self.engine.inbox(self.voter)
    }

    /// Makes one call on the link, which is put back only if that went well.
    pub(super) async fn call<A, T>(
        &self,
        argument: &A,
        call: impl for<'a> Fn(&'a dyn Link, &'a A) -> BoxFuture<'a, Result<T, Error>>,
    ) -> Result<T, Error> {
        let attempt = async {
            let mut slot = self.slot.lock().await;
            if self.wanted.is_closed() {
                return Err(closed());
            }
            loop {
                let was_open = slot.is_some();
                let link = match slot.take() {
                    Some(link) => link,
                    None => self.engine.config.voters[self.voter].connect(self.engine.session()).await?,
                };
                let result = call(&*link, argument).await;
                match result {
                    Ok(value) => break Ok(value).inspect(|_| *slot = Some(link)),
                    // It may have broken while it lay unused.
                    Err(error) if was_open && error.kind() == ErrorKind::Unreachable => {}
                    Err(error) => break Err(error),
                }
            }
        };
        timeout(PATIENCE, attempt).await.unwrap_or_else(|_| Err(silent(PATIENCE)))
    }
}
