//! What becomes of captured records: the recording, the flows on stdout, the JSON and the totals.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc::Receiver;
use tracer_core::{
    calltree::Assembler,
    event::Record,
    export::json,
    filter::Filter,
    flow::Flow,
    recording,
    totals::Totals,
    view::{objects, report, text::counted, warnings},
};

use crate::{
    cli::{Capture, Look, Outputs},
    command::{self, flow::print},
    messages::{say, warn},
    output::{self, Destination, Sink},
};

/// How often the recording reaches the disk.
const CHUNK_INTERVAL: Duration = Duration::from_secs(1);

pub enum Delivery {
    /// Every probe is live, so there is a trace to replace old files with.
    Live,
    Records(Vec<Record>),
}

/// What goes to stdout.
#[derive(Clone, Copy)]
pub enum Show {
    Flows(Look),
    Nothing,
}

pub struct Pipeline {
    assembler: Assembler,
    filter: Filter,
    totals: Totals,
    recording: Option<(Destination, recording::Writer<Sink>)>,
    json: Option<(Destination, json::Writer<Sink>)>,
    text: Option<(Look, Sink)>,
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
        let Outputs { recording, json } = &options.outputs;
        if recording.is_some() && recording == json {
            bail!("-o and --json name the same file");
        }
        let paths = [recording, json];
        let takes_stdout = paths.into_iter().flatten().any(|path| output::is_stdout(path));
        let [recording, json] =
            paths.map(|path| path.as_deref().map(Destination::create).transpose());
        Ok(Self {
            assembler: Assembler::default(),
            filter: Filter::new(options.filters.criteria()),
            totals: Totals::default(),
            recording: recording?.map(|(file, sink)| (file, recording::Writer::new(sink))),
            json: json?.map(|(file, sink)| (file, json::Writer::new(sink))),
            text: match show {
                Show::Flows(look) if !takes_stdout => Some((look, output::stdout())),
                _ => None,
            },
            shows_progress: matches!(show, Show::Nothing) && io::stderr().is_terminal(),
            is_live: false,
            skipped_shown: 0,
            last_chunk: Instant::now(),
        })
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
        let Delivery::Records(records) = delivery else {
            self.is_live = true;
            let mut files = self
                .recording
                .iter_mut()
                .map(|it| &mut it.0)
                .chain(self.json.iter_mut().map(|it| &mut it.0));
            return files.try_for_each(Destination::publish);
        };
        let mut result = Ok(());
        for record in records {
            result = result.and(write_to(&mut self.recording, |writer| writer.write(&record)));
            self.assembler.push(record);
            result = result.and(self.deliver_flows());
        }
        let skipped = self.assembler.catalog.skipped.iter().take(warnings::MAX_SKIPPED_SHOWN);
        for skipped in skipped.skip(self.skipped_shown) {
            warn(warnings::skipped(skipped));
            self.skipped_shown += 1;
        }
        if self.last_chunk.elapsed() >= CHUNK_INTERVAL {
            self.last_chunk = Instant::now();
            result = result.and(write_to(&mut self.recording, recording::Writer::flush));
            if self.shows_progress {
                let _ = write!(io::stderr(), "{}\x1b[K\r", self.summary());
            }
        }
        result.and(self.print(|_, out, _| out.flush()))
    }

    fn print(
        &mut self,
        write: impl FnOnce(Look, &mut Sink, &Assembler) -> io::Result<()>,
    ) -> Result<()> {
        let Some((look, out)) = &mut self.text else { return Ok(()) };
        write(*look, out, &self.assembler)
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
        let catalog = &self.assembler.catalog;
        let Some(flow) = self.filter.apply(flow, catalog) else { return Ok(()) };
        self.totals.add(&flow, catalog);
        let exported = write_to(&mut self.json, |writer| writer.add(&flow, catalog));
        exported.and(self.print(|look, out, assembler| print(out, &flow, &assembler.catalog, look)))
    }

    fn summary(&self) -> String {
        let calls = counted(self.totals.calls(), "call", "calls");
        format!("{calls}, {} lost", counted(self.assembler.catalog.lost_events, "event", "events"))
    }

    fn finish(mut self, is_quiet: bool) -> Result<()> {
        self.assembler.finish();
        let mut result = self.deliver_flows();
        result = result.and(write_to(&mut self.recording, recording::Writer::finish));
        let catalog = &self.assembler.catalog;
        result = result.and(write_to(&mut self.json, |writer| writer.finish(catalog)));

        if self.text.is_none() && !is_quiet {
            say(format_args!("Traced {}.", self.summary()));
        }
        let (totals, compensated) = (std::mem::take(&mut self.totals), self.filter.compensates());
        result = result.and(self.print(|_, out, assembler| {
            report::write(out, &totals, &assembler.catalog, report::Order::Exclusive, compensated)?;
            if let Some(objects) = &assembler.catalog.objects {
                writeln!(out)?;
                let rows = objects.rows(objects.resolution());
                objects::write_totals(out, &rows, objects::SITES_SHOWN)?;
            }
            out.flush()
        }));
        if !is_quiet {
            command::warn_of_gaps(&self.assembler.catalog, &self.filter, self.skipped_shown);
        }
        result
    }
}
