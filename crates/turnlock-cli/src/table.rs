//! Rows of cells, laid out for a terminal or for a pipe.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

const HEADER: Style = Style::new().bold();

/// Columns that line up, under a header.
pub(crate) fn aligned<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).fold(header[column].len(), usize::max)
    });
    let line = |row: &[String; N]| {
        let padded =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        padded.collect::<String>().trim_end().to_owned()
    };
    let header = format!("{HEADER}{}{HEADER:#}\n", line(&header.map(String::from)));
    rows.iter().fold(header, |text, row| text + &line(row) + "\n")
}

/// One line a row, with tabs between the cells, for `cut` and `awk`.
pub(crate) fn separated<const N: usize>(rows: &[[String; N]]) -> String {
    rows.iter().map(|row| row.join("\t") + "\n").collect()
}
