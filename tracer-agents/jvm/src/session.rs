//! The agent's thread: one spell of tracing, from ajaxtrace's first command to its departure.
//!
//! Whatever ends it (a command, the socket closing, an error, a panic), the classes are restored.

use std::{
    ffi::CStr,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Mutex, MutexGuard, TryLockError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use tracer_classfile::agent::{INTEGRATIONS, class_files};
use tracer_common::protocol::control::{Command, Message, Settings, Survey};

use crate::{
    classes,
    error::{Error, Result},
    fitting,
    heap::Heap,
    helper::{self, Helper},
    hooks::Hooks,
    jni::{Env, Global, Vm},
    jvmti::{Event, Jvmti},
    lease::{Heard, Lease},
    loaded::Classes,
    monitors, natives,
    rewriter::{Rewriter, with_rewriter},
    room::{Gauge, Ledger},
    selection::Selection,
};

const THREAD_NAME: &CStr = c"ajaxtrace";
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);
const OBJECTS_INTERVAL: Duration = Duration::from_millis(250);
/// How long a session waits for the one before it to restore the classes.
const TURN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the JVM's exit waits for the last records.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);

/// Held for a whole session. It keeps the environment, which is set up once, for the next.
static TURN: Mutex<Option<Jvmti>> = Mutex::new(None);
static VM_IS_EXITING: AtomicBool = AtomicBool::new(false);

fn take_turn(timeout: Duration) -> Option<MutexGuard<'static, Option<Jvmti>>> {
    let deadline = Instant::now() + timeout;
    loop {
        match TURN.try_lock() {
            Ok(turn) => return Some(turn),
            Err(TryLockError::Poisoned(turn)) => return Some(turn.into_inner()),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => return None,
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

extern "system" fn on_vm_death(_: Jvmti, _: Env) {
    VM_IS_EXITING.store(true, Ordering::Relaxed);
    take_turn(EXIT_TIMEOUT);
}

pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().name(THREAD_NAME.to_string_lossy().into())
}

/// The thread joins the JVM's own group, as an application may wait for its group to be empty.
/// `on_started` is called once the probes are live, or have failed to be.
pub fn run(vm: Vm, group: Global, mut lease: Lease, on_started: fn()) {
    let settings = loop {
        match lease.listen(Duration::from_secs(1)) {
            Heard::Command(Command::Start { settings }) => break settings,
            Heard::Nothing => {}
            _ => return,
        }
    };
    let Some(mut turn) = take_turn(TURN_TIMEOUT) else {
        return lease.outbox.send(&failure("another ajaxtrace is tracing it".into()));
    };
    vm.attached(THREAD_NAME, group, |env| {
        let outcome = install(vm, env, &mut turn).and_then(|jvmti| {
            let gauge = Gauge::new(env, settings.limits)?;
            let (classes, helper) = (Classes { env, jvmti, gauge }, Helper::find(env)?);
            let heap = Heap::watch(vm, settings.objects)?;
            Session { classes, helper, heap, lease: &mut lease }.run(&settings, on_started)
        });
        // Every call into a JVM that is exiting fails.
        if let Err(cause) = outcome
            && !VM_IS_EXITING.load(Ordering::Relaxed)
        {
            lease.outbox.send(&failure(cause));
        }
    });
    drop(turn);
    on_started();
    // Sends what is still in the outbox, until ajaxtrace has it all and hangs up.
    while !matches!(lease.listen(FLUSH_INTERVAL), Heard::Closed) {}
}

fn failure(Error { cause, help }: Error) -> Message {
    Message::Failed { cause, help: help.map(Into::into) }
}

fn install(vm: Vm, env: Env, installed: &mut Option<Jvmti>) -> Result<Jvmti> {
    if let Some(jvmti) = *installed {
        return Ok(jvmti);
    }
    let jvmti = Jvmti::new(
        vm,
        classes::on_class_file,
        on_vm_death,
        [monitors::on_contended, monitors::on_entered],
    )?;
    jvmti.enable(Event::VmDeath, true)?;
    helper::install(env, class_files())?;
    natives::register(env, jvmti)?;
    Ok(*installed.insert(jvmti))
}

struct Session<'a> {
    classes: Classes,
    helper: Helper,
    heap: Heap,
    lease: &'a mut Lease,
}

