//! Shell completions and the man page, both made from the definitions that the help comes from.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::arguments::Arguments;
use crate::exit::Failure;
use crate::output;

pub(crate) fn completions(shell: Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "turnlock", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

/// Prints one page, with a section for each subcommand.
pub(crate) fn man_page() -> Result<(), Failure> {
    let mut root = Arguments::command().disable_help_subcommand(true);
    root.build();
    let mut page = Vec::new();
    let man = Man::new(root.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    Roff::new().control("SH", ["DESCRIPTION"]).to_writer(&mut page)?;
    notes(&root, &mut page)?;
    for command in root.get_subcommands() {
        section(command, &mut page)?;
    }
    output::print(&String::from_utf8_lossy(&page))
}

fn section(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let title = format!("TURNLOCK {}", command.get_name().to_uppercase());
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    Roff::new().control("SH", [title.as_str()]).text([roman(about)]).to_writer(page)?;
    let mut parts = Vec::new();
    let man = Man::new(command.clone());
    man.render_synopsis_section(&mut parts)?;
    man.render_options_section(&mut parts)?;
    page.write_all(String::from_utf8_lossy(&parts).replace("\n.SH ", "\n.SS ").as_bytes())?;
    notes(command, page)
}

/// The text that follows the options in the help, with its layout kept.
fn notes(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let Some(notes) = command.get_after_help() else { return Ok(()) };
    let text = [roman(notes.to_string().trim_end())];
    Roff::new().control("PP", []).control("nf", []).text(text).control("fi", []).to_writer(page)
}
