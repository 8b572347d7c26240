//! The subcommands, their help, and errors of usage.

use clap::error::{ContextKind, ContextValue};
use clap::{Parser, Subcommand};

use crate::exit::{self, Failure};
use crate::store::Store;
use crate::{list, output, peer, revoke, run, schema};

/// Distributed locks for shell jobs, on SQLite, Redis, PostgreSQL, MySQL or peers
#[derive(Parser)]
#[command(name = "turnlock", version, after_help = include_str!("help/turnlock.txt"))]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Run a command while holding a lock
    #[command(after_help = include_str!("help/run.txt"))]
    Run(run::Args),
    /// Show who holds and who waits
    #[command(after_help = include_str!("help/list.txt"))]
    List(list::Args),
    /// Take a lock away from its holders
    #[command(after_help = include_str!("help/revoke.txt"))]
    Revoke(revoke::Args),
    /// Check each voter, and name the fix for whatever is wrong
    #[command(after_help = include_str!("help/doctor.txt"))]
    Doctor(Store),
    /// Run one voter of a cluster of peers
    #[command(after_help = include_str!("help/peer.txt"))]
    Peer(peer::Args),
    /// Print a new secret for peers to share
    #[command(after_help = "Example:\n  (umask 077; turnlock secret > /etc/turnlock/secret)")]
    Secret,
    /// Print the SQL that makes turnlock's tables
    #[command(after_help = include_str!("help/schema.txt"))]
    Schema(schema::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  turnlock completions bash > /etc/bash_completion.d/turnlock")]
    Completions {
        /// The shell that is to read it
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  turnlock man | man -l -")]
    Man,
}

pub(crate) fn parse() -> Result<Action, Failure> {
    Arguments::try_parse().map(|arguments| arguments.action).map_err(|mut error| {
        censor(&mut error);
        let _ = error.print();
        Failure::quiet(if error.use_stderr() { exit::USAGE } else { 0 })
    })
}

/// Clap quotes the argument that it did not like, which may hold a password.
fn censor(error: &mut clap::Error) {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
        let Some(ContextValue::String(argument)) = error.get(kind) else { continue };
        let quotable = output::quotable(argument);
        if quotable != *argument {
            error.insert(kind, ContextValue::String(quotable));
            error.remove(ContextKind::Suggested);
        }
    }
}
