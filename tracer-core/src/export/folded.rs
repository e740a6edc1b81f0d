//! Folded stacks, as flame graph tools read them: a line for each path, with its nanoseconds.

use std::io::{self, Write};

use crate::{
    analyse::call_paths::CallPaths,
    model::{catalog::Catalog, text::printable, time::Nanos},
    view::text,
};

pub fn write(out: &mut impl Write, paths: &CallPaths, catalog: &Catalog) -> io::Result<()> {
    // The format has no escapes, so the separator is spelled out as control characters are.
    let frames: Vec<String> = (catalog.functions())
        .map(|function| printable(&text::placed_name(function)).replace(';', r"\u{3b}"))
        .collect();
    for (index, path) in paths.counted().filter(|(_, it)| it.exclusive > Nanos::ZERO) {
        let mut stack: Vec<&str> =
            paths.functions(index).map(|key| &*frames[key.index()]).collect();
        stack.reverse();
        writeln!(out, "{} {}", stack.join(";"), path.exclusive.0)?;
    }
    Ok(())
}
