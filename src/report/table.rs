//! Rows of text in aligned columns.

use std::fmt::Write;

use anstyle::Style;

const GAP: usize = 3;

pub type Entry = (String, Style);

pub fn plain(text: impl ToString) -> Entry {
    (text.to_string(), Style::new())
}

pub fn heading(text: impl ToString) -> Entry {
    (text.to_string(), Style::new().bold())
}

/// The terminal's width, if stdout is one.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    Some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}

/// Columns that do not fit in `room` go on in a further table, which repeats the first column.
pub fn render(rows: &[Vec<Entry>], room: Option<usize>) -> String {
    let width = |column: usize| {
        let widest = rows.iter().map(|row| row[column].0.chars().count()).max();
        widest.filter(|&widest| widest > 0).map_or(0, |widest| widest + GAP)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let mut bands = vec![vec![0]];
    for column in 1..widths.len() {
        let band = bands.last_mut().expect("it starts with a band");
        let taken: usize = band.iter().map(|&column| widths[column]).sum();
        if band.len() > 1 && room.is_some_and(|room| taken + widths[column] > room + GAP) {
            bands.push(vec![0, column]);
        } else {
            band.push(column);
        }
    }
    let line = |row: &Vec<Entry>, band: &[usize]| {
        let mut line = String::new();
        for &column in band {
            let (text, style) = &row[column];
            let style = if text.is_empty() { &Style::new() } else { style };
            let _ = write!(line, "{style}{text}{style:#}{}", " ".repeat(widths[column] - text.chars().count()));
        }
        line.trim_end().to_owned() + "\n"
    };
    bands.iter().map(|band| rows.iter().map(|row| line(row, band)).collect::<String>()).collect::<Vec<_>>().join("\n")
}
