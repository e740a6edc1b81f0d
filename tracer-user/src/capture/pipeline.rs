//! What becomes of captured records: the recording, the flows on stdout, the JSON, the spans
//! and the totals.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc::Receiver;
use tracer_core::{
    calltree::Assembler,
    catalog::Catalog,
    export::{Exporter, json},
    filter::{Criteria, Filter},
    flow::Flow,
    time::Nanos,
    totals::Totals,
    view::{
        objects, report,
        text::{count, counted},
        warnings,
    },
};

use super::{
    outbox::{Item, Outbox},
    rates::Rates,
    recorder::Recorder,
};
use crate::{
    cli::{Capture, Look, Outputs},
    command::{self, flow::print},
    messages::{say, warn},
    otlp::{self, Sender},
    output::{self, Destination, Sink},
    terminal::{self, Manner},
};

/// How often the recording reaches the disk, and spans the collector.
const CHUNK_INTERVAL: Duration = Duration::from_secs(1);

pub enum Delivery {
    /// Every probe is live, so there is a trace to replace old files with.
    Live,
    Items(Vec<Item>),
}

/// What goes to stdout.
#[derive(Clone, Copy)]
pub enum Show {
    Flows(Look),
    Rates { interval: Nanos, as_json: bool },
    Nothing,
}

enum View {
    Flows(Look),
    Rates(Box<Rates>),
}

pub struct Pipeline {
    assembler: Assembler,
    filter: Filter,
    totals: Totals,
    recording: Option<Recorder>,
    json: Option<(Destination, json::Writer<Sink>)>,
    spans: Option<Sender>,
    text: Option<(View, Sink)>,
    /// If a recording is the only output, call trees are left to whoever reads it.
    only_records: bool,
    shows_progress: bool,
    is_live: bool,
    skipped_shown: usize,
    last_chunk: Instant,
}

/// Writes to a file, if it was asked for, and names it in any error.
fn write_to<W>(
    file: &mut Option<(Destination, W)>,
    write: impl FnOnce(&mut W) -> io::Result<()>,
) -> Result<()> {
    let Some((destination, writer)) = file else { return Ok(()) };
    let result = write(writer).with_context(|| destination.failure());
    // Nothing more may follow a write that failed halfway.
    result.inspect_err(|_| *file = None)
}

impl Pipeline {
    /// Fails early if a file cannot be written, but replaces none yet.
    pub fn new(options: &Capture, show: Show) -> Result<Self> {
        Self::to(&options.outputs, options.filters.criteria(), show)
    }

    pub fn to(outputs: &Outputs, criteria: Criteria, show: Show) -> Result<Self> {
        let Outputs { recording, max_size, otlp, json } = outputs;
        if recording.is_some() && recording == json {
            bail!("-o and --json name the same file");
        }
        let paths = [recording, json];
        let takes_stdout = paths.into_iter().flatten().any(|path| output::is_stdout(path));
        let recording = recording.as_deref().map(|path| Recorder::create(path, *max_size));
        let json = json.as_deref().map(Destination::create).transpose()?;
        let view = match show {
            Show::Flows(look) => Some((View::Flows(look), !look.full)),
            Show::Rates { interval, as_json } => {
                Some((View::Rates(Rates::new(interval, as_json).into()), !as_json))
            }
            Show::Nothing => None,
        };
        let open = |(view, fits)| (view, terminal::open(Manner { fits, pages: false }));
        Ok(Self {
            only_records: view.is_none() && json.is_none() && otlp.is_none() && !criteria.samples,
            assembler: Assembler::default(),
            filter: Filter::new(criteria),
            totals: Totals::default(),
            recording: recording.transpose()?,
            json: json.map(|(file, sink)| (file, json::Writer::new(sink))),
            spans: otlp.as_ref().map(|url| Sender::start(url, otlp::Source::Live)).transpose()?,
            text: view.filter(|_| !takes_stdout).map(open),
            shows_progress: matches!(show, Show::Nothing) && io::stderr().is_terminal(),
            is_live: false,
            skipped_shown: 0,
            last_chunk: Instant::now(),
        })
    }

    pub fn outbox(&self) -> Outbox {
        Outbox::new(self.only_records)
    }

    /// An error closes the channel, which stops the capture. The other outputs are still finished.
    pub fn run(mut self, mut deliveries: Receiver<Delivery>) -> Result<()> {
        let mut result = Ok(());
        while let Some(delivery) = deliveries.blocking_recv() {
            if let Err(error) = self.take(delivery) {
                deliveries.close();
                result = result.and(Err(error));
            }
        }
        if !self.is_live {
            return result;
        }
        let is_quiet = result.as_ref().is_err_and(output::is_closed_pipe);
        let finished = self.finish(is_quiet);
        if is_quiet { finished } else { result.and(finished) }
    }

    fn take(&mut self, delivery: Delivery) -> Result<()> {
        let Delivery::Items(items) = delivery else {
            self.is_live = true;
            self.record(Recorder::publish)?;
            return self.json.iter_mut().try_for_each(|(file, _)| file.publish());
        };
        let mut result =
            items.into_iter().map(|item| self.take_item(item)).fold(Ok(()), Result::and);
        let skipped = self.assembler.catalog.skipped.iter().take(warnings::MAX_SKIPPED_SHOWN);
        for skipped in skipped.skip(self.skipped_shown) {
            warn(warnings::skipped(skipped));
            self.skipped_shown += 1;
        }
        if self.last_chunk.elapsed() >= CHUNK_INTERVAL {
            self.last_chunk = Instant::now();
            result = result.and(self.record(Recorder::flush));
            result = result.and(self.send(Sender::flush));
            if self.shows_progress {
                let _ = write!(io::stderr(), "{}\x1b[K\r", self.summary());
            }
        }
        result.and(self.print(|view, out, catalog| {
            if let View::Rates(rates) = view {
                rates.show_if_due(out, catalog)?;
            }
            out.flush()
        }))
    }

