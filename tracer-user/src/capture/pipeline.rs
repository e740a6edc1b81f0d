//! What becomes of captured records: the recording, the flows on stdout, the JSON, the spans
//! and the totals. None of them depends on another.

use std::{
    io::{self, IsTerminal},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc::Receiver;
use tracer_core::{
    analyse::{filter::Filter, totals::Totals},
    assemble::Assembler,
    model::{
        SkipCode, Skipped,
        catalog::Catalog,
        event::Record,
        flow::Flow,
        text::{count, counted},
    },
    view::{flood, flow::is_worth_printing, warnings, why::Why},
};

use super::{
    exporter::Exporter,
    outbox::{Item, Outbox},
    printer::Printer,
    recorder::{self, Recorder},
    saved::UNREAD,
};
use crate::{
    messages::{self, Stderr, say, warn},
    otlp::{self, Sender},
    output, present,
    settings::{Outputs, Show},
};

/// How often the recording reaches the disk, spans the collector, and a flood's slowest flows stdout.
const CHUNK_INTERVAL: Duration = Duration::from_secs(1);

pub enum Delivery {
    /// Every probe is live, so there is a trace to replace old files with.
    Live,
    Items(Vec<Item>),
}

pub struct Pipeline {
    assembler: Assembler,
    filter: Filter,
    totals: Totals,
    /// Only beside text.
    why: Why,
    recording: Option<Recorder>,
    json: Option<Exporter>,
    spans: Option<Sender>,
    text: Option<Printer>,
    failure: Failure,
    /// If a recording is the only output, call trees are left to whoever reads it.
    only_records: bool,
    shows_progress: bool,
    is_live: bool,
    skipped_shown: usize,
    last_chunk: Instant,
}

/// The first error of any output. A closed pipe is one only until there is another.
#[derive(Default)]
struct Failure(Option<anyhow::Error>);

impl Failure {
    /// Writes to an output, if it was asked for. Nothing more may follow a write that failed halfway.
    fn guard<W, T>(
        &mut self,
        output: &mut Option<W>,
        write: impl FnOnce(&mut W) -> Result<T>,
    ) -> Option<T> {
        let result = write(output.as_mut()?).inspect_err(|_| *output = None);
        result.map_err(|error| self.note(error)).ok()
    }

    fn note(&mut self, error: anyhow::Error) {
        self.0 = self.0.take().filter(|first| !output::is_closed_pipe(first)).or(Some(error));
    }
}

impl Pipeline {
    /// Fails early if a file cannot be written, but replaces none yet.
    pub fn new(outputs: Outputs) -> Result<Self> {
        let Outputs { ref recording, ref max_size, ref otlp, ref json, show, criteria } = outputs;
        if recording.is_some() && recording == json {
            bail!("-o and --json name the same file");
        }
        messages::never_block()?;
        let paths = [recording, json].into_iter().flatten();
        let takes_stdout = paths.clone().any(|path| output::is_stdout(path));
        let text = Printer::open(if takes_stdout { Show::Nothing } else { show })?;
        let is_alone = paths.count() == 1 && text.is_none() && otlp.is_none();
        let why = Why::new(present::for_shell(recording.iter().chain(json).take(1)));
        let shows_nothing = matches!(show, Show::Nothing);
        let recording = recording.as_ref().map(|it| Recorder::create(it, *max_size, is_alone));
        let only_records = shows_nothing && json.is_none() && otlp.is_none() && !criteria.samples;
        let (mut assembler, filter) = (Assembler::default(), Filter::new(criteria));
        assembler.build_only(filter.wanted());
        Ok(Self {
            only_records,
            assembler,
            filter,
            totals: Totals::default(),
            why,
            recording: recording.transpose()?,
            json: json.as_ref().map(|path| Exporter::create(path, is_alone)).transpose()?,
            spans: otlp.as_ref().map(|url| Sender::start(url, otlp::Source::Live)).transpose()?,
            text,
            failure: Failure::default(),
            shows_progress: shows_nothing && io::stderr().is_terminal(),
            is_live: false,
            skipped_shown: 0,
            last_chunk: Instant::now(),
        })
    }

    pub fn outbox(&self) -> Outbox {
        Outbox::new(self.only_records)
    }

    pub fn run(
        mut self,
        mut deliveries: Receiver<Delivery>,
        has_failed: &AtomicBool,
        is_signalled: &AtomicBool,
    ) -> Result<()> {
        while let Some(delivery) = deliveries.blocking_recv() {
            self.take(delivery);
            has_failed.store(self.failure.0.is_some(), Ordering::Relaxed);
        }
        if self.is_live {
            self.finish();
            self.wait_for_readers(is_signalled);
        }
        self.failure.0.map_or(Ok(()), Err)
    }

    fn take(&mut self, delivery: Delivery) {
        let Delivery::Items(items) = delivery else {
            self.is_live = true;
            self.record(|recorder| recorder.saved.destination.publish());
            self.failure.guard(&mut self.json, |json| json.saved.destination.publish());
            return;
        };
        items.into_iter().for_each(|item| self.take_item(item));
        let skipped = self.assembler.catalog.skipped.iter().take(warnings::MAX_SKIPPED_SHOWN);
        for skipped in skipped.skip(self.skipped_shown) {
            warn(warnings::skipped(skipped));
            self.skipped_shown += 1;
        }
        if self.last_chunk.elapsed() >= CHUNK_INTERVAL {
            self.last_chunk = Instant::now();
            self.record(Recorder::flush);
            let catalog = &self.assembler.catalog;
            self.failure.guard(&mut self.spans, |sender| Ok(sender.flush(catalog)?));
            // First, since the flows that it holds name processes and functions.
            self.print(Printer::print_slowest);
            self.forget_ended();
            if self.shows_progress {
                Stderr::put(format!("{}\x1b[K\r", self.summary()).as_bytes());
            }
        }
        self.print(Printer::flush);
    }

    fn take_item(&mut self, item: Item) {
        match item {
            Item::Record(record) => {
                self.record(|recorder| recorder.write(&record));
                if let Record::Skipped { skipped, .. } = &record {
                    self.warn_of_death(skipped);
                }
                self.assembler.push(record);
                self.deliver_flows();
            }
            Item::Packed { run, events, is_work } => {
                self.assembler.catalog.events += events as u64;
                if is_work {
                    (self.filter.flows_in, self.filter.flows_out) = (1, 1);
                }
                self.record(|recorder| recorder.write_packed(&run, events));
            }
        }
    }

    /// Only the first things that are skipped are shown, but this is shown however many came before.
    fn warn_of_death(&self, skipped: &Skipped) {
        let known = &self.assembler.catalog.skipped;
        let is_hidden = known.len() >= warnings::MAX_SKIPPED_SHOWN && !known.contains(skipped);
        if is_hidden && skipped.code == SkipCode::Died {
            warn(warnings::skipped(skipped));
        }
    }

    /// The JSON ends with tables of all processes and functions, so with it they are kept.
    fn forget_ended(&mut self) {
        let Some(gone) = self.json.is_none().then(|| self.assembler.forget_ended()).flatten()
        else {
            return;
        };
        let of_screen = self.text.as_mut().and_then(Printer::totals_mut);
        of_screen.into_iter().chain([&mut self.totals]).for_each(|totals| totals.fold(&gone));
        self.why.findings.forget(&gone.functions);
    }

    fn record(&mut self, write: impl FnOnce(&mut Recorder) -> Result<()>) {
        self.failure.guard(&mut self.recording, write);
    }

    fn print<T>(
        &mut self,
        write: impl FnOnce(&mut Printer, &Catalog) -> io::Result<T>,
    ) -> Option<T> {
        self.failure.guard(&mut self.text, |printer| {
            write(printer, &self.assembler.catalog).context("cannot write to stdout")
        })
    }

    fn deliver_flows(&mut self) {
        for mut flow in self.assembler.take_flows() {
            self.deliver(&mut flow);
            self.assembler.recycle(flow);
        }
    }

    fn deliver(&mut self, flow: &mut Flow) {
        if self.filter.wants_samples() {
            return self.filter.gather_samples(flow);
        }
        let catalog = &self.assembler.catalog;
        if !self.filter.thin(flow, catalog) {
            return;
        }
        self.totals.add(flow, catalog);
        self.failure.guard(&mut self.json, |json| json.add(flow, catalog));
        if self.spans.is_some()
            && (!flow.is_background(catalog) || is_worth_printing(flow, catalog))
        {
            self.failure.guard(&mut self.spans, |sender| Ok(sender.add(flow, catalog)?));
        }
        if self.text.is_some() {
            self.why.findings.add(flow, catalog);
        }
        self.print(|printer, catalog| printer.add(flow, catalog));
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

    /// Ends every output, and waits for no reader.
    fn finish(&mut self) {
        self.assembler.finish();
        self.deliver_flows();
        self.record(Recorder::finish);
        let catalog = &mut self.assembler.catalog;
        for flow in self.filter.profile(catalog) {
            self.totals.add(&flow, catalog);
            self.failure.guard(&mut self.json, |json| json.add(&flow, catalog));
        }
        self.failure.guard(&mut self.json, |json| json.finish(catalog));
        if self.recording.as_ref().is_some_and(|recorder| recorder.has_gaps) {
            catalog.skip(SkipCode::FellBehind, recorder::LEFT_OUT, UNREAD);
        }

        if self.text.is_none() && !self.is_reader_gone() {
            say(format_args!("Traced {}.", self.summary()));
        }
        let (totals, is_net) = (std::mem::take(&mut self.totals), self.filter.compensates());
        let why = std::mem::take(&mut self.why);
        self.print(|printer, catalog| printer.sum_up((&totals, &why), catalog, is_net));
        match self.spans.take().map(|sender| sender.finish(&self.assembler.catalog)) {
            Some(Ok(tally)) if tally.dropped() > 0 => {
                let help = if tally.sent == 0 { otlp::HELP } else { otlp::HELP_FOR_DROPS };
                warn(format_args!("dropped {}\n  help: {help}", tally.describe_drops()));
            }
            Some(Err(error)) => self.failure.note(error.into()),
            _ => {}
        }
    }

    /// Whether the reader has seen enough, as `head` has.
    fn is_reader_gone(&self) -> bool {
        self.failure.0.as_ref().is_some_and(output::is_closed_pipe)
    }

    /// Waits for the readers, and says what the trace lacks.
    fn wait_for_readers(&mut self, is_signalled: &AtomicBool) {
        self.record(|recorder| recorder.saved.finish(is_signalled));
        self.failure.guard(&mut self.json, |json| json.saved.finish(is_signalled));
        // Text that can be had again from a file is no reason to stay.
        let is_saved = AtomicBool::new(self.recording.is_some() || self.json.is_some());
        let (is_hurried, help) = match is_saved.load(Ordering::Relaxed) {
            true => {
                (&is_saved, "the saved trace does not depend on it: `ajaxtrace flow` prints that")
            }
            false => {
                (is_signalled, "save the trace with -o, or print less with --slower-than or -t")
            }
        };
        if let Some(flooded @ 1..) = self.text.as_ref().map(|printer| printer.flooded) {
            warn(format_args!(
                "did not print {}, as over {} came in a second; the totals have them\n  \
                 help: --every-flow prints them all, -o saves them, and --slower-than or --url chooses",
                counted(flooded, "flow", "flows"),
                count(flood::MOST_A_SECOND)
            ));
        }
        if let Some(what) = self.print(|printer, _| printer.finish(is_hurried)).flatten() {
            warn(format_args!(
                "did not print {what}, as stdout was not read in time\n  help: {help}"
            ));
        }
        let catalog = &self.assembler.catalog;
        match self.is_reader_gone() {
            true => warnings::all(catalog, self.skipped_shown).iter().for_each(warn),
            false => present::warn_of_gaps(catalog, &self.filter, self.skipped_shown),
        }
        messages::settle(|stalled| {
            stalled > messages::TIMEOUT && is_hurried.load(Ordering::Relaxed)
        });
    }
}
