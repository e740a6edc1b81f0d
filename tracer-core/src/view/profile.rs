//! `report` and `graph` for samples, and what samples add to the views of calls.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use super::{
    report::{Labels, Order, sorted},
    text,
};
use crate::{
    analyse::{
        profile::{Cause, causes},
        totals::Totals,
    },
    model::{
        catalog::Catalog,
        function::FunctionKey,
        samples::{NOT_WALKED, TOO_DEEP},
        text::printable,
        time::Nanos,
    },
};

/// How many causes a traced function is explained by, and how many functions are.
pub(super) const MAX_CAUSES: usize = 3;
const MAX_EXPLAINED: usize = 10;

pub(super) fn percent(part: Nanos, whole: Nanos) -> String {
    format!("{:.1}%", 100.0 * part.0 as f64 / whole.0.max(1) as f64)
}

pub(super) fn write(
    out: &mut impl Write,
    totals: &Totals,
    catalog: &Catalog,
    order: Order,
) -> io::Result<()> {
    let mut rows = sorted(totals, catalog, Order::Inclusive);
    rows.sort_by_key(|total| Reverse(order.size_of(total)));
    if order == Order::Name {
        rows = sorted(totals, catalog, order);
    }
    let labels = Labels::new(rows.iter().map(|total| &catalog[total.function]));
    let whole = totals.exclusive();
    let mut table =
        text::table(&["SAMPLES", "EXCLUSIVE", "BENEATH", "INCLUSIVE", "KIND", "FUNCTION"], 4);
    for total in &rows {
        let function = &catalog[total.function];
        table.add_row([
            total.calls.to_string(),
            percent(total.exclusive, whole),
            catalog.samples.count_in(total.inclusive - total.exclusive).to_string(),
            percent(total.inclusive, whole),
            function.kind.name().into(),
            labels.of(function),
        ]);
    }
    let samples = text::counted(totals.calls(), "sample", "samples");
    let lost = text::count(catalog.lost_events);
    writeln!(out, "{}\n\n{samples}, for about {whole} on a CPU; {lost} lost.", table.trim_fmt())?;
    let ends = [
        (NOT_WALKED, "could not be walked to the end"),
        (TOO_DEEP, "went deeper than what is copied"),
    ];
    for (root, what) in ends {
        if let Some(total) = rows.iter().find(|total| catalog[total.function].name == root) {
            let stacks =
                text::counted(catalog.samples.count_in(total.inclusive), "stack", "stacks");
            writeln!(out, "{stacks} {what}; the frames that are known lie beneath {root}.")?;
        }
    }
    Ok(())
}

/// As in `String.format › Formatter.parse`.
pub(super) fn describe(cause: &Cause, catalog: &Catalog) -> String {
    let name = |key: FunctionKey| text::short_name(&catalog[key]);
    let (busiest, time) = cause.busiest;
    match cause.callee {
        None => "its own code".into(),
        Some(callee) if callee == busiest => name(callee).into(),
        Some(callee) if time == cause.tally.time => format!("{} › {}", name(callee), name(busiest)),
        Some(callee) => format!(
            "{}, {} of it in {}",
            name(callee),
            percent(time, cause.tally.time),
            name(busiest)
        ),
    }
}

/// What the traced functions with the most samples were running.
pub(super) fn explain(out: &mut impl Write, totals: &Totals, catalog: &Catalog) -> io::Result<()> {
    let sampled = totals.iter().filter(|total| !total.samples.is_empty());
    let mut sampled: Vec<_> =
        sampled.map(|total| (total.samples.values().map(|it| it.time).sum(), total)).collect();
    sampled.sort_by_key(|&(time, _): &(Nanos, _)| Reverse(time));
    let mut table =
        text::table(&["SAMPLES", "SHARE", "TRACED FUNCTION, AND WHAT IT WAS RUNNING"], 2);
    for &(time, total) in sampled.iter().take(MAX_EXPLAINED) {
        let name = printable(&text::placed_name(&catalog[total.function])).into_owned();
        table.add_row([catalog.samples.count_in(time).to_string(), String::new(), name]);
        let causes = causes(total.function, &total.samples, catalog);
        for cause in causes.iter().take(MAX_CAUSES) {
            let name = format!("  {}", printable(&describe(cause, catalog)));
            table.add_row([cause.tally.count.to_string(), percent(cause.tally.time, time), name]);
        }
    }
    if !sampled.is_empty() {
        writeln!(out, "{}\n", table.trim_fmt())?;
    }
    let within = catalog.samples.count_in(sampled.iter().map(|(time, _)| *time).sum());
    writeln!(
        out,
        "{} of {} fell in these calls; --samples shows the whole profile.",
        text::count(within),
        text::counted(catalog.samples.all.count, "sample", "samples"),
    )
}
