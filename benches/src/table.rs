//! Results, printed as Markdown or as JSON.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tabled::{builder::Builder, settings::Style};

use crate::stats::{median, median_ratio};

/// One figure, as people and as programs read it.
#[derive(Clone, Default)]
pub(crate) struct Cell {
    text: String,
    value: Value,
}

impl Cell {
    fn new(text: String, value: impl Serialize) -> Self {
        let value = json!(value);
        Self { text, value }
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::new(text.into(), text)
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::new(count.to_string(), count)
    }

    pub(crate) fn number(number: f64, decimals: usize) -> Self {
        Self::new(format!("{number:.decimals$}"), number)
    }

    pub(crate) fn ratio(ratio: f64) -> Self {
        Self::new(format!("{ratio:.2}×"), ratio)
    }

    pub(crate) fn seconds(seconds: f64) -> Self {
        let time = std::time::Duration::from_secs_f64(seconds);
        Self::new(format!("{time:.1?}"), seconds)
    }

    /// Two times, the second's ratio to the first, and whether that is within `limit`.
    pub(crate) fn growth(first: &[f64], second: &[f64], limit: Option<f64>) -> [Self; 4] {
        let time = |rounds: &[f64]| Self::seconds(median(rounds.iter().copied()));
        let ratio = median_ratio(second, first, |&time| time);
        let target = limit.map(|limit| ("ratio", ratio, Bound::AtMost(limit)));
        [time(first), time(second), Self::ratio(ratio), Self::targets(target)]
    }

    /// Judges each `(what, figure, bound)`.
    pub(crate) fn targets(targets: impl IntoIterator<Item = (&'static str, f64, Bound)>) -> Self {
        let judge = |(what, figure, bound)| {
            let (met, sign, limit) = match bound {
                Bound::AtLeast(limit) => (figure >= limit, "≥", limit),
                Bound::AtMost(limit) => (figure <= limit, "≤", limit),
            };
            let verdict = if met { "met" } else { "**missed**" };
            (
                format!("{what} {sign} {limit}: {verdict} ({figure:.3})"),
                json!({ "what": what, "figure": figure, "bound": bound, "met": met }),
            )
        };
        let (texts, values): (Vec<_>, Vec<_>) = targets.into_iter().map(judge).unzip();
        Self::new(texts.join("; "), values)
    }
}

/// What a figure must be to meet its target.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) struct Table {
    title: &'static str,
    columns: &'static [&'static str],
    rows: Vec<Vec<Cell>>,
    failures: usize,
}

impl Table {
    pub(crate) fn new(title: &'static str, columns: &'static [&'static str]) -> Self {
        Self { title, columns, rows: Vec::new(), failures: 0 }
    }

    /// Adds a row: its `labels`, then its `figures`.
    pub(crate) fn row(&mut self, labels: &[&str], figures: impl IntoIterator<Item = Cell>) {
        let labels = labels.iter().copied().map(Cell::text);
        self.rows.push(labels.chain(figures).collect());
    }

    /// Adds a row that holds either figures or an error, so that one failure hides no other row.
    pub(crate) fn attempt(&mut self, labels: &[&str], figures: Result<impl Into<Vec<Cell>>>) {
        let figures = figures.map(Into::into).unwrap_or_else(|error| {
            self.failures += 1;
            let mut cells = vec![Cell::default(); self.columns.len() - labels.len() - 1];
            cells.push(Cell::text(&format!("failed: {error:#}").replace('\n', " ")));
            cells
        });
        self.row(labels, figures);
    }

    pub(crate) fn failures(&self) -> usize {
        self.failures
    }

    /// Each row as an object, by column.
    pub(crate) fn objects(&self) -> impl Iterator<Item = Value> {
        self.rows.iter().map(|row| {
            let mut object = Map::from_iter([("table".into(), self.title.into())]);
            let values = row.iter().map(|cell| cell.value.clone());
            object.extend(self.columns.iter().map(ToString::to_string).zip(values));
            Value::Object(object)
        })
    }

    pub(crate) fn print(&self, json: bool) -> Result<()> {
        let mut out = io::stdout().lock();
        if json {
            self.objects().try_for_each(|object| writeln!(out, "{object}"))?;
        } else {
            let mut builder = Builder::new();
            builder.push_record(self.columns.iter().copied());
            for row in &self.rows {
                builder.push_record(row.iter().map(|cell| &cell.text));
            }
            let mut table = builder.build();
            writeln!(out, "### {}\n\n{}\n", self.title, table.with(Style::markdown()))?;
        }
        Ok(())
    }
}
