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
    let holders = store.inspect().await?.revoke(name).await?;
    if holders.is_empty() {
        return Err(Failure::new(exit::BUSY, format!("nobody holds {name:?}, so nothing was revoked")));
    }
    holders.iter().try_for_each(|holder| {
        output::print(&format!(
            "revoked {name:?} from {}, token {}\n",
            holder::describe(holder),
            holder.token
        ))
    })
}
