//! The totals: a row for each function.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use rustc_hash::FxHashMap;

use super::{
    json::{self, FunctionRow},
    profile, text,
};
use crate::{
    analyse::totals::{Total, Totals},
    model::{catalog::Catalog, function::Function, text::printable, time::Nanos},
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Order {
    #[default]
    Exclusive,
    Inclusive,
    Calls,
    Mean,
    P99,
    Name,
}

impl Order {
    /// The figure that it sorts by, largest first.
    pub(super) fn size_of(self, total: &Total) -> u64 {
        match self {
            Self::Exclusive => total.exclusive.0,
            Self::Inclusive => total.inclusive.0,
            Self::Calls => total.calls,
            Self::Mean => total.mean().0,
            Self::P99 => total.p99().unwrap_or_default().0,
            Self::Name => 0,
        }
    }
}

/// Names functions so that they stay apart: overloads by signature, scripts by location.
pub(super) struct Labels<'a>(FxHashMap<&'a str, usize>);

impl<'a> Labels<'a> {
    pub fn new(functions: impl Iterator<Item = &'a Function>) -> Self {
        let mut namesakes = FxHashMap::default();
        functions.for_each(|function| *namesakes.entry(&*function.name).or_default() += 1);
        Self(namesakes)
    }

    pub fn of(&self, function: &Function) -> String {
        let mut name = function.name.clone();
        name.extend(function.signature.clone().filter(|_| self.0.get(&*function.name) > Some(&1)));
        name.extend(text::location(function).map(|location| format!("  {location}")));
        printable(&name).into_owned()
    }
}

pub(super) fn sorted<'a>(totals: &'a Totals, catalog: &'a Catalog, order: Order) -> Vec<&'a Total> {
    let mut rows: Vec<&Total> = totals.iter().collect();
    rows.sort_by_cached_key(|total| {
        let size = order.size_of(total);
        let function = &catalog[total.function];
        (Reverse(size), &function.name, &function.file, function.line, &function.signature)
    });
    rows
}

pub fn write_table(
    out: &mut impl Write,
    totals: &Totals,
    catalog: &Catalog,
    order: Order,
) -> io::Result<()> {
    let rows = sorted(totals, catalog, order);
    let labels = Labels::new(rows.iter().map(|total| &catalog[total.function]));

    let has_cpu = rows.iter().any(|total| total.cpu.is_some());
    let cpu_columns: &[_] = if has_cpu { &["CPU", "CPU-WAIT"] } else { &[] };
    let header =
        [&["CALLS", "EXCLUSIVE", "INCLUSIVE"], cpu_columns, &["MEAN", "P99", "KIND", "FUNCTION"]]
            .concat();
    let mut table = text::table(&header, header.len() - 2);
    for total in &rows {
        let function = &catalog[total.function];
        let time = |time| text::marked(time, total.muted_calls > 0);
        let exclusive = text::marked(total.exclusive, total.is_exclusive_estimated);
        // Without separators, for awk.
        let mut cells = vec![total.calls.to_string(), exclusive, time(total.inclusive)];
        if has_cpu {
            let known = total.cpu.map(|(running, waiting)| [time(running), time(waiting)]);
            cells.extend(known.unwrap_or(["-".into(), "-".into()]));
        }
        cells.extend([
            format!("{}{}", if total.is_too_short() { "!" } else { "" }, time(total.mean())),
            total.p99().map_or("-".into(), |p99| p99.to_string()),
            function.kind.name().into(),
            labels.of(function),
        ]);
        table.add_row(cells);
    }
    writeln!(out, "{}", table.trim_fmt())
}

/// The table, and a footer.
pub fn write(
    out: &mut impl Write,
    totals: &Totals,
    catalog: &Catalog,
    order: Order,
    compensated: bool,
) -> io::Result<()> {
    if catalog.samples.is_shown {
        return profile::write(out, totals, catalog, order);
    }
    write_table(out, totals, catalog, order)?;
    writeln!(out)?;
    if catalog.samples.all.count > 0 {
        profile::explain(out, totals, catalog)?;
    }
    let calls = text::counted(totals.calls(), "call", "calls");
    let functions = text::counted(totals.iter().count() as u64, "function", "functions");
    writeln!(
        out,
        "{calls} of {functions}; {} lost.",
        text::counted(catalog.lost_events, "event", "events")
    )?;
    if totals.iter().any(|total| total.is_exclusive_estimated) {
        writeln!(
            out,
            "~ marks estimates: hot, tiny calls were counted exactly, but not each timed. \
             A slow one counts for its caller."
        )?;
    }
    if totals.iter().any(Total::is_too_short) {
        writeln!(out, "! marks functions too short to be timed well: sampling suits them better.")?;
    }
    let measured = totals.exclusive() + if compensated { totals.probe_cost } else { Nanos::ZERO };
    let share = profile::percent(totals.probe_cost.min(measured), measured);
    match totals.probe_cost {
        Nanos::ZERO => Ok(()),
        cost if compensated => {
            writeln!(out, "The probes' own cost, about {cost} ({share}), is subtracted.")
        }
        cost => writeln!(
            out,
            "About {cost} of this ({share}) is the probes' own cost; --compensate subtracts it."
        ),
    }
}

pub fn write_json(
    out: &mut impl Write,
    totals: &Totals,
    catalog: &Catalog,
    order: Order,
) -> io::Result<()> {
    let rows = sorted(totals, catalog, order).into_iter();
    let functions: Vec<_> =
        rows.map(|total| FunctionRow::new(total.function, Some(total), catalog)).collect();
    json::write_rows(out, "functions", &functions, catalog)
}
