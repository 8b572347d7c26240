//! The `turnlock` command.

mod arguments;
mod doctor;
mod exit;
mod holder;
mod list;
mod manual;
mod output;
mod peer;
mod revoke;
mod run;
mod schema;
mod store;
mod table;

use std::process::ExitCode;

use arguments::Action;
use exit::Failure;

fn main() -> ExitCode {
    arguments::parse().and_then(act).unwrap_or_else(Failure::report)
}

fn act(action: Action) -> Result<ExitCode, Failure> {
    match action {
        Action::Run(args) => return run::run(&args),
        Action::List(args) => block_on(list::list(&args)),
        Action::Revoke(args) => block_on(revoke::revoke(&args)),
        Action::Doctor(store) => block_on(doctor::doctor(&store)),
        Action::Peer(args) => peer::serve(&args),
        Action::Secret => peer::secret(),
        Action::Schema(args) => schema::schema(&args),
        Action::Completions { shell } => manual::completions(shell),
        Action::Man => manual::man_page(),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // Dropping it would wait for a name look-up that hangs.
    runtime.shutdown_background();
    result
}
