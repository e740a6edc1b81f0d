//! Draws rows as lines of text, for a terminal or a pipe.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use unicode_width::UnicodeWidthStr;

use super::{
    fit::fit,
    row::{Cell, Meaning, Row, Style},
};
use crate::model::{function::Kind, text::printable};

/// The default is for a pipe.
#[derive(Clone, Copy, Default)]
pub struct Format {
    /// The columns that rows must fit, if they must.
    pub width: Option<usize>,
    pub has_colour: bool,
}

impl Format {
    pub fn screen(self, out: &mut dyn Write) -> Screen<'_> {
        Screen { out, format: self }
    }
}

pub struct Screen<'a> {
    pub out: &'a mut dyn Write,
    pub format: Format,
}

fn escape_code(style: Style) -> Option<&'static str> {
    Some(match style {
        Style::Plain => return None,
        Style::Strong => "\x1b[1m",
        Style::Faint => "\x1b[2m",
        Style::Kind(Kind::Http | Kind::Message) => "\x1b[36m",
        Style::Kind(Kind::Java | Kind::Sql | Kind::Db) => "\x1b[32m",
        Style::Kind(Kind::Syscall | Kind::Lib | Kind::Gc) => "\x1b[35m",
        Style::Kind(_) => "\x1b[33m",
    })
}

impl<'a> Screen<'a> {
    pub fn plain(out: &'a mut dyn Write) -> Self {
        Format::default().screen(out)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> io::Result<()> {
        let mut row = Row::from_iter(cells);
        while row.pop_if(|cell| cell.text.is_empty()).is_some() {}
        for cell in &mut row {
            if let Cow::Owned(spelled_out) = printable(&cell.text) {
                cell.text = spelled_out;
            }
        }
        if let Some(last) = row.last_mut() {
            last.padding *= usize::from(last.meaning == Meaning::Number);
            row[0].gap = 0;
        }
        if let Some(width) = self.format.width {
            fit(&mut row, width);
        }
        let mut line = String::with_capacity(128);
        for Cell { text, meaning, style, gap, padding } in &row {
            let before = if *meaning == Meaning::Number { *padding } else { 0 };
            line.extend(std::iter::repeat_n(' ', gap + before));
            match escape_code(*style).filter(|_| self.format.has_colour) {
                Some(code) => line.extend([code, text, "\x1b[0m"]),
                None => line.push_str(text),
            }
            line.extend(std::iter::repeat_n(' ', padding - before));
        }
        writeln!(self.out, "{line}")
    }

    pub fn styled(&mut self, style: Style, row: impl IntoIterator<Item = Cell>) -> io::Result<()> {
        self.row(row.into_iter().map(|cell| cell.style(style)))
    }

    pub fn prose(&mut self, text: impl ToString) -> io::Result<()> {
        self.row([Cell::new(Meaning::Prose, text)])
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    /// Makes each column as wide as its widest cell. A row's further cells follow its last column.
    pub fn table(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = Row>,
    ) -> io::Result<()> {
        let mut rows = Vec::from_iter(rows);
        let heading = |(column, title)| match rows.first().map(|row| &row[column]) {
            Some(Cell { meaning: Meaning::Number, .. }) => Cell::new(Meaning::Number, title),
            _ => Cell::new(Meaning::Word, title),
        };
        rows.insert(0, header.iter().enumerate().map(heading).collect());
        let width_of = |cell: &Cell| printable(&cell.text).width();
        for column in 0..header.len() {
            let is_padded = column + 1 < header.len() || rows[0][column].meaning == Meaning::Number;
            let widths = rows.iter().filter(|_| is_padded).map(|row| width_of(&row[column]));
            let widest = widths.max().unwrap_or(0);
            for cell in rows.iter_mut().map(|row| &mut row[column]) {
                (cell.gap, cell.padding) = (1, widest.saturating_sub(width_of(cell)));
            }
        }
        rows.into_iter().try_for_each(|row| self.row(row))
    }
}
