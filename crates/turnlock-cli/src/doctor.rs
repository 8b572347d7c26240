//! `turnlock doctor`.

use anstyle::{AnsiColor, Style};
use turnlock::{Finding, Severity};

use crate::exit::{self, Failure};
use crate::output::{self, printable};
use crate::store::Store;

const HEADING: Style = Style::new().bold();

pub(crate) async fn doctor(store: &Store) -> Result<(), Failure> {
    let report = store.builder()?.check().await?;
    let mut text = String::new();
    for voter in &report.voters {
        text += &section(&voter.address, &voter.findings);
    }
    if !report.findings.is_empty() {
        text += &section("All voters", &report.findings);
    }
    if report.works() {
        return output::print(&(text + "Locks work.\n"));
    }
    // The verdict must not depend on whether anybody reads the findings.
    let _ = output::print(&text);
    Err(Failure::new(exit::UNAVAILABLE, "locks would not work"))
}

fn section(title: &str, findings: &[Finding]) -> String {
    let width = findings.iter().map(|finding| finding.check.len()).max().unwrap_or(0);
    let mut text = format!("{HEADING}{}{HEADING:#}\n", printable(title));
    for finding in findings {
        let (mut word, colour) = match finding.severity {
            Severity::Ok => ("ok", AnsiColor::Green),
            Severity::Warning => ("warning", AnsiColor::Yellow),
            Severity::Error => ("error", AnsiColor::Red),
        };
        let (style, mut check) = (colour.on_default(), finding.check);
        let fix = finding.fix.as_ref().map(|fix| format!("fix: {fix}")).unwrap_or_default();
        for line in finding.detail.split('\n').chain(fix.lines()) {
            text += &format!("  {style}{word:7}{style:#}  {check:width$}  {}\n", printable(line));
            (word, check) = ("", "");
        }
    }
    text + "\n"
}
