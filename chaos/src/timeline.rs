//! A picture of who held the slow lock, and of the faults: a strip for each minute.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use svg::Document;
use svg::node::element::{Rectangle, Text, Title};

use crate::faults::Fault;
use crate::resource::Visit;
use crate::run::{CLIENTS, SLOW};

const LEFT: f64 = 70.0;
const TOP: f64 = 40.0;
const SECOND: f64 = 20.0;
const LANE: f64 = 28.0;
const STRIP: f64 = LANE * (CLIENTS + 1) as f64 + 24.0;

fn text(x: f64, y: f64, words: impl Into<String>) -> Text {
    Text::new(words).set("x", x).set("y", y)
}

/// A time's place in the picture, in the lane of `client` or else of the store.
fn place(seconds: f64, client: Option<usize>) -> (f64, f64) {
    let lane = client.map_or(0, |client| client + 1);
    (LEFT + SECOND * (seconds % 60.0), TOP + STRIP * (seconds / 60.0).floor() + LANE * lane as f64)
}

/// The pieces of a bar, one in each strip that it touches.
fn bar(span: Range<f64>, client: Option<usize>, (below, height): (f64, f64), fill: &str) -> Vec<Rectangle> {
    let minutes = (span.start / 60.0) as u32..=(span.end / 60.0) as u32;
    Vec::from_iter(minutes.map(|minute| {
        let (start, end) =
            (span.start.max(60.0 * f64::from(minute)), span.end.min(60.0 * f64::from(minute + 1)));
        let ((x, y), width) = (place(start, client), (SECOND * (end - start)).max(0.5));
        Rectangle::new()
            .set("x", x)
            .set("y", y + below)
            .set("width", width)
            .set("height", height)
            .set("fill", fill)
    }))
}

pub(crate) fn draw(visits: &[Visit], faults: &[Fault], run: Range<Duration>, path: &Path) -> Result<()> {
    let seconds = |time: Duration| time.saturating_sub(run.start).as_secs_f64();
    let minutes = (seconds(run.end) / 60.0).floor() + 1.0;
    let (width, height) = (LEFT + 60.0 * SECOND + 80.0, TOP + STRIP * minutes);
    let title = "Blue: holding one lock, or sure of it when killed. Orange: faults. Each strip is a minute.";
    let mut picture = Document::new().set("viewBox", (0.0, 0.0, width, height));
    picture = picture.set("font-family", "sans-serif").set("font-size", 11);
    picture = picture.add(Rectangle::new().set("width", width).set("height", height).set("fill", "white"));
    picture = picture.add(text(10.0, 22.0, title).set("font-size", 14));
    for minute in 0..minutes as u32 {
        for client in [None].into_iter().chain((0..CLIENTS).map(Some)) {
            let (start, label) =
                (60.0 * f64::from(minute), client.map_or("store".into(), |it| format!("client {it}")));
            picture = picture.add(text(10.0, place(start, client).1 + 18.0, label));
            picture = bar(start..start + 59.999, client, (0.0, LANE - 2.0), "#f3f3f3")
                .into_iter()
                .fold(picture, Document::add);
        }
    }
    for Fault { name, client, span } in faults {
        let pieces = bar(seconds(span.start)..seconds(span.end), *client, (0.0, LANE - 2.0), "#f7c58d");
        let (x, y) = place(seconds(span.start), *client);
        picture = pieces.into_iter().fold(picture, Document::add).add(text(x + 2.0, y + 11.0, *name));
    }
    for visit in visits.iter().filter(|visit| visit.name == SLOW && visit.to > run.start) {
        let token = Title::new(visit.token.map_or("no token".into(), |token| format!("token {token}")));
        let pieces = bar(seconds(visit.from)..seconds(visit.to), Some(visit.client), (15.0, 9.0), "#2a63b8");
        picture = pieces.into_iter().map(|piece| piece.add(token.clone())).fold(picture, Document::add);
    }
    path.parent().map(std::fs::create_dir_all).transpose()?;
    Ok(svg::save(path, &picture)?)
}