    fn take_item(&mut self, item: Item) -> Result<()> {
        match item {
            Item::Record(record) => {
                let recorded = self.record(|recorder| recorder.write(&record));
                self.assembler.push(record);
                recorded.and(self.deliver_flows())
            }
            Item::Packed { run, events, is_work } => {
                self.assembler.catalog.events += events as u64;
                if is_work {
                    (self.filter.flows_in, self.filter.flows_out) = (1, 1);
                }
                self.record(|recorder| recorder.write_packed(&run))
            }
        }
    }

    fn record(&mut self, write: impl FnOnce(&mut Recorder) -> Result<()>) -> Result<()> {
        // Nothing more may follow a write that failed halfway.
        self.recording.as_mut().map_or(Ok(()), write).inspect_err(|_| self.recording = None)
    }

    fn send(&mut self, send: impl FnOnce(&mut Sender, &Catalog) -> io::Result<()>) -> Result<()> {
        Ok(self.spans.as_mut().map_or(Ok(()), |sender| send(sender, &self.assembler.catalog))?)
    }

    fn print(
        &mut self,
        write: impl FnOnce(&mut View, &mut Sink, &Catalog) -> io::Result<()>,
    ) -> Result<()> {
        let Some((view, out)) = &mut self.text else { return Ok(()) };
        write(view, out, &self.assembler.catalog)
            .context("cannot write to stdout")
            .inspect_err(|_| self.text = None)
    }

    fn deliver_flows(&mut self) -> Result<()> {
        self.assembler
            .take_flows()
            .into_iter()
            .map(|flow| self.deliver(flow))
            .fold(Ok(()), Result::and)
    }

    fn deliver(&mut self, flow: Flow) -> Result<()> {
        if self.filter.wants_samples() {
            self.filter.gather_samples(&flow);
            return Ok(());
        }
        let catalog = &self.assembler.catalog;
        let Some(flow) = self.filter.apply(flow, catalog) else { return Ok(()) };
        self.totals.add(&flow, catalog);
        let exported = write_to(&mut self.json, |writer| writer.add(&flow, catalog));
        let sent = self.send(|sender, catalog| sender.add(&flow, catalog));
        exported.and(sent).and(self.print(|view, out, catalog| match view {
            View::Flows(look) => print(out, &flow, catalog, *look),
            View::Rates(rates) => {
                rates.add(&flow, catalog);
                Ok(())
            }
        }))
    }

    fn summary(&self) -> String {
        if self.only_records {
            let Catalog { events, lost_events, .. } = self.assembler.catalog;
            return format!("{}, {} lost", counted(events, "event", "events"), count(lost_events));
        }
        let samples = &self.assembler.catalog.samples;
        let calls = match (self.totals.calls(), samples.all.count) {
            (calls, 0) => counted(calls, "call", "calls"),
            (calls, count) if calls == 0 || samples.is_shown => counted(count, "sample", "samples"),
            (calls, count) => format!(
                "{}, {}",
                counted(calls, "call", "calls"),
                counted(count, "sample", "samples")
            ),
        };
        format!("{calls}, {} lost", counted(self.assembler.catalog.lost_events, "event", "events"))
    }

    fn finish(mut self, is_quiet: bool) -> Result<()> {
        self.assembler.finish();
        let mut result = self.deliver_flows();
        result = result.and(self.record(Recorder::finish));
        let catalog = &mut self.assembler.catalog;
        for flow in self.filter.profile(catalog) {
            self.totals.add(&flow, catalog);
            result = result.and(write_to(&mut self.json, |writer| writer.add(&flow, catalog)));
        }
        result = result.and(write_to(&mut self.json, |writer| writer.finish(catalog)));

        if self.text.is_none() && !is_quiet {
            say(format_args!("Traced {}.", self.summary()));
        }
        let (totals, compensated) = (std::mem::take(&mut self.totals), self.filter.compensates());
        result = result.and(self.print(|view, out, catalog| {
            if let View::Rates(rates) = view {
                rates.show(out, catalog)?;
                if rates.as_json {
                    return out.flush();
                }
                writeln!(out)?;
            }
            report::write(out, &totals, catalog, report::Order::Exclusive, compensated)?;
            if let Some(objects) = &catalog.objects {
                writeln!(out)?;
                let rows = objects.rows(objects.resolution());
                objects::write_totals(out, &rows, objects::SITES_SHOWN)?;
            }
            out.flush()
        }));
        if let Some(sender) = self.spans.take() {
            let tally = sender.finish(&self.assembler.catalog)?;
            if tally.dropped() > 0 {
                let help = if tally.sent == 0 { otlp::HELP } else { otlp::HELP_FOR_DROPS };
                warn(format_args!("dropped {}\n  help: {help}", tally.describe_drops()));
            }
        }
        if !is_quiet {
            command::warn_of_gaps(&self.assembler.catalog, &self.filter, self.skipped_shown);
        }
        result
    }
}
