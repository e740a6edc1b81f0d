//! The words and the cells for calls.

use super::row::{Cell, Meaning, Style, word};
use crate::model::{
    catalog::Catalog,
    event::End,
    flow::{Call, Detail, Exception, Stage},
    function::{Function, Kind},
    time::Nanos,
    url,
};

pub(crate) use crate::model::text::{count, counted};

/// A duration that may be negative, with its sign.
pub fn signed(nanos: i128) -> String {
    let size = Nanos(nanos.unsigned_abs().try_into().unwrap_or(u64::MAX));
    match nanos {
        0 => "0".into(),
        1.. => format!("+{size}"),
        _ => format!("-{size}"),
    }
}

/// A time that is marked if it is an estimate.
pub fn marked(time: Nanos, is_estimate: bool) -> String {
    format!("{}{time}", if is_estimate { "~" } else { "" })
}

pub fn percent(part: Nanos, whole: Nanos) -> String {
    format!("{:.1}%", 100.0 * part.0 as f64 / whole.0.max(1) as f64)
}

pub fn errno_name(result: i64) -> Option<&'static str> {
    let number = i32::try_from(result.checked_neg()?).ok().filter(|&number| number > 0)?;
    syscalls::Errno::new(number).name()
}

/// `file.js:12`, for the kinds whose names alone say too little.
pub fn location(function: &Function) -> Option<String> {
    let file = function.file.as_deref().filter(|_| function.kind != Kind::Java)?;
    Some(place(file, function.line))
}

/// A function's whole name, and its location if it has one.
pub fn placed_name(function: &Function) -> String {
    match location(function) {
        Some(location) => format!("{} {location}", function.name),
        None => function.name.clone(),
    }
}

/// The last part of a path or URL, with a line.
pub fn place(file: &str, line: Option<u32>) -> String {
    // A browser names evaluated code as in `page?query line 3 > eval`.
    let (url, evaluated) = file.split_at(file.find(" line ").unwrap_or(file.len()));
    let path = if url.contains("://") { url::path_of(url) } else { url };
    let name = path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path);
    format!("{name}{evaluated}{}", line.map(|line| format!(":{line}")).unwrap_or_default())
}

pub fn name_cell(kind: Kind, name: impl ToString) -> Cell {
    Cell::new(if kind == Kind::Sql { Meaning::Text } else { Meaning::Name }, name)
}

pub fn location_cell(function: &Function) -> Option<Cell> {
    location(function).map(|location| Cell::new(Meaning::Location, location))
}

/// A call's name, with a syscall's subject.
pub fn call_name(call: &Call, catalog: &Catalog) -> Cell {
    let function = &catalog[call.function];
    let name = match call.detail.as_deref() {
        Some(Detail::Operation(_)) => call.name(catalog),
        Some(Detail::Syscall { detail, .. }) => {
            format!("{}({})", function.name, detail.as_deref().unwrap_or("")).into()
        }
        None if function.kind == Kind::Wait => {
            [&function.name, " ", function.signature.as_deref().unwrap_or("")]
                .concat()
                .trim_end()
                .to_owned()
                .into()
        }
        None => function.short_name().into(),
    };
    name_cell(function.kind, name)
}

/// What follows the name: where the function is, or what came of the call.
pub fn call_outcome(call: &Call, catalog: &Catalog) -> Option<Cell> {
    match call.detail.as_deref() {
        Some(Detail::Operation(operation)) => {
            let source = if operation.cached { "  (cached)" } else { "" };
            operation.status.map(|status| word(format!("{status}{source}")))
        }
        Some(Detail::Syscall { result, .. }) => result.map(|result| {
            let text = match errno_name(result) {
                Some(name) => format!("= {name}"),
                None if result > u32::MAX.into() => format!("= {result:#x}"),
                None => format!("= {result}"),
            };
            word(text).gap(1)
        }),
        None => match call.holder() {
            Some(holder) => Some(Cell::new(Meaning::Name, format!("held by {holder}"))),
            None => location_cell(&catalog[call.function]),
        },
    }
}

/// Stands between the two parts of a wait's `detail`.
pub const HELD_BY: &str = ", held by ";

/// What a wait was for, and who had that.
pub fn wait_detail(call: &Call, catalog: &Catalog) -> Option<String> {
    let what = catalog[call.function].signature.as_deref().filter(|it| !it.is_empty())?;
    Some(call.holder().map_or(what.into(), |holder| [what, HELD_BY, holder].concat()))
}

/// As in `(7, "ann")`.
pub fn call_values(call: &Call) -> Option<Cell> {
    let values = Vec::from_iter(
        call.values().iter().map(|it| if it.is_null() { "_".into() } else { it.to_string() }),
    );
    (!values.is_empty())
        .then(|| Cell::new(Meaning::Text, format!("({})", values.join(", "))).gap(1))
}

/// As in `IllegalStateException at Stock.java:41`.
pub fn exception(thrown: &Exception) -> String {
    let mut words = thrown.name.rsplit('.').next().unwrap_or_default().to_owned();
    words.extend(thrown.file.as_deref().map(|file| format!(" at {}", place(file, thrown.line))));
    words.extend(thrown.message.as_ref().map(|message| format!(": {message}")));
    words
}

/// Says how a call is other than complete and returned.
pub fn call_remark(call: &Call) -> Option<&'static str> {
    Some(match call.end {
        _ if call.stage == Stage::Delivered => "shown before",
        End::Throw if call.operation().is_some() => "failed",
        End::Throw => "threw",
        End::Lost => "events lost",
        End::Open => "still open",
        End::Return if call.exception().is_some() && call.is_error() => "failed",
        End::Return if call.partial => "began earlier",
        End::Return if call.throws() > 0 => "some threw",
        End::Return => return None,
    })
}

/// The kind's name, as a column.
pub fn kind_cell(kind: Kind) -> Cell {
    word(kind.name()).width(7).style(Style::Kind(kind))
}
