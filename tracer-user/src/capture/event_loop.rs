//! The capture loop: drains the ring until a signal, the deadline or the end of what is traced.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracer_core::model::text::printable;

use super::{
    POLL_INTERVAL,
    analysis::Analysis,
    outbox::Outbox,
    pipeline::{Delivery, Pipeline},
    signals::StopSignals,
};
use crate::{launch::Program, messages::say, output, settings::Outputs};

/// A launched command is given this long to end by itself after a signal, which it gets too.
const GRACE: Duration = Duration::from_secs(1);

/// Where a capture's records come from. Dropping it takes its probes away.
pub trait Source {
    fn outbox(&mut self) -> &mut Outbox;
    /// The command to launch, once every probe is live.
    fn program(&mut self) -> Option<&mut Program>;
    /// Is called before each round. Returns whether every probe is live.
    fn prepare(&mut self) -> Result<bool> {
        Ok(true)
    }
    /// The names of what is traced, besides the command, and how it is if that needs saying.
    fn introduce(&self) -> (Vec<String>, Option<String>);
    /// Is called before each round, until the capture stops.
    fn add_new_processes(&mut self) {}
    /// Whether the capture should stop, as what it was for has ended.
    fn has_quit(&mut self) -> bool;
    /// Decodes some of what is in the ring. Returns whether that was all of it.
    fn round(&mut self) -> Result<bool>;
    /// How long to wait once the ring has run empty.
    fn pause(&self) -> Duration {
        POLL_INTERVAL
    }
    /// Is called at most once. The rounds go on until it is over.
    fn stop(&mut self) -> Result<()>;
    fn is_over(&self, is_stopping: bool) -> bool;
    /// Puts the last records in the outbox. Fails if some of the capture has ended early.
    fn finish(&mut self) -> Result<()>;
}

/// Captures from the source that `open` makes, and returns once the outputs are written.
pub fn run<S: Source>(
    outputs: Outputs,
    duration: Option<Duration>,
    open: impl FnOnce(Outbox) -> Result<S>,
) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // First, so that no signal finds a target half attached.
        let mut signals = StopSignals::new()?;
        let pipeline = Pipeline::new(outputs)?;
        let mut source = open(pipeline.outbox())?;

        let analysis = Analysis::start(pipeline, &signals);
        let captured = capture(&mut source, duration, &mut signals, &analysis).await;
        let rest = source.outbox().take();
        drop(source);
        captured.and(analysis.finish(rest, &mut signals).await)
    })
}

/// Waits for the launched command. Its status is ours, unless the capture has failed.
pub fn exit_status(captured: Result<()>, program: Option<Program>) -> Result<u8> {
    let status = program.map_or(Ok(0), Program::wait)?;
    match captured {
        Err(error) if !output::is_closed_pipe(&error) => Err(error),
        _ => Ok(status),
    }
}

async fn capture(
    source: &mut impl Source,
    duration: Option<Duration>,
    signals: &mut StopSignals,
    analysis: &Analysis,
) -> Result<()> {
    let mut deadline: Option<Instant> = None;
    let (mut is_live, mut is_stopping, mut is_behind) = (false, false, false);
    while !source.is_over(is_stopping) {
        if source.prepare()? && !is_stopping && !std::mem::replace(&mut is_live, true) {
            deadline = duration.and_then(|it| Instant::now().checked_add(it));
            let _ = analysis.sender.send(Delivery::Live).await;
            announce(source, duration);
            source.program().map(Program::start).transpose()?;
        }
        if !is_stopping {
            source.add_new_processes();
        }

        let pause = if is_live && !is_stopping { source.pause() } else { POLL_INTERVAL };
        let turn = async {
            match is_behind {
                // Without this a loop that is behind would never hear of a signal.
                true => tokio::task::yield_now().await,
                false => tokio::time::sleep(pause).await,
            }
            // While the pipeline is behind, the records wait in the ring.
            analysis.sender.reserve().await
        };
        let has_quit = !is_stopping && (analysis.has_failed() || source.has_quit());
        let turn = tokio::select! {
            biased;
            signal = signals.next() => {
                signal?;
                if is_live && source.program().is_some() {
                    deadline = Some(Instant::now() + GRACE);
                    continue;
                }
                None
            }
            () = async {}, if has_quit => None,
            () = sleep_until(deadline), if !is_stopping => None,
            permit = turn => Some(permit),
        };
        if !matches!(turn, Some(Ok(_))) && !std::mem::replace(&mut is_stopping, true) {
            source.stop()?;
        }
        let Some(permit) = turn else { continue };
        is_behind = !source.round()?;
        if source.outbox().is_due() {
            let items = source.outbox().take();
            if let Ok(permit) = permit {
                permit.send(Delivery::Items(items));
            }
        }
    }
    source.finish()
}

fn announce(source: &mut impl Source, duration: Option<Duration>) {
    let (mut names, manner) = source.introduce();
    names.extend(source.program().map(|program| program.name()));
    let comma = if manner.is_some() { "," } else { "" };
    let until = duration.map_or(". Ctrl-C stops.".into(), |time| {
        format!("{comma} for {}.", humantime::format_duration(time))
    });
    say(printable(&format!(
        "Tracing {}{}{until}",
        names.join(" and "),
        manner.unwrap_or_default()
    )));
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
