//! Sends the releases that are still queued when the process exits.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak, mpsc};

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::{Engine, FLUSH, STRAGGLERS, keeper};

static ENGINES: Mutex<Vec<Weak<Engine>>> = Mutex::new(Vec::new());

/// The process that has the keeper. A forked child has the handler but not the thread.
static PID: AtomicU32 = AtomicU32::new(0);

pub(super) fn enrol(engine: &Arc<Engine>) {
    let mut engines = ENGINES.lock();
    engines.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(engine));
    engines.push(Arc::downgrade(engine));
}

#[allow(unsafe_code, reason = "the standard library has no exit hook")]
pub(super) fn flush_at_exit() {
    PID.store(std::process::id(), Relaxed);
    // SAFETY: `flush` is a plain function that lives as long as the process, and does not unwind.
    unsafe { libc::atexit(flush) };
}

extern "C" fn flush() {
    if PID.load(Relaxed) != std::process::id() {
        return;
    }
    let mut engines: Vec<_> = ENGINES.lock().iter().filter_map(Weak::upgrade).collect();
    engines.retain(|engine| {
        engine.state.try_lock_for(FLUSH).is_some_and(|state| state.client.leaving().lingering > 0)
    });
    if engines.is_empty() {
        return;
    }
    // This thread's locals are gone by now, so the keeper does the work.
    let (running, ended) = mpsc::channel::<()>();
    keeper::spawn(async move {
        engines.iter().for_each(|engine| engine.hand_to_keeper());
        join_all(engines.iter().map(|engine| engine.flush())).await;
        drop(running);
    });
    _ = ended.recv_timeout(FLUSH + STRAGGLERS);
}
