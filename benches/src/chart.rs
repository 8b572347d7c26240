//! The workloads' ratios beside their targets, as a picture.

use std::path::Path;

use anyhow::{Result, ensure};
use svg::Document;
use svg::node::element::{Rectangle, Text};

use crate::table::Table;

const WORKLOADS: [&str; 5] = ["solo", "hot", "hot-wide", "hot-thin", "many"];
const LEFT: f64 = 230.0;
const TOP: f64 = 70.0;
const COLUMN: f64 = 150.0;
const ROW: f64 = 26.0;

/// The length of a bar, on a log scale from 0.25× to 1,000×.
fn length(ratio: f64) -> f64 {
    (COLUMN - 50.0) * (ratio.clamp(0.25, 1000.0) * 4.0).log(4000.0)
}

fn bar(x: f64, y: f64, width: f64, height: f64, fill: &str) -> Rectangle {
    Rectangle::new().set("x", x).set("y", y).set("width", width).set("height", height).set("fill", fill)
}

fn text(x: f64, y: f64, words: impl Into<String>) -> Text {
    Text::new(words).set("x", x).set("y", y)
}

/// Draws a row for each store and rival, of the first kind of runtime in the table.
pub(crate) fn draw(table: &Table, path: &Path) -> Result<()> {
    let (cells, mut rows) = (Vec::from_iter(table.objects()), Vec::new());
    let title = "Cycles a second, Turnlock ÷ rival. Log scale; the mark is the target, and orange misses it.";
    let mut chart = Document::new().set("font-family", "sans-serif").set("font-size", 13);
    chart = chart.add(bar(0.0, 0.0, 2000.0, 2000.0, "white")).add(text(10.0, 24.0, title));
    for (column, workload) in WORKLOADS.into_iter().enumerate() {
        let x = LEFT + COLUMN * column as f64;
        chart = chart.add(text(x, TOP - 12.0, workload).set("font-weight", "bold"));
        for cell in
            cells.iter().filter(|cell| cell["workload"] == workload && cell["runtime"] == cells[0]["runtime"])
        {
            let target = &cell["targets"][0];
            let (Some(ratio), Some(least)) =
                (target["figure"].as_f64(), target["bound"]["at_least"].as_f64())
            else {
                continue;
            };
            let (Some(store), Some(rival)) = (cell["store"].as_str(), cell["contender"].as_str()) else {
                continue;
            };
            if target["what"] != "rate ratio" {
                continue;
            }
            let label = format!("{store} ÷ {rival}");
            let row = rows.iter().position(|known| *known == label).unwrap_or(rows.len());
            let y = TOP + ROW * row as f64;
            if row == rows.len() {
                chart = chart.add(text(10.0, y + 13.0, &label));
                rows.push(label);
            }
            let decimals = usize::from(ratio < 10.0);
            chart = chart
                .add(bar(x, y, length(ratio), 17.0, if ratio >= least { "#3b7dd8" } else { "#e8912d" }))
                .add(bar(x + length(least) - 1.0, y - 2.0, 2.0, 21.0, "black"))
                .add(text(x + length(ratio.max(least)) + 5.0, y + 13.0, format!("{ratio:.decimals$}×")));
        }
    }
    ensure!(!rows.is_empty(), "there is nothing to draw without Turnlock and a rival that has targets");
    let size = (0.0, 0.0, LEFT + COLUMN * WORKLOADS.len() as f64, TOP + ROW * rows.len() as f64 + 6.0);
    Ok(svg::save(path, &chart.set("viewBox", size))?)
}
