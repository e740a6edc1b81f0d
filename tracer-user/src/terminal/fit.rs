//! Makes lines fit a width. Prose wraps, and a row of a table or a tree is shortened.

use std::io::{self, Write};

use unicode_width::UnicodeWidthChar;

/// A long name is not shortened below this.
const SHORTEST_WORD: usize = 24;

pub struct Fitted<W> {
    out: W,
    width: usize,
    line: Vec<u8>,
}

impl<W> Fitted<W> {
    pub fn new(out: W, width: usize) -> Self {
        Self { out, width, line: Vec::new() }
    }
}

impl<W: Write> Write for Fitted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if let Some(line) = self.line.strip_suffix(b"\n") {
                writeln!(self.out, "{}", fit(&String::from_utf8_lossy(line), self.width))?;
                self.line.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A character or a terminal's code, with the columns that it takes.
type Cell<'a> = (&'a str, usize);

const ELLIPSIS: Cell = ("…", 1);

fn cells(mut line: &str) -> Vec<Cell<'_>> {
    let mut cells = Vec::new();
    while let Some(first) = line.chars().next() {
        let code =
            (first == '\x1b').then(|| line.find(|c: char| c.is_ascii_alphabetic())).flatten();
        let (cell, rest) = line.split_at(code.map_or(first.len_utf8(), |last| last + 1));
        cells.push((cell, first.width().unwrap_or(0)));
        line = rest;
    }
    cells
}

fn width_of(cells: &[Cell]) -> usize {
    cells.iter().map(|cell| cell.1).sum()
}

/// Puts an ellipsis in the place of these columns. Codes stay, so that no colour runs on.
fn elide(cells: &mut Vec<Cell>, from: usize, to: usize) {
    let (mut column, mut mark) = (0, Some(ELLIPSIS));
    let keep = |cell: Cell<'_>| {
        column += cell.1;
        let is_within = column > from && column - cell.1 < to && !cell.0.starts_with('\x1b');
        is_within.then(|| mark.take())
    };
    let changes: Vec<_> = cells.iter().copied().map(keep).collect();
    *cells = cells.iter().zip(changes).filter_map(|(&cell, it)| it.unwrap_or(Some(cell))).collect();
}

fn fit(line: &str, width: usize) -> String {
    let mut cells = cells(line);
    let excess = width_of(&cells).saturating_sub(width);
    if excess == 0 {
        return line.into();
    }
    if !line.trim_start().contains("  ") {
        return wrap(&cells, width);
    }
    // The end of a name says most, so its middle goes first.
    let (mut longest, mut column) = ((0, 0), 0);
    for word in cells.split(|cell| cell.0 == " ") {
        longest = longest.max((width_of(word), column));
        column += width_of(word) + 1;
    }
    let (length, start) = longest;
    let kept = length.saturating_sub(excess).max(SHORTEST_WORD);
    if kept < length {
        let from = start + kept / 4;
        elide(&mut cells, from, from + length - kept + 1);
    }
    if width_of(&cells) > width {
        elide(&mut cells, width - 1, usize::MAX);
    }
    cells.iter().map(|cell| cell.0).collect()
}

fn wrap(cells: &[Cell], width: usize) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for word in cells.split_inclusive(|cell| cell.0 == " ") {
        let visible = word.strip_suffix(&[(" ", 1)]).unwrap_or(word);
        let mut starts_line = column > 0 && column + width_of(visible) > width;
        for &(cell, columns) in word {
            if std::mem::take(&mut starts_line) || (cell != " " && column + columns > width) {
                text.truncate(text.trim_end_matches(' ').len());
                text.push_str("\n  ");
                column = 2;
            }
            text.push_str(cell);
            column += columns;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_loses_the_middle_of_its_longest_name_and_then_its_end() {
        let row = "12  java  com.example.shop.checkout.CartServlet.doGet  200";
        assert_eq!(fit(row, 58), row);
        assert_eq!(fit(row, 44), "12  java  com.exa…out.CartServlet.doGet  200");
        assert_eq!(fit(row, 20), "12  java  com.ex…Ca…");
    }

    #[test]
    fn colours_take_no_room_and_wide_characters_two_columns() {
        assert_eq!(fit("\x1b[1m1  日本語の名前\x1b[0m", 9), "\x1b[1m1  日本…\x1b[0m");
    }

    #[test]
    fn prose_wraps_and_loses_nothing() {
        assert_eq!(fit("one two three fourteenthly", 10), "one two\n  three\n  fourteen\n  thly");
    }
}
