//! What a trace is of, and what it lacks.

use std::io::{self, Write};

use serde::Serialize;

use super::text;
use crate::{
    analyse::unlinked::{self, Explained},
    model::{
        catalog::{Catalog, ClockShift},
        flow::Flow,
        text::printable,
        time::{Nanos, Time},
    },
    view::json,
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

impl Info {
    pub fn add(&mut self, flow: &Flow) {
        self.flows += u64::from(flow.id > self.last_flow);
        self.last_flow = self.last_flow.max(flow.id);
        for call in flow.calls.iter().filter(|call| call.is_counted()) {
            self.calls = self.calls.saturating_add(call.count);
            self.requests += u64::from(call.http().is_some());
            self.linked_requests += u64::from(call.http().is_some_and(|http| http.link.is_some()));
        }
    }

    /// The table of processes wraps to the width, if there is one.
    pub fn write(
        &self,
        out: &mut impl Write,
        catalog: &Catalog,
        width: Option<usize>,
    ) -> io::Result<()> {
        let duration: Nanos = catalog.ended - Time(0);
        writeln!(out, "Started      {}\nDuration     {duration}", catalog.started())?;
        writeln!(
            out,
            "Flows        {}\nCalls        {}",
            text::count(self.flows),
            text::count(self.calls)
        )?;
        let (requests, linked) = (text::count(self.requests), text::count(self.linked_requests));
        writeln!(out, "Requests     {requests}, of which {linked} linked")?;
        if catalog.samples.all.count > 0 {
            writeln!(out, "Samples      {}", text::count(catalog.samples.all.count))?;
        }
        writeln!(out, "Lost events  {}\n", text::count(catalog.lost_events))?;

        let header = ["PID", "HOST", "RUNTIME", "VERSION", "PROBES", "COST A CALL", "SELECTED"];
        let mut table = text::table(&header, 1);
        if let Some(width) = width.and_then(|width| width.try_into().ok()) {
            table
                .set_content_arrangement(comfy_table::ContentArrangement::Dynamic)
                .set_width(width);
        }
        for row in json::processes(catalog) {
            let (pid, cost) = (row.pid.to_string(), row.probe_cost_ns.to_string());
            let selected = row.selected.unwrap_or_default();
            let cells = [pid, row.host, row.runtime, row.version, row.probes, cost, selected];
            table.add_row(cells.iter().map(|cell| printable(cell)));
        }
        writeln!(out, "{}", table.trim_fmt())?;

        if !catalog.clocks.is_empty() {
            writeln!(out, "\nClocks")?;
        }
        for clock in &catalog.clocks {
            writeln!(out, "  {}", printable(&describe(clock)))?;
        }
        let unlinked = unlinked::explain(catalog);
        if !unlinked.is_empty() {
            writeln!(out, "\nUnlinked")?;
        }
        for Explained { origin, requests, reason, .. } in unlinked {
            let requests = text::counted(requests, "request", "requests");
            writeln!(out, "  {requests} to {}: {}", printable(&origin), printable(&reason))?;
        }
        if !catalog.skipped.is_empty() {
            writeln!(out, "\nSkipped")?;
        }
        for skipped in &catalog.skipped {
            writeln!(out, "  {}: {}", printable(&skipped.name), printable(&skipped.reason))?;
        }
        Ok(())
    }

    pub fn write_json(&self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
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
        json::write_json(out, &info)?;
        writeln!(out)
    }
}
