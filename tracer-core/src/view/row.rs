//! What views are made of: rows of cells, each of which says what it is.
//!
//! A cell holds a traced program's text as it came. Whatever draws the cell makes that safe:
//! [`super::screen`] in a terminal, and `page/data.js` in the HTML report.

use serde::Serialize;

use crate::model::{function::Kind, text::printable};

pub type Row = Vec<Cell>;

/// Decides how a cell is aligned, and how it gives way where room is short.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Meaning {
    /// Aligns right, and stays whole.
    Number,
    /// Stays whole.
    Word,
    /// May lose its middle, since the end of a name or a path says most.
    Name,
    /// A file and a line. It is shortened like a name, once the names have been.
    Location,
    /// May lose its end, since the start of a statement or a list says most.
    Text,
    /// Wraps, and loses nothing. It is the last of its row.
    Prose,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Style {
    Plain,
    Strong,
    Faint,
    Kind(Kind),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Cell {
    pub text: String,
    pub meaning: Meaning,
    #[serde(skip)]
    pub style: Style,
    /// Spaces between it and the cell before it.
    #[serde(skip)]
    pub gap: usize,
    /// Spaces that fill its column.
    #[serde(skip)]
    pub padding: usize,
}

impl Cell {
    pub fn new(meaning: Meaning, text: impl ToString) -> Self {
        Self { text: text.to_string(), meaning, style: Style::Plain, gap: 2, padding: 0 }
    }

    pub fn style(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub fn gap(self, gap: usize) -> Self {
        Self { gap, ..self }
    }

    /// Pads it to a column of this many characters.
    pub fn width(self, width: usize) -> Self {
        Self { padding: width.saturating_sub(printable(&self.text).chars().count()), ..self }
    }
}

pub fn number(text: impl ToString) -> Cell {
    Cell::new(Meaning::Number, text)
}

pub fn word(text: impl ToString) -> Cell {
    Cell::new(Meaning::Word, text)
}

pub fn name(text: impl ToString) -> Cell {
    Cell::new(Meaning::Name, text)
}