impl Session<'_> {
    fn run(mut self, settings: &Settings, on_started: fn()) -> Result<()> {
        let traced = catch_unwind(AssertUnwindSafe(|| {
            self.start(settings)?;
            on_started();
            self.keep_flushing()
        }));
        let outbox = &self.lease.outbox;
        let _ = monitors::watch(self.classes.env, self.classes.jvmti, false);
        self.heap.report_pauses();
        self.classes.settle_room(outbox);
        self.heap.settle();
        self.heap.report_objects(outbox);
        let stopped = self
            .helper
            .stop()
            .map(|outside_flows| outbox.send(&Message::Stopped { outside_flows }));
        // Restoring may take longer than ajaxtrace waits, and sends nothing meanwhile.
        outbox.deliver();
        if !VM_IS_EXITING.load(Ordering::Relaxed) {
            self.classes.restore(outbox)?;
        }
        traced.map_err(|_| "the agent panicked")??;
        stopped.map(|()| outbox.send(&Message::Restored))
    }

    fn start(&self, settings: &Settings) -> Result<()> {
        let outbox = &self.lease.outbox;
        self.helper.set_heap_budget(settings)?;
        self.helper.warm_up(settings.cycle_counter)?;
        let main_class = self.helper.main_class()?;
        let main =
            main_class.iter().filter(|_| settings.from_start).map(|class| format!("{class}.main"));
        let roots = settings.roots.iter().cloned().chain(main).collect();
        let mut selection = Selection::new(&Settings { roots, ..settings.clone() });
        for class in main_class.into_iter().chain(self.helper.start_class()?) {
            selection.adopt_with_siblings(&class);
        }
        let mut hooks = Hooks::new(self.helper.prepare(settings, &INTEGRATIONS)?, outbox.clone());
        fitting::check_jdk(self.classes.env, &mut hooks);
        let rewriter = Rewriter::new(
            selection,
            settings.objects,
            hooks,
            Ledger::new(self.classes.gauge, self.classes.jvmti.major_version()),
            outbox.clone(),
        );
        let mut probe_cost_ns = 0;
        // Rewriting may discard the probes' compiled code, so they are timed first.
        let calibrate = || self.helper.calibrate().map(|nanos| probe_cost_ns = nanos);
        let survey = self.classes.begin(rewriter, outbox, calibrate)?;
        self.disable_failed_hooks()?;
        // Only now, so that no flow is missing the classes that were rewritten last.
        self.helper.start()?;
        monitors::watch(self.classes.env, self.classes.jvmti, true)?;

        let patterns = settings.include.iter().chain(&settings.roots);
        let survey = Some(Survey {
            servers: with_rewriter(|rewriter| rewriter.hooks.servers()).unwrap_or_default(),
            unmatched: patterns
                .filter(|it| !survey.matched_patterns.contains(*it))
                .cloned()
                .collect(),
            packages: survey.packages.into_iter().collect(),
            unpicked: survey.unpicked.into_iter().collect(),
        });
        outbox.send(&Message::ProbeCost { nanos: probe_cost_ns });
        outbox.send(&Message::Ready { version: self.helper.java_version()?, survey });
        Ok(())
    }

    fn disable_failed_hooks(&self) -> Result<()> {
        let sites = with_rewriter(|rewriter| std::mem::take(&mut rewriter.hooks.to_disable));
        sites.into_iter().flatten().try_for_each(|site| self.helper.disable(site))
    }

    fn keep_flushing(&mut self) -> Result<()> {
        let mut reported_drops = 0;
        let mut reported_skips = 0;
        let mut counted_objects = Instant::now();
        loop {
            let heard = self.lease.listen(FLUSH_INTERVAL);
            let outbox = &self.lease.outbox;
            self.heap.report_pauses();
            if counted_objects.elapsed() >= OBJECTS_INTERVAL {
                counted_objects = Instant::now();
                self.heap.report_objects(outbox);
                self.classes.settle_room(outbox);
            }
            // A JVM that is out of memory for a moment is tried again.
            let resynchronise = matches!(heard, Heard::Command(Command::Resynchronise));
            let dropped = self.helper.flush(resynchronise).unwrap_or(reported_drops);
            if dropped > reported_drops {
                outbox.send(&Message::Dropped { count: dropped - reported_drops });
                reported_drops = dropped;
            }
            let _ = self.disable_failed_hooks().and(self.helper.sweep(false));
            for skipped in self.helper.skips(reported_skips).unwrap_or_default() {
                outbox.send(&Message::Skipped(skipped));
                reported_skips += 1;
            }
            if matches!(heard, Heard::Closed | Heard::Command(Command::Stop))
                || VM_IS_EXITING.load(Ordering::Relaxed)
            {
                return Ok(());
            }
            if with_rewriter(|rewriter| std::mem::take(&mut rewriter.selection_grew)) == Some(true)
            {
                self.classes.rewrite_loaded(outbox)?;
            }
        }
    }
}
