//! Everything that makes a trace less than whole, in words, with what mends it.

use super::text::{counted, printable};
use crate::{
    catalog::{Catalog, Skipped},
    link::Unlinked,
};

/// `info` lists the rest.
pub const MAX_SKIPPED_SHOWN: usize = 10;

pub fn skipped(Skipped { name, reason }: &Skipped) -> String {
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
             help: raise --buffer-size, select less, or use `ajaxtrace record`, which prints no flows",
            counted(catalog.lost_events, "event", "events")
        ));
    }
    let has_server = catalog.processes.values().any(|process| process.runtime == "jvm");
    for (why, &count) in catalog.unlinked.iter().filter(|_| has_server) {
        let reason = match why {
            Unlinked::NotSeen if !catalog.pickers.is_empty() => {
                "--one-in passed over them, or no traced server read from that socket"
            }
            Unlinked::NotSeen => {
                "no traced server read from that socket\n  \
                 help: if a proxy lies between, add --propagate ORIGIN to link by traceparent"
            }
            Unlinked::Ambiguous => {
                "more than one pairing was possible, as with HTTP/2 or aborted requests\n  \
                 help: add --propagate ORIGIN to link by traceparent"
            }
            Unlinked::EventsLost => "events were lost meanwhile",
        };
        warnings.push(format!(
            "{} not linked: {reason}",
            counted(count, "request was", "requests were")
        ));
    }
    warnings
}
