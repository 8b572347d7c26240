//! `turnlock revoke`.

use crate::exit::{self, Failure};
use crate::store::Store;
use crate::{holder, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    store: Store,
    /// The lock's name
    name: String,
}

pub(crate) async fn revoke(Args { store, name }: &Args) -> Result<(), Failure> {
    let locks = store.inspect().await?;
    let holders = locks.revoke(name).await?;
    if holders.is_empty() {
        let cooldown = locks.status(name).await?.cooldown.map(output::rounded);
        let more =
            cooldown.map(|left| format!("; it cools down for another {left}, which cannot be cut short"));
        let message = format!("nobody holds {name:?}, so nothing was revoked{}", more.unwrap_or_default());
        return Err(Failure::new(exit::BUSY, message));
    }
    holders.iter().try_for_each(|holder| {
        output::print(&format!(
            "revoked {name:?} from {}, token {}\n",
            holder::describe(holder),
            holder.token
        ))
    })
}
