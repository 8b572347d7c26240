//! `turnlock peer` and `turnlock secret`.

use nix::sys::signal::{SigSet, Signal};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::Level;
use turnlock::peers::{Address, Secret};

use crate::exit::{self, Failure};
use crate::{output, store};

const NO_URL: &str = "name the cluster with --url or TURNLOCK_URL, as one URL such as
  peers://HOST:PORT,HOST:PORT,HOST:PORT   with --listen HOST:PORT
  peers://?discover=PORT&voters=3         with --number N";

const NO_PLACE: &str =
    "say which voter this is: --listen HOST:PORT for a listed one, or --number N with discover=";

/// Enough for the most connections that a voter takes.
const FILES: u64 = 16_384;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster: the peers:// URL that its clients use. Falls back to TURNLOCK_URL. The secret
    /// comes from TURNLOCK_SECRET, or from the URL's secret_file=
    #[arg(long, value_hint = clap::ValueHint::Url)]
    url: Option<String>,
    #[arg(help = "Where this voter listens; 0.0.0.0:PORT is every IPv4 interface, and [::]:PORT adds IPv6")]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,
    /// This voter's number, if the URL has discover=
    #[arg(long, value_name = "N")]
    number: Option<usize>,
    /// Log each connection too
    #[arg(short, long)]
    verbose: bool,
}

/// Runs a voter until INT or TERM.
pub(crate) fn serve(args: &Args) -> Result<(), Failure> {
    let url = voter_url(args)?;
    let level = if args.verbose { Level::DEBUG } else { Level::INFO };
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    // A voter whose log has nowhere to go serves on.
    log.with_writer(std::io::stderr).log_internal_errors(false).init();
    allow_many_files();
    // The voter's thread inherits the mask, so the signals wait for this one.
    let stop = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    stop.thread_block()?;

    let voter = turnlock::builder(url)?;
    let signal = stop.wait()?;
    drop(voter);
    tracing::info!("stopped by {signal}");
    Ok(())
}

pub(crate) fn secret() -> Result<(), Failure> {
    output::print(&format!("{}\n", Secret::generate().expose()))
}

/// The URL with which an application would embed this voter.
fn voter_url(args: &Args) -> Result<String, Failure> {
    let url = store::url(args.url.as_deref())?.unwrap_or_default();
    let mut url = url.trim().to_owned();
    if !url.to_lowercase().starts_with("peers://") || url.matches("://").count() > 1 {
        return Err(Failure::new(exit::USAGE, NO_URL));
    }
    let listen = args.listen.as_ref().map(|address| format!("listen={address}").replace('%', "%25"));
    for option in listen.into_iter().chain(args.number.map(|number| format!("number={number}"))) {
        url = format!("{url}{}{option}", if url.contains('?') { '&' } else { '?' });
    }
    if !store::embeds_a_voter(&url) {
        return Err(Failure::new(exit::USAGE, NO_PLACE));
    }
    Ok(url)
}

/// The usual limit of 1,024 would turn clients away long before the voter's own does.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(FILES, |maximum| maximum.min(FILES));
    _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
}
