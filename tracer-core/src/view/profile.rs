//! `report` and `graph` for samples, and what samples add to the views of calls.

use std::{cmp::Reverse, io};

use super::{
    functions::{Listing, Order},
    row::{name, number},
    screen::Screen,
    text::{self, percent},
};
use crate::{
    analyse::{
        profile::{Cause, causes},
        totals::{Total, Totals},
    },
    model::{
        catalog::Catalog,
        function::FunctionKey,
        samples::{NOT_IN_MEMORY, NOT_WALKED, TOO_DEEP},
        time::Nanos,
    },
};

/// How many causes a traced function is explained by, and how many functions are.
pub(super) const MAX_CAUSES: usize = 3;
const MAX_EXPLAINED: usize = 10;

pub(super) fn draw(screen: &mut Screen, listing: &Listing) -> io::Result<()> {
    let Listing { totals, catalog, order, labels, .. } = listing;
    let mut rows = listing.sorted.clone();
    // Many functions have no samples of their own, and are told apart by those beneath them.
    if *order != Order::Name {
        rows.sort_by_key(|total| Reverse((order.size_of(total), total.inclusive)));
    }
    let whole = totals.exclusive();
    let row = |total: &&Total| {
        let figures = [
            total.calls.to_string(),
            percent(total.exclusive, whole),
            catalog.samples.count_in(total.inclusive - total.exclusive).to_string(),
            percent(total.inclusive, whole),
        ];
        labels.row(figures, &catalog[total.function])
    };
    let header = ["SAMPLES", "EXCLUSIVE", "BENEATH", "INCLUSIVE", "KIND", "FUNCTION"];
    screen.table(&header, rows.iter().map(row))?;
    screen.blank()?;
    let samples = text::counted(totals.calls(), "sample", "samples");
    let lost = text::count(catalog.lost_events);
    screen.prose(format!("{samples}, for about {whole} on a CPU; {lost} lost."))?;
    let ends = [
        (NOT_WALKED, "could not be walked to the end"),
        (NOT_IN_MEMORY, "met a page that was swapped out or being moved"),
        (TOO_DEEP, "went deeper than what is copied"),
    ];
    for (root, what) in ends {
        if let Some(total) = rows.iter().find(|total| catalog[total.function].name == root) {
            let stacks =
                text::counted(catalog.samples.count_in(total.inclusive), "stack", "stacks");
            screen
                .prose(format!("{stacks} {what}; the frames that are known lie beneath {root}."))?;
        }
    }
    Ok(())
}

/// As in `String.format › Formatter.parse`.
pub(super) fn describe(cause: &Cause, catalog: &Catalog) -> String {
    let name = |key: FunctionKey| catalog[key].short_name();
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
pub(super) fn explain(screen: &mut Screen, totals: &Totals, catalog: &Catalog) -> io::Result<()> {
    let sampled = totals.iter().filter(|total| !total.samples.is_empty());
    let mut sampled: Vec<_> =
        sampled.map(|total| (total.samples.values().map(|it| it.time).sum(), total)).collect();
    sampled.sort_by_key(|&(time, _): &(Nanos, _)| Reverse(time));
    let mut rows = Vec::new();
    for &(time, total) in sampled.iter().take(MAX_EXPLAINED) {
        let function = name(text::placed_name(&catalog[total.function]));
        rows.push(vec![number(catalog.samples.count_in(time)), number(""), function]);
        for cause in causes(total.function, &total.samples, catalog).iter().take(MAX_CAUSES) {
            let words = name(format!("  {}", describe(cause, catalog)));
            rows.push(vec![
                number(cause.tally.count),
                number(percent(cause.tally.time, time)),
                words,
            ]);
        }
    }
    if !rows.is_empty() {
        screen.table(&["SAMPLES", "SHARE", "TRACED FUNCTION, AND WHAT IT WAS RUNNING"], rows)?;
        screen.blank()?;
    }
    let within = text::count(catalog.samples.count_in(sampled.iter().map(|it| it.0).sum()));
    let all = text::counted(catalog.samples.all.count, "sample", "samples");
    screen
        .prose(format!("{within} of {all} fell in these calls; --samples shows the whole profile."))
}
