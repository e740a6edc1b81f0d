//! The totals: a row for each function.

use std::io::{self, Write};

use super::{
    View,
    functions::{Listing, Order},
    profile,
    screen::Screen,
    text,
};
use crate::{
    analyse::totals::{Total, Totals},
    model::{catalog::Catalog, flow::Flow, time::Nanos},
};

pub fn table(screen: &mut Screen, listing: &Listing) -> io::Result<()> {
    let Listing { catalog, sorted, labels, .. } = listing;
    let has_cpu = sorted.iter().any(|total| total.cpu.is_some());
    let cpu_columns: &[_] = if has_cpu { &["CPU", "CPU-WAIT"] } else { &[] };
    let header =
        [&["CALLS", "EXCLUSIVE", "INCLUSIVE"], cpu_columns, &["MEAN", "P99", "KIND", "FUNCTION"]]
            .concat();
    let row = |total: &&Total| {
        let time = |time| text::marked(time, total.muted_calls > 0);
        let exclusive = text::marked(total.exclusive, total.is_exclusive_estimated);
        // The count has no separators, and its mark comes last, for awk.
        let more = if catalog.at_least.contains(&total.function) { "+" } else { "" };
        let mut figures = vec![format!("{}{more}", total.calls), exclusive, time(total.inclusive)];
        if has_cpu {
            let known = total.cpu.map(|(running, waiting)| [time(running), time(waiting)]);
            figures.extend(known.unwrap_or(["-".into(), "-".into()]));
        }
        let too_short = if total.is_too_short() { "!" } else { "" };
        figures.push(format!("{too_short}{}", time(total.mean())));
        figures.push(total.p99().map_or("-".into(), |p99| p99.to_string()));
        labels.row(figures, &catalog[total.function])
    };
    screen.table(&header, sorted.iter().map(row))
}

/// The table, and a footer.
pub fn draw(screen: &mut Screen, listing: &Listing, is_compensated: bool) -> io::Result<()> {
    let Listing { totals, catalog, .. } = listing;
    if catalog.samples.is_shown {
        return profile::draw(screen, listing);
    }
    table(screen, listing)?;
    screen.blank()?;
    if catalog.samples.all.count > 0 {
        profile::explain(screen, totals, catalog)?;
    }
    let calls = text::counted(totals.calls(), "call", "calls");
    let functions = text::counted(totals.iter().count() as u64, "function", "functions");
    let lost = text::counted(catalog.lost_events, "event", "events");
    screen.prose(format!("{calls} of {functions}; {lost} lost."))?;
    if totals.iter().any(|total| total.is_exclusive_estimated) {
        screen.prose(
            "~ marks estimates: hot, tiny calls were counted exactly, but not each timed. \
             A slow one counts for its caller.",
        )?;
    }
    if totals.iter().any(|total| catalog.at_least.contains(&total.function)) {
        screen.prose(
            "+ marks lower bounds: hot functions were handed back to the compiler, and their \
             later calls count for their callers.",
        )?;
    }
    if totals.iter().any(Total::is_too_short) {
        screen
            .prose("! marks functions too short to be timed well: sampling suits them better.")?;
    }
    let cost = totals.probe_cost;
    let measured = totals.exclusive() + if is_compensated { cost } else { Nanos::ZERO };
    let share = text::percent(cost.min(measured), measured);
    screen.prose(match cost {
        Nanos::ZERO => return Ok(()),
        _ if is_compensated => {
            format!("The probes' own cost, about {cost} ({share}), is subtracted.")
        }
        _ => format!(
            "About {cost} of this ({share}) is the probes' own cost; --compensate subtracts it."
        ),
    })
}

#[derive(Default)]
pub struct Report {
    pub totals: Totals,
    pub order: Order,
    pub is_compensated: bool,
}

impl View for Report {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        self.totals.add(flow, catalog);
    }

    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        draw(screen, &Listing::new(&self.totals, catalog, self.order), self.is_compensated)
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        Listing::new(&self.totals, catalog, self.order).write_json(out, |_| ())
    }
}
