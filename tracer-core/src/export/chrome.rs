//! The Trace Event format, for Perfetto and Chrome's DevTools.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::{
    CREATOR, Exporter,
    json::call_row,
    lanes::{Lanes, distinct_pid, process_name},
};
use crate::{
    model::{
        catalog::Catalog,
        flow::{Call, Flow},
        time::Time,
    },
    view::json::write_json,
};

/// DevTools joins an arrow only to events of its own category.
const CATEGORY: &str = "ajaxtrace";

#[derive(Clone, Copy, Serialize)]
struct Track {
    pid: u32,
    tid: usize,
}

#[derive(Serialize)]
struct Event<'a, More> {
    ph: char,
    cat: &'static str,
    name: &'a str,
    ts: f64,
    #[serde(flatten)]
    track: Track,
    #[serde(flatten)]
    more: More,
}

#[derive(Serialize)]
struct Slice<Arguments> {
    dur: f64,
    args: Arguments,
}

pub struct Writer<W> {
    out: W,
    lanes: Lanes,
    /// Of the lanes that have been named.
    tracks: Vec<Track>,
    has_begun: bool,
}

fn micros(time: Time) -> f64 {
    time.0 as f64 / 1e3
}

/// Readers add it to the start in floating point. If that sum overshot by a bit, a call that ends
/// together with its parent would stick out of it, and be dropped.
fn duration(call: &Call) -> f64 {
    let (start, end) = (micros(call.start), micros(call.finish_time()));
    let plain = call.inclusive.0 as f64 / 1e3;
    if start + plain == end { plain } else { end - start }
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, lanes: Lanes::default(), tracks: Vec::new(), has_begun: false }
    }

    fn begin_or(&mut self, separator: &str) -> io::Result<()> {
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        self.out.write_all(if has_begun { separator } else { "{\"traceEvents\": [\n" }.as_bytes())
    }

    fn event(
        &mut self,
        (ph, name): (char, &str),
        (track, time): (Track, Time),
        more: impl Serialize,
    ) -> io::Result<()> {
        self.begin_or(",\n")?;
        write_json(&mut self.out, &Event { ph, cat: CATEGORY, name, ts: micros(time), track, more })
    }

    fn name_new_lanes(&mut self, catalog: &Catalog) -> io::Result<()> {
        while let Some(lane) = self.lanes.lanes.get(self.tracks.len()) {
            let track =
                Track { pid: distinct_pid(lane.process, catalog), tid: self.tracks.len() + 1 };
            self.tracks.push(track);
            let process = ("process_name", process_name(lane.process, catalog));
            for (field, name) in [process, ("thread_name", lane.name.clone())] {
                self.event(('M', field), (track, Time(0)), json!({ "args": { "name": name } }))?;
            }
        }
        Ok(())
    }
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        let places = self.lanes.place(flow, catalog);
        self.name_new_lanes(catalog)?;
        for (call, place) in flow.calls.iter().zip(&places) {
            let Some(place) = place else { continue };
            let start = (self.tracks[place.lane], call.start);
            let slice = Slice { dur: duration(call), args: call_row(call, flow, catalog) };
            self.event(('X', &call.name(catalog)), start, slice)?;

            let parent = call.parent_index().filter(|_| !place.is_nested && !call.muted);
            if let Some((parent, from)) = parent.and_then(|at| Some((at, places[at]?))) {
                let name = if flow.is_served(call) { "served" } else { "started" };
                let from = (self.tracks[from.lane], flow.calls[parent].start);
                // An arrow cannot point back in time, as it would to a measure.
                if from.1 <= call.start {
                    self.event(('s', name), from, json!({ "id": call.id }))?;
                    self.event(('f', name), start, json!({ "id": call.id, "bp": "e" }))?;
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        self.begin_or("\n")?;
        self.out.write_all(b"],\n\"displayTimeUnit\": \"ns\",\n\"otherData\": ")?;
        let about = json!({
            "version": CREATOR,
            "started": catalog.started(),
            "lost_events": catalog.lost_events,
        });
        write_json(&mut self.out, &about)?;
        self.out.write_all(b"}\n")?;
        self.out.flush()
    }
}
