//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser as OneOf;
use clap::{Parser, ValueEnum};

use crate::workloads::{Flavor, WORKLOADS};
use crate::{features, stores};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Section {
    /// Several processes take locks, beside the rivals
    Workloads,
    /// The cost of a hand-off at 10× the waiters, names and processes
    HandOff,
    /// Each feature through each API, at a small and a 100× size
    Features,
    /// `turnlock run NAME true` beside flock(1)
    Command,
    /// Memory and losses with 100,000 locks held
    Held,
    /// The CPU use of an idle client
    Idle,
    /// Throughput over five minutes; only on request
    Endurance,
    /// Acquire latency and contention throughput, by criterion
    Criterion,
}

/// Turnlock's benchmarks. Filters take lists, such as `--store redis,sqlite`.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
pub(crate) struct Options {
    /// What to run [default: the sections that the filters belong to, or else all, or with --quick the workloads]
    #[arg(value_name = "SECTION", ignore_case = true)]
    sections: Vec<Section>,
    /// Only these stores
    #[arg(short, long, value_delimiter = ',', ignore_case = true,
        value_parser = OneOf::new(stores::KINDS.iter().map(|kind| kind.name)))]
    pub store: Vec<String>,
    /// Only these workloads
    #[arg(short, long, value_delimiter = ',', ignore_case = true,
        value_parser = OneOf::new(WORKLOADS.map(|(name, _)| name)))]
    pub workload: Vec<String>,
    /// Only these contenders, in the workloads
    #[arg(short, long, value_delimiter = ',', ignore_case = true,
        value_parser = OneOf::new(stores::contender_names()))]
    pub contender: Vec<String>,
    /// Only this kind of tokio runtime, in the workloads and hand-offs
    #[arg(
        short,
        long,
        value_delimiter = ',',
        ignore_case = true,
        hide_default_value = true,
        default_value = "current,multi",
        default_value_if("quick", "true", "current")
    )]
    pub runtime: Vec<Flavor>,
    /// Only these features
    #[arg(short, long, value_delimiter = ',', ignore_case = true,
        value_parser = OneOf::new(features::FEATURES.map(|feature| feature.name)))]
    pub feature: Vec<String>,
    /// How many rounds each median is taken over
    #[arg(long, default_value = "5", default_value_if("quick", "true", "3"),
        value_parser = clap::value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// How long a round is measured, after a warm-up of a fifth of that
    #[arg(long, default_value = "1s", default_value_if("quick", "true", "300ms"),
        value_parser = positive_duration)]
    pub length: Duration,
    /// Everyone's lease, and the grace that a new server waits out
    #[arg(long, default_value = "10s", default_value_if("quick", "true", "2s"),
        value_parser = positive_duration)]
    pub lease: Duration,
    /// The longest of a rival's random pauses between attempts
    #[arg(long, default_value = "10ms", value_parser = positive_duration)]
    pub retry_delay: Duration,
    /// Add this much to each round trip, by a proxy before each server
    #[arg(long, value_parser = positive_duration)]
    pub delay: Option<Duration>,
    /// Draw the workloads' ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// A rough look: 3 rounds of 300ms, a 2s lease, the current-thread runtime, and a tenth of each size
    #[arg(short, long)]
    pub quick: bool,
    /// Print one JSON object for each row, in place of Markdown
    #[arg(long)]
    pub json: bool,
    #[arg(long, hide = true)]
    pub worker: bool,
}

impl Options {
    pub(crate) fn sections(&self) -> Result<Vec<Section>> {
        let mut sections = self.sections.clone();
        ensure!(
            !(self.json && sections.contains(&Section::Criterion)),
            "criterion prints its own report, and keeps its JSON in target/criterion: drop --json"
        );
        if !sections.is_empty() {
            return Ok(sections);
        }
        if !(self.workload.is_empty() && self.contender.is_empty()) {
            sections.push(Section::Workloads);
        }
        if !self.feature.is_empty() {
            sections.push(Section::Features);
        }
        if sections.is_empty() && self.quick {
            sections.push(Section::Workloads);
        } else if sections.is_empty() {
            sections.extend(Section::value_variants());
            sections.retain(|&section| {
                section != Section::Endurance && !(self.json && section == Section::Criterion)
            });
        }
        Ok(sections)
    }

    /// `full`, or what `--quick` leaves of it.
    pub(crate) fn size(&self, full: usize) -> usize {
        if self.quick { full / 10 } else { full }
    }
}

/// Whether `filter` lets `name` through. An empty one lets everything through.
pub(crate) fn selects(filter: &[String], name: &str) -> bool {
    filter.is_empty() || filter.iter().any(|one| one.eq_ignore_ascii_case(name))
}

fn positive_duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration.as_millis() > 0, "it must be at least 1ms");
    Ok(duration)
}
