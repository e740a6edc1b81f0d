//! One traced process's way from attached to ended, the same for every runtime.

use std::{
    collections::VecDeque,
    fs::File,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use tracer_common::{protocol::control::STOP_TIMEOUT, ring::Header, syscall::MAX_THREADS};
use tracer_core::model::{
    SkipCode,
    event::{self, Clock, ProcessId, Record},
    text::printable,
};
use tracer_decode::{Decoded, Emitter};

use super::{
    death::{self, ExitCheck, Suspicion},
    discovery::why_skipped,
    outbox::Outbox,
};
use crate::{
    attach::{Greeting, News, Runtime, Session, servers},
    clock,
    kernel::{Kernel, Slot},
    messages::say,
    observe::Observer,
    otlp::service,
    process::Process,
};

/// Rewriting every class of a large program takes a while.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long, and how many, records wait for a name that is on its way over the lease.
const NAMES_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_WAITING_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Attached,
    Starting,
    Live,
    Stopping,
    /// No more records will be written, but the ring may still hold some.
    Draining,
    Ended,
}

/// How a process came to be traced. A file keeps a second ajaxtrace away from it.
pub enum Provenance {
    /// By its pid, or by `--open`. If it cannot be traced, nothing is.
    Named(#[expect(dead_code, reason = "it is held, not read")] File),
    /// By `--all`.
    Found(#[expect(dead_code, reason = "it is held, not read")] File),
    /// It is a process of a launched command, and comes and goes as that pleases.
    Launched,
}

impl Provenance {
    pub fn suspicion(&self) -> Suspicion {
        match self {
            Self::Named(_) => Suspicion::AnyFailure,
            Self::Found(_) => Suspicion::AmongMany,
            Self::Launched => Suspicion::Crashes,
        }
    }
}

pub struct Target {
    pub process: Process,
    pub phase: Phase,
    /// What is traced in it, in words.
    selected: String,
    /// Why it ended before its time.
    pub failure: Option<anyhow::Error>,
    runtime: Runtime,
    session: Option<Box<dyn Session>>,
    observer: Observer,
    ports: servers::Watch,
    /// `None` once it has ended.
    provenance: Option<Provenance>,
    suspicion: Suspicion,
    exit_check: Option<ExitCheck>,
    slot: Slot,
    boot: String,
    out: Emitter,
    phase_began: Instant,
    stopped_at: Option<u64>,
    /// The kernel's count of lost events, as far as it has been reported and before this round.
    lost_reported: u64,
    lost_before_round: u64,
    waiting: VecDeque<(Header, Vec<u8>)>,
    waiting_bytes: usize,
    waiting_since: Instant,
}

impl Target {
    pub fn new(
        process: Process,
        runtime: Runtime,
        (session, observer): (Box<dyn Session>, Observer),
        provenance: Provenance,
        (slot, id): (Slot, ProcessId),
        clock: &Clock,
    ) -> Self {
        Self {
            process,
            phase: Phase::Attached,
            selected: String::new(),
            failure: None,
            runtime,
            session: Some(session),
            observer,
            suspicion: provenance.suspicion(),
            exit_check: None,
            ports: servers::Watch::new(),
            provenance: Some(provenance),
            slot,
            boot: clock.boot.clone(),
            out: Emitter::new(id, clock.monotonic_ns),
            phase_began: Instant::now(),
            stopped_at: None,
            lost_reported: 0,
            lost_before_round: 0,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            waiting_since: Instant::now(),
        }
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.phase_began) = (phase, Instant::now());
        self.provenance.take_if(|_| phase == Phase::Ended);
    }

    /// Whether nothing more will be heard of it.
    pub fn is_over(&self) -> bool {
        self.phase == Phase::Ended && self.exit_check.is_none()
    }

    /// Whether nothing is held up if the next round comes late.
    pub fn can_wait(&self) -> bool {
        self.is_over() || (self.phase == Phase::Live && self.runtime == Runtime::Jvm)
    }

    /// It has gone, or its agent has, unasked.
    fn suspect_death(&mut self) {
        let waited = self.phase_began.elapsed();
        self.exit_check = match self.phase {
            Phase::Attached | Phase::Starting => Some(ExitCheck::of_attach(self.suspicion)),
            Phase::Live if waited < death::JUST_AFTER => {
                let when = format!("{:.1} s after ajaxtrace had attached", waited.as_secs_f32());
                Some(ExitCheck::new(when, self.suspicion))
            }
            Phase::Stopping => {
                Some(ExitCheck::new("while ajaxtrace was detaching", self.suspicion))
            }
            _ => None,
        };
    }

    fn announce(&self, what: &str) {
        say(printable(&format!("{} {what}.", self.process)));
    }

    fn introduce(&self) {
        say(printable(&format!("{}: {}", self.process, self.selected)));
    }

    /// Says what is traced in a process that was asked for, and returns its name.
    pub fn introduce_if_named(&self) -> Option<String> {
        matches!(self.provenance, Some(Provenance::Named(_))).then(|| {
            self.introduce();
            self.process.to_string()
        })
    }

    pub fn start(&mut self) {
        if let (Phase::Attached, Some(session)) = (self.phase, &mut self.session) {
            session.start();
            self.enter(Phase::Starting);
        }
    }

    pub fn stop(&mut self, kernel: &mut Kernel) -> Result<()> {
        let now = clock::now();
        if self.phase <= Phase::Live {
            self.observer.stop(kernel)?;
        }
        match (self.phase, &mut self.session) {
            (Phase::Live, Some(session)) => {
                self.stopped_at = Some(now);
                let subject = (self.out.process(), &self.process, self.runtime);
                self.out.records.extend(self.ports.look(subject, true));
                session.stop(kernel.forget_threads(self.slot)?, &mut self.out);
                self.enter(Phase::Stopping);
            }
            (Phase::Attached | Phase::Starting, _) => {
                self.session = None;
                self.observer.end(kernel)?;
                self.enter(Phase::Ended);
            }
            _ => {}
        }
        Ok(())
    }

    /// An error here means that the target could not be attached to after all.
    pub fn before_round(&mut self, kernel: &mut Kernel) -> Result<()> {
        self.out.now = clock::read();
        let Some(session) = self.session.as_mut().filter(|_| self.phase < Phase::Draining) else {
            return self.note_losses(kernel);
        };
        let has_exited = self.process.has_exited();
        let waited = self.phase_began.elapsed();
        match (self.phase, session.listen(kernel, &mut self.out)) {
            (Phase::Starting, Ok(News::Ready(greeting))) => {
                self.go_live(greeting);
                self.observer.begin(kernel, &mut self.out)?;
            }
            (Phase::Attached | Phase::Starting, news) => {
                let cause = match news {
                    Err(error) => error,
                    Ok(News::Done) => anyhow!("it has exited"),
                    _ if self.phase == Phase::Starting && waited > START_TIMEOUT => {
                        anyhow!("its agent does not answer")
                    }
                    _ => return Ok(()),
                };
                if let Some(Provenance::Named(_)) = self.provenance {
                    let cause = death::or_else(&self.process, cause);
                    return Err(cause.context(format!("cannot attach to {}", self.process)));
                }
                self.suspect_death();
                self.out.add_skipped(why_skipped(&self.process, &cause));
                self.stop(kernel)?;
            }
            (_, Err(error)) => {
                self.suspect_death();
                if let Some(Provenance::Found(_)) = self.provenance {
                    self.out.skip(
                        SkipCode::AgentFailed,
                        format!("the rest of {}", self.process),
                        format!("{error:#}"),
                    );
                } else {
                    self.failure =
                        Some(error.context(format!("tracing of {} ended early", self.process)));
                }
                self.stop(kernel)?;
                self.enter(Phase::Draining);
            }
            (Phase::Live, Ok(news)) if has_exited || matches!(news, News::Done) => {
                if !matches!(self.provenance, Some(Provenance::Launched)) {
                    self.announce("has exited");
                }
                self.suspect_death();
                self.stop(kernel)?;
                self.enter(Phase::Draining);
            }
            (Phase::Stopping, Ok(news)) if has_exited || matches!(news, News::Done) => {
                if has_exited {
                    self.suspect_death();
                }
                self.enter(Phase::Draining)
            }
            (Phase::Stopping, _) if waited > STOP_TIMEOUT => {
                self.announce("is busy; its agent will finish restoring it alone");
                self.enter(Phase::Draining);
            }
            _ => {}
        }
        if let (Phase::Live, Some(session)) = (self.phase, &self.session) {
            self.observer.before_round(&**session, kernel, &mut self.out);
            let subject = (self.out.process(), &self.process, self.runtime);
            self.out.records.extend(self.ports.look(subject, false));
        }
        self.note_losses(kernel)
    }

    /// Read before the ring is, so that whatever it counts came before the ring's end.
    fn note_losses(&mut self, kernel: &Kernel) -> Result<()> {
        self.lost_before_round = kernel.target(self.slot)?.lost;
        Ok(())
    }

    fn go_live(&mut self, greeting: Greeting) {
        let id = self.out.process();
        let process = event::Process {
            id,
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            pid: self.process.pid,
            name: self.process.name.clone(),
            runtime: self.runtime.name().into(),
            version: greeting.version,
            probes: greeting.probes.into(),
            probe_cost: greeting.probe_cost,
            boot: self.boot.clone(),
            network: self.process.network_namespace(),
            role: self.runtime.role(),
            since: self.out.time(clock::now()),
        };
        self.selected = greeting.selected;
        self.out.records.insert(0, Record::Process(process));
        self.out.records.push(Record::Selected { process: id, what: self.selected.clone() });
        let service = service::of(&self.process, self.runtime.name());
        self.out.records.push(Record::Service { process: id, service });
        self.enter(Phase::Live);
        if let Some(Provenance::Found(_)) = self.provenance {
            self.introduce();
        }
    }

    pub fn take(&mut self, header: &Header, payload: &[u8], outbox: &mut Outbox) {
        if !self.waiting.is_empty() || self.decode(header, payload, false) == Decoded::NotYet {
            if self.waiting.is_empty() {
                self.waiting_since = Instant::now();
            }
            self.waiting_bytes += size_of::<Header>() + payload.len();
            self.waiting.push_back((*header, payload.to_vec()));
        } else if outbox.packs && self.phase != Phase::Ended {
            outbox.extend(self.out.records.drain(..));
        }
    }

    fn decode(&mut self, header: &Header, payload: &[u8], force: bool) -> Decoded {
        if self.phase < Phase::Live && !force {
            return Decoded::NotYet;
        }
        self.report_losses(header.lost, header.time);
        let Some(session) = &mut self.session else { return Decoded::Yes };
        if Observer::takes(header) {
            return self.observer.decode(header, payload, force, &mut **session, &mut self.out);
        }
        session.decode(header, payload, force, &mut self.out)
    }

    fn report_losses(&mut self, total: u64, time: u64) {
        if let Some(session) = self.session.as_mut().filter(|_| total > self.lost_reported) {
            self.out.loss(total - self.lost_reported, time);
            self.lost_reported = total;
            self.observer.gap(&mut **session, &mut self.out);
            session.gap(&mut self.out);
        }
    }

    /// If the ring ran empty, `complete` is when the round began.
    pub fn after_round(
        &mut self,
        complete: Option<u64>,
        kernel: &mut Kernel,
        outbox: &mut Outbox,
    ) -> Result<()> {
        if let Some(exit_check) = self.exit_check.take_if(|it| it.is_over(&self.process))
            && let Some(skipped) = exit_check.verdict(&self.process)
        {
            self.out.add_skipped(skipped);
        }
        if self.phase == Phase::Ended {
            // One that never went live has only the reason to tell.
            outbox.extend(
                self.out.records.drain(..).filter(|it| matches!(it, Record::Skipped { .. })),
            );
        }
        if self.phase < Phase::Live || self.phase == Phase::Ended {
            return Ok(());
        }
        let force = self.phase == Phase::Draining
            || self.waiting_bytes > MAX_WAITING_BYTES
            || self.waiting_since.elapsed() > NAMES_TIMEOUT;
        while let Some((header, payload)) = self.waiting.pop_front() {
            if self.decode(&header, &payload, force) == Decoded::NotYet {
                self.waiting.push_front((header, payload));
                break;
            }
            self.waiting_bytes -= size_of::<Header>() + payload.len();
            self.waiting_since = Instant::now();
        }
        let complete = complete.filter(|_| self.waiting.is_empty());
        if let Some(time) = complete {
            self.report_losses(self.lost_before_round, time);
            self.observer.forget_exited(kernel)?;
        }
        if let Some(session) = &mut self.session {
            session.flush(complete, &mut self.out);
        }
        if self.phase == Phase::Draining && complete.is_some() {
            self.end(kernel)?;
        }
        outbox.extend(self.out.records.drain(..));
        Ok(())
    }

    fn end(&mut self, kernel: &mut Kernel) -> Result<()> {
        if let Some(mut session) = self.session.take() {
            session.finish(kernel, &mut self.out);
        }
        self.observer.end(kernel)?;
        if kernel.target(self.slot)?.unwatched_threads > 0 {
            self.out.skip(
                SkipCode::Limit,
                "the syscalls of some threads",
                format!("at most {MAX_THREADS} threads can be watched"),
            );
        }
        let time = self.out.time(self.stopped_at.unwrap_or_else(clock::now));
        self.out.records.push(Record::Ended { process: self.out.process(), time });
        self.enter(Phase::Ended);
        Ok(())
    }
}
