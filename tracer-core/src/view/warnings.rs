//! Everything that makes a trace less than whole, in words, with what mends it.

use std::collections::BTreeSet;

use crate::{
    analyse::unlinked::{self, Explained},
    model::{
        Skipped,
        catalog::Catalog,
        event::{Process, Role},
        text::{counted, printable},
    },
};

/// `info` lists the rest.
pub const MAX_SKIPPED_SHOWN: usize = 10;
const MAX_ORIGINS_SHOWN: usize = 5;

pub fn skipped(Skipped { name, reason, .. }: &Skipped) -> String {
    format!("skipped {}: {}", printable(name), printable(reason))
}

/// The warnings for the end of a trace. The first `already_shown` skipped things are left out.
pub fn all(catalog: &Catalog, already_shown: usize) -> Vec<String> {
    let shown = catalog.skipped.iter().take(MAX_SKIPPED_SHOWN).skip(already_shown);
    let mut warnings: Vec<String> = shown.map(skipped).collect();
    let more = catalog.skipped.len().saturating_sub(MAX_SKIPPED_SHOWN.max(already_shown));
    if more > 0 {
        warnings
            .push(format!("skipped {more} more, which `ajaxtrace info` lists for a saved trace"));
    }
    warnings.extend(of_losses(catalog));
    warnings
}

/// For lost events, and requests that were not linked.
pub fn of_losses(catalog: &Catalog) -> Vec<String> {
    let mut warnings = Vec::new();
    if catalog.lost_events > 0 {
        warnings.push(format!(
            "lost {}, so counts are too low, and the calls that this touched end as lost\n  \
             help: raise --buffer-size or select less; if flows were printed, `ajaxtrace record` is faster",
            counted(catalog.lost_events, "event", "events")
        ));
    }
    warnings.extend(of_links(catalog));
    warnings
}

fn of_links(catalog: &Catalog) -> Vec<String> {
    let explained = unlinked::explain(catalog);
    let total = catalog.unlinked.values().fold(0, |sum: u64, &count| sum.saturating_add(count));
    let shown = &explained[..explained.len().min(MAX_ORIGINS_SHOWN)];
    let rest = total.saturating_sub(shown.iter().map(|it| it.requests).sum());
    let is_jvm = |process: &Process| process.role == Role::Java;
    if !catalog.misses.has_server() && !catalog.processes.values().any(is_jvm) {
        // Whoever traces a client alone expects no links, so one line is enough.
        let origins: BTreeSet<_> =
            shown.iter().map(|it| printable(&it.origin).to_string()).collect();
        let origins =
            Vec::from_iter(origins).join(", ") + if rest > 0 { " and others" } else { "" };
        let requests = counted(total, "request", "requests");
        let line = format!("{requests} went to {origins}, where no traced process listens");
        return Vec::from_iter((!shown.is_empty()).then_some(line));
    }
    let were = |count| counted(count, "request was", "requests were");
    let warn = |Explained { origin, requests, reason, help }: &Explained| {
        let help = help.as_ref().map(|help| format!("\n  help: {}", printable(help)));
        let (origin, reason) = (printable(origin), printable(reason));
        format!("{} not linked, to {origin}: {reason}{}", were(*requests), help.unwrap_or_default())
    };
    let more = (rest > 0).then(|| {
        let besides = if shown.is_empty() { "" } else { " besides" };
        format!("{} not linked{besides}; `ajaxtrace info` on the recording tells why", were(rest))
    });
    shown.iter().map(warn).chain(more).collect()
}
