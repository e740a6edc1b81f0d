//! Tells the recorder where a script's libraries lie once it is rewritten, so that it can name a caller.

use super::snippets::{GLOBAL, IS_THERE};

/// Some of a source, from a byte and the UTF-16 unit that it is.
pub struct Stretch {
    pub byte: usize,
    pub unit: usize,
    /// Empty unless it is a library's.
    pub package: String,
}

/// A module that gets no probes, with its table.
pub fn with_table(module: &str, stretches: &[Stretch]) -> Option<String> {
    let mut table = Table::new(stretches);
    table.place_until(usize::MAX, 1);
    (!stretches.is_empty()).then(|| format!("{};{module}", table.code()))
}

pub struct Table<'a> {
    rest: &'a [Stretch],
    rows: Vec<String>,
}

impl<'a> Table<'a> {
    pub fn new(stretches: &'a [Stretch]) -> Self {
        Self { rest: stretches, rows: Vec::new() }
    }

    /// Those that start up to this byte have so many characters inserted before them.
    pub fn place_until(&mut self, byte: usize, inserted: usize) {
        while let Some((first, rest)) = self.rest.split_first().filter(|it| it.0.byte <= byte) {
            // The name comes from a source map, and must end neither its string nor a comment.
            let is_safe = |it: &char| it.is_ascii_alphanumeric() || "@/._-".contains(*it);
            let name: String = first.package.chars().filter(is_safe).collect();
            self.rows.push(format!(r#"[{},"{name}"]"#, first.unit + inserted));
            self.rest = rest;
        }
    }

    /// A statement for the script's start. It gives its own length, by which all else moves.
    pub fn code(&self) -> String {
        let rows = self.rows.join(",");
        let code = |length| format!(";let{{}}=[{IS_THERE}&&{GLOBAL}.l({length:9},[{rows}])]");
        if self.rows.is_empty() { String::new() } else { code(code(0).len()) }
    }
}
