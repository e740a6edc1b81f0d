//! The JSON of the tables, and the rows that they share with the export.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use serde::{Deserialize, Serialize};

use crate::{
    analyse::totals::Total,
    model::{
        catalog::Catalog,
        event::{Pid, ProcessId, Role, Service},
        function::{Function, FunctionKey, Kind},
        text::is_dangerous,
        time::Nanos,
    },
};

/// JSON that is as safe to `cat` as printable text is.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    struct Escaping;
    impl serde_json::ser::Formatter for Escaping {
        fn write_string_fragment<W: Write + ?Sized>(
            &mut self,
            out: &mut W,
            mut text: &str,
        ) -> io::Result<()> {
            while let Some((at, c)) = text.char_indices().find(|&(_, c)| is_dangerous(c)) {
                write!(out, "{}\\u{:04x}", &text[..at], u32::from(c))?;
                text = &text[at + c.len_utf8()..];
            }
            out.write_all(text.as_bytes())
        }
    }
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Escaping))?)
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_json(out, value)?;
    writeln!(out)
}

/// A table's `--json`: its rows under their name, and the count of lost events.
pub fn write_rows(
    out: &mut impl Write,
    name: &str,
    rows: &impl Serialize,
    catalog: &Catalog,
) -> io::Result<()> {
    write!(out, "{{\"{name}\":")?;
    write_json(out, rows)?;
    writeln!(out, ",\"lost_events\":{}}}", catalog.lost_events)
}

pub(crate) type Text<'a> = Cow<'a, str>;

pub(crate) fn text(value: &Option<String>) -> Option<Text<'_>> {
    value.as_deref().map(Cow::Borrowed)
}

pub(crate) fn is_false(value: &bool) -> bool {
    !value
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessRow {
    pub id: ProcessId,
    pub host: String,
    pub pid: Pid,
    pub name: String,
    pub runtime: String,
    /// An older export has none.
    pub role: Option<Role>,
    pub version: String,
    pub probes: String,
    pub probe_cost_ns: Nanos,
    pub selected: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Service>,
}

pub fn processes(catalog: &Catalog) -> Vec<ProcessRow> {
    let rows = catalog.processes.values().cloned().map(|process| ProcessRow {
        selected: catalog.selected.get(&process.id).cloned(),
        resource: catalog.services.get(&process.id).cloned(),
        id: process.id,
        host: process.host,
        pid: process.pid,
        name: process.name,
        runtime: process.runtime,
        role: Some(process.role),
        version: process.version,
        probes: process.probes,
        probe_cost_ns: process.probe_cost,
    });
    rows.collect()
}

#[derive(Serialize, Deserialize)]
pub struct FunctionRow<'a> {
    pub(crate) id: u64,
    pub(crate) kind: Kind,
    pub(crate) name: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) signature: Option<Text<'a>>,
    pub(crate) file: Option<Text<'a>>,
    pub(crate) line: Option<u32>,
    pub(crate) column: Option<u32>,
    #[serde(skip_deserializing)]
    calls: u64,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) at_least: bool,
    #[serde(skip_deserializing)]
    inclusive_ns: Nanos,
    #[serde(skip_deserializing)]
    exclusive_ns: Nanos,
    #[serde(skip_deserializing)]
    mean_ns: Nanos,
    #[serde(skip_deserializing)]
    p99_ns: Option<Nanos>,
    #[serde(skip_deserializing)]
    muted_calls: u64,
    #[serde(skip_deserializing, skip_serializing_if = "is_false")]
    exclusive_estimated: bool,
    #[serde(skip_deserializing, skip_serializing_if = "is_false")]
    too_short: bool,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    cpu_ns: Option<Nanos>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    cpu_wait_ns: Option<Nanos>,
    /// Of a profile: those that ended in it, and those that have it on their stacks.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    inclusive_samples: Option<u64>,
}

pub fn function_id(key: FunctionKey) -> u64 {
    key.index() as u64 + 1
}

impl<'a> FunctionRow<'a> {
    pub(crate) fn function(&self) -> Function {
        Function {
            signature: self.signature.as_deref().map(String::from),
            file: self.file.as_deref().map(String::from),
            line: self.line,
            column: self.column,
            ..Function::named(self.kind, &*self.name)
        }
    }

    /// A function that has only partial calls has no total.
    pub fn new(key: FunctionKey, total: Option<&Total>, catalog: &'a Catalog) -> Self {
        let function = &catalog[key];
        let sampled = total.filter(|_| catalog.samples.is_shown);
        let traced = total.filter(|_| sampled.is_none());
        let (cpu_ns, cpu_wait_ns) = total.and_then(|total| total.cpu).unzip();
        Self {
            id: function_id(key),
            kind: function.kind,
            name: Cow::Borrowed(&function.name),
            signature: text(&function.signature),
            file: text(&function.file),
            line: function.line,
            column: function.column,
            calls: traced.map_or(0, |total| total.calls),
            at_least: catalog.at_least.contains(&key),
            inclusive_ns: total.map(|total| total.inclusive).unwrap_or_default(),
            exclusive_ns: total.map(|total| total.exclusive).unwrap_or_default(),
            mean_ns: traced.map(Total::mean).unwrap_or_default(),
            p99_ns: total.and_then(Total::p99),
            muted_calls: traced.map_or(0, |total| total.muted_calls),
            exclusive_estimated: traced.is_some_and(|total| total.is_exclusive_estimated),
            too_short: total.is_some_and(Total::is_too_short),
            cpu_ns,
            cpu_wait_ns,
            samples: sampled.map(|total| total.calls),
            inclusive_samples: sampled.map(|total| catalog.samples.count_in(total.inclusive)),
        }
    }
}
