//! Makes a row fit a width, by what its cells mean.

use std::cmp::Reverse;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::row::{Cell, Meaning, Row};

/// A long name is not shortened below this.
const SHORTEST_NAME: usize = 24;
/// Prose that has less room than this in its column goes on at the left margin.
const NARROWEST_PROSE: usize = 16;

fn columns(cells: &[Cell]) -> usize {
    cells.iter().map(|cell| cell.gap + cell.padding + cell.text.width()).sum()
}

/// The bytes of as many of these characters as fit.
fn bytes_within(chars: impl Iterator<Item = char>, room: usize) -> usize {
    let mut taken = 0;
    let fits = |c: &char| {
        taken += c.width().unwrap_or(0);
        taken <= room
    };
    chars.take_while(fits).map(char::len_utf8).sum()
}

/// Keeps this many columns of the start and of the end, around an ellipsis.
fn elide(text: &mut String, start: usize, end: usize) {
    let from = bytes_within(text.chars(), start);
    let to = text.len() - bytes_within(text[from..].chars().rev(), end);
    text.replace_range(from..to, "…");
}

pub fn fit(row: &mut Row, width: usize) {
    if columns(row) <= width {
        return;
    }
    if let [before @ .., Cell { meaning: Meaning::Prose, text, gap, .. }] = &mut row[..]
        && columns(before) + *gap < width
    {
        *text = wrap(text, columns(before) + *gap, width);
        return;
    }
    let mut order: Vec<usize> = (0..row.len()).collect();
    order.retain(|&at| !matches!(row[at].meaning, Meaning::Number | Meaning::Word));
    order.sort_by_key(|&at| (row[at].meaning == Meaning::Location, Reverse(row[at].text.width())));
    for at in order {
        let excess = columns(row).saturating_sub(width);
        let Cell { text, meaning, padding, .. } = &mut row[at];
        let room = (text.width() + *padding).saturating_sub(excess).max(SHORTEST_NAME);
        *padding = room.saturating_sub(text.width()).min(*padding);
        if text.width() > room {
            let start = if *meaning == Meaning::Text { room - 1 } else { room / 4 };
            elide(text, start, room - 1 - start);
        }
    }
    if columns(row) > width {
        cut_end(row, width);
    }
}

fn cut_end(row: &mut Row, width: usize) {
    while let Some(mut last) = row.pop() {
        last.padding *= usize::from(last.meaning == Meaning::Number);
        if let Some(room) = width.checked_sub(columns(row) + last.gap + last.padding + 1) {
            elide(&mut last.text, room, 0);
            return row.push(last);
        }
    }
}

fn wrap(text: &str, mut column: usize, width: usize) -> String {
    let indent = if column > 0 && column + NARROWEST_PROSE <= width { column } else { 2 };
    let mut wrapped = String::new();
    for word in text.split_inclusive(' ') {
        let mut starts_line = column > indent && column + word.trim_end().width() > width;
        for (c, columns) in word.chars().map(|c| (c, c.width().unwrap_or(0))) {
            if std::mem::take(&mut starts_line) || (c != ' ' && column + columns > width) {
                wrapped.truncate(wrapped.trim_end_matches(' ').len());
                wrapped.extend(["\n", &" ".repeat(indent)]);
                column = indent;
            }
            wrapped.push(c);
            column += columns;
        }
    }
    wrapped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::{
        row::{Style, name, number, word},
        screen::Format,
    };

    fn drawn(row: &[Cell], width: usize) -> String {
        let mut out = Vec::new();
        Format { width: Some(width), has_colour: true }.screen(&mut out).row(row.to_vec()).unwrap();
        String::from_utf8(out).unwrap().trim_end_matches('\n').into()
    }

    #[test]
    fn a_row_loses_the_middle_of_its_longest_name_and_then_its_end() {
        let servlet = name("com.example.shop.checkout.CartServlet.doGet");
        let row = [number(12), word("java"), servlet, word(200)];
        assert_eq!(drawn(&row, 58), "12  java  com.example.shop.checkout.CartServlet.doGet  200");
        assert_eq!(drawn(&row, 44), "12  java  com.exa…out.CartServlet.doGet  200");
        assert_eq!(drawn(&row, 20), "12  java  com.ex…Ca…");
    }

    #[test]
    fn a_statement_loses_its_end_and_keeps_its_count() {
        let query = Cell::new(Meaning::Text, "select name, price from items where id = ?");
        assert_eq!(drawn(&[query, word("×61").gap(1)], 34), "select name, price from items… ×61");
    }

    #[test]
    fn colours_take_no_room_and_wide_characters_two_columns() {
        let row = [number(1), name("日本語の名前").style(Style::Strong)];
        assert_eq!(drawn(&row, 9), "1  \x1b[1m日本…\x1b[0m");
    }

    #[test]
    fn prose_wraps_within_its_column_and_loses_nothing() {
        let prose = Cell::new(Meaning::Prose, "one two three fourteenthly");
        assert_eq!(
            drawn(&[word("pid"), prose.clone()], 22),
            "pid  one two three\n     fourteenthly"
        );
        assert_eq!(drawn(&[prose], 10), "one two\n  three\n  fourteen\n  thly");
    }

    #[test]
    fn no_row_is_wider_than_any_width() {
        let place = Cell::new(Meaning::Location, "a-bundle-with-a-very-long-name.js:12");
        let row = [number(1).width(10), word("js").width(7), name("名前".repeat(20)), place];
        (1..140).for_each(|width| assert!(drawn(&row, width).width() <= width, "{width}"));
    }
}
