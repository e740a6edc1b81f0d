//! The words for calls.

use comfy_table::{CellAlignment, Table, presets};

use crate::model::{
    catalog::Catalog,
    event::End,
    flow::{Call, Detail, Stage},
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

pub fn errno_name(result: i64) -> Option<&'static str> {
    let number = i32::try_from(result.checked_neg()?).ok().filter(|&number| number > 0)?;
    syscalls::Errno::new(number).name()
}

/// A Java name without its package.
pub fn short_name(function: &Function) -> &str {
    let package = function.name.rmatch_indices('.').nth(1).filter(|_| function.kind == Kind::Java);
    package.map_or(&function.name, |(dot, _)| &function.name[dot + 1..])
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

/// A call's name, with a syscall's subject.
pub fn call_name(call: &Call, catalog: &Catalog) -> String {
    let name = short_name(&catalog[call.function]);
    match call.detail.as_deref() {
        Some(Detail::Operation(_)) => call.name(catalog).into_owned(),
        Some(Detail::Syscall { detail, .. }) => {
            format!("{name}({})", detail.as_deref().unwrap_or(""))
        }
        None => name.to_owned(),
    }
}

/// What follows the name: where the function is, or what came of the call.
pub fn call_outcome(call: &Call, catalog: &Catalog) -> String {
    match call.detail.as_deref() {
        Some(Detail::Operation(http)) => {
            let source = if http.cached { "  (cached)" } else { "" };
            http.status.map(|status| format!("  {status}{source}"))
        }
        Some(Detail::Syscall { result, .. }) => result.map(|result| match errno_name(result) {
            Some(name) => format!(" = {name}"),
            None if result > u32::MAX.into() => format!(" = {result:#x}"),
            None => format!(" = {result}"),
        }),
        None => location(&catalog[call.function]).map(|location| format!("  {location}")),
    }
    .unwrap_or_default()
}

/// Says how a call is other than complete and returned.
pub fn call_remark(call: &Call) -> Option<&'static str> {
    Some(match call.end {
        _ if call.stage == Stage::Delivered => "shown before",
        End::Throw if call.http().is_some() => "failed",
        End::Throw => "threw",
        End::Lost => "events lost",
        End::Open => "still open",
        End::Return if call.partial => "began earlier",
        End::Return if call.throws() > 0 => "some threw",
        End::Return => return None,
    })
}

/// A table with no lines, whose first `numeric` columns align right.
pub fn table(header: &[&str], numeric: usize) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 1));
        if index < numeric {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

/// Colours text, or leaves it plain.
#[derive(Clone, Copy, Default)]
pub struct Palette {
    pub enabled: bool,
}

impl Palette {
    fn paint(self, code: &str, text: &str) -> String {
        if self.enabled { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }

    pub fn strong(self, text: &str) -> String {
        self.paint("1", text)
    }

    pub fn faint(self, text: &str) -> String {
        self.paint("2", text)
    }

    /// The kind's name, padded to a column.
    pub fn kind(self, kind: Kind) -> String {
        let code = match kind {
            Kind::Http | Kind::Message => "36",
            Kind::Java | Kind::Sql | Kind::Db => "32",
            Kind::Syscall | Kind::Lib | Kind::Gc => "35",
            _ => "33",
        };
        self.paint(code, &format!("{:<7}", kind.name()))
    }
}
