//! What a trace is of, and what it lacks.

use std::io::{self, Write};

use serde::Serialize;

use super::{
    View, json,
    row::{Cell, Meaning, number, word},
    screen::Screen,
    text,
};
use crate::{
    analyse::unlinked,
    model::{
        catalog::{Catalog, ClockShift},
        flow::Flow,
        time::Time,
    },
};

#[derive(Default, Serialize)]
pub struct Info {
    flows: u64,
    calls: u64,
    requests: u64,
    linked_requests: u64,
    /// Flows are numbered in the order of their first parts.
    #[serde(skip)]
    last_flow: u64,
}

pub(crate) fn describe(clock: &ClockShift) -> String {
    let ClockShift { host, reference, uncertainty_ns, .. } = clock;
    let [shift, drift] = [clock.shift_ns, clock.drift_ns].map(|nanos| text::signed(nanos.into()));
    let drift = if clock.drift_ns == 0 { String::new() } else { format!(", drifting by {drift}") };
    let requests = text::counted(clock.requests, "request", "requests");
    format!(
        "{host} is shifted by {shift} to match {reference}{drift}, within {uncertainty_ns}, \
         from {requests}"
    )
}

/// Draws nothing for an empty list.
fn list(screen: &mut Screen, title: &str, items: impl Iterator<Item = String>) -> io::Result<()> {
    for (place, item) in items.enumerate() {
        if place == 0 {
            screen.blank()?;
            screen.prose(title)?;
        }
        screen.prose(format!("  {item}"))?;
    }
    Ok(())
}

impl View for Info {
    fn add(&mut self, flow: &Flow, _: &Catalog) {
        self.flows += u64::from(flow.id > self.last_flow);
        self.last_flow = self.last_flow.max(flow.id);
        for call in flow.calls.iter().filter(|call| call.is_counted()) {
            self.calls = self.calls.saturating_add(call.count);
            self.requests += u64::from(call.http().is_some());
            self.linked_requests += u64::from(call.http().is_some_and(|http| http.link.is_some()));
        }
    }

    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        let (requests, linked) = (text::count(self.requests), text::count(self.linked_requests));
        let samples = catalog.samples.all.count;
        for (fact, value) in [
            ("Started", Some(catalog.started().to_string())),
            ("Duration", Some((catalog.ended - Time(0)).to_string())),
            ("Flows", Some(text::count(self.flows))),
            ("Calls", Some(text::count(self.calls))),
            ("Requests", Some(format!("{requests}, of which {linked} linked"))),
            ("Samples", (samples > 0).then(|| text::count(samples))),
            ("Lost events", Some(text::count(catalog.lost_events))),
        ] {
            let Some(value) = value else { continue };
            screen.row([word(fact).width(11), Cell::new(Meaning::Prose, value)])?;
        }
        screen.blank()?;

        let row = |it: json::ProcessRow| {
            let words = [it.host, it.runtime, it.version, it.probes, it.probe_cost_ns.to_string()];
            let selected = Cell::new(Meaning::Prose, it.selected.unwrap_or_default());
            [number(it.pid)].into_iter().chain(words.map(word)).chain([selected]).collect()
        };
        let header = ["PID", "HOST", "RUNTIME", "VERSION", "PROBES", "COST A CALL", "SELECTED"];
        screen.table(&header, json::processes(catalog).into_iter().map(row))?;

        let unlinked = unlinked::explain(catalog).into_iter().map(|it| {
            let requests = text::counted(it.requests, "request", "requests");
            format!("{requests} to {}: {}", it.origin, it.reason)
        });
        let skipped = catalog.skipped.iter().map(|it| format!("{}: {}", it.name, it.reason));
        list(screen, "Clocks", catalog.clocks.iter().map(describe))?;
        list(screen, "Unlinked", unlinked)?;
        list(screen, "Skipped", skipped)
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        let info = serde_json::json!({
            "started": catalog.started(),
            "duration_ns": catalog.ended,
            "counts": self,
            "samples": catalog.samples.all.count,
            "processes": json::processes(catalog),
            "clocks": catalog.clocks,
            "events": catalog.events,
            "lost_events": catalog.lost_events,
            "unlinked": catalog.unlinked,
            "unlinked_origins": unlinked::explain(catalog),
            "skipped": catalog.skipped,
        });
        json::write_line(out, &info)
    }
}
