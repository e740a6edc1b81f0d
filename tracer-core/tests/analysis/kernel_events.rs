//! Samples, native calls and the scheduler's switches, beneath calls.

use tracer_core::model::{event::*, samples::Tally, time::Nanos};

use crate::script::*;

impl Script {
    fn functions(&mut self, names: &[&str]) -> Vec<FunctionId> {
        names.iter().map(|name| self.function(name)).collect()
    }

    pub fn native(&mut self, time: u64, name: &str, muted_callers: &[&str]) -> &mut Self {
        let (function, muted_callers) = (self.function(name), self.functions(muted_callers));
        self.at(
            time,
            Action::NativeEnter(Box::new(Native {
                function,
                cost: ProbeCost::default(),
                muted_callers,
            })),
        )
    }

    pub fn sample(&mut self, time: u64, stack: &[&str], muted_callers: &[&str]) -> &mut Self {
        let (stack, muted_callers) = (self.functions(stack), self.functions(muted_callers));
        self.at(time, Action::Sample(Box::new(Sample { stack, period: micros(10), muted_callers })))
    }

    fn away(&mut self, from: u64, to: u64, waited: u64) -> &mut Self {
        self.at(from, Action::SwitchedOut).at(to, Action::SwitchedIn(micros(waited)))
    }
}

fn watching_cpu() -> Script {
    let mut script = Script::new();
    script.records.push(Record::WatchesCpu { process: CLIENT });
    script
}

#[test]
fn time_off_a_cpu_goes_to_the_calls_and_the_syscall_that_it_fell_in() {
    let mut script = watching_cpu();
    script.enter(0, "outer").away(10, 30, 20).enter(40, "inner").away(45, 47, 2);
    // The switches within a syscall reach the ring before it does.
    script.away(52, 88, 3).syscall(50, 90, "read", &[]).exit(95).exit(100);
    let outcome = script.finish();
    let times = |name| (outcome.only(name).cpu(), outcome.only(name).idle().waiting);
    assert_eq!(times("read"), (Some(micros(4)), micros(3)));
    assert_eq!(times("inner"), (Some(micros(17)), micros(5)));
    assert_eq!(times("outer"), (Some(micros(42)), micros(25)));
    assert_eq!(outcome.only("read").start.0, 50_000);
}

#[test]
fn an_unreported_return_to_a_cpu_is_taken_from_its_syscall_or_else_said() {
    let mut script = watching_cpu();
    script.enter(0, "waits").at(12, Action::SwitchedOut).syscall(10, 90, "futex", &[]).exit(100);
    let outcome = script.finish();
    assert_eq!(
        ["futex", "waits"].map(|it| outcome.only(it).cpu()),
        [2, 22].map(|it| Some(micros(it)))
    );
    assert!(outcome.catalog.skipped.is_empty());

    let mut script = watching_cpu();
    script.enter(0, "spins").at(10, Action::SwitchedOut).away(50, 60, 10).exit(100);
    assert_eq!(script.finish().catalog.skipped[0].name, "some returns to a CPU");
}

#[test]
fn a_suspended_call_has_no_cpu_time_meanwhile_and_an_unwatched_one_has_none_at_all() {
    let mut script = watching_cpu();
    script
        .enter(0, "awaits")
        .at(10, Action::Suspend(Token(1)))
        .resume(500, "awaits", 1)
        .away(505, 510, 0)
        .exit(520);
    script.at(600, Action::Unwatched).enter(600, "worker").exit(700);
    script.on(SERVER, 1).call(0, 10, "other");
    let outcome = script.finish();
    assert_eq!(
        ["awaits", "worker", "other"].map(|name| outcome.only(name).cpu()),
        [Some(micros(25)), None, None]
    );
}

#[test]
fn a_native_call_whose_end_is_missing_ends_with_its_caller_and_takes_nothing_later() {
    let mut script = Script::new();
    script.enter(0, "outer").enter(10, "inner").native(20, "lost", &[]).exit(30);
    script.at(35, Action::NativeExit(End::Return)).call(40, 50, "later").exit(60);
    let outcome = script.finish();
    assert_eq!((outcome.only("lost").end, outcome.only("inner").end), (End::Lost, End::Return));
    assert_eq!(
        (outcome.parent_of("later"), outcome.only("outer").inclusive),
        ("outer".into(), micros(60))
    );
    assert_eq!(outcome.catalog.skipped.len(), 1);
}

#[test]
fn a_native_call_holds_its_syscalls_and_callbacks_and_lies_muted_callers_muted_calls() {
    let mut script = Script::new();
    script
        .enter(0, "outer")
        .native(10, "sort", &[])
        .call(12, 14, "compare")
        .at(20, Action::NativeExit(End::Return));
    script
        .native(30, "fetch", &["tiny"])
        .syscall(32, 36, "read", &["tiny"])
        .at(40, Action::NativeExit(End::Return));
    script.counted("tiny", 0, 5, 15).exit(100);
    let outcome = script.finish();
    assert_eq!(
        ["compare", "read", "fetch"].map(|name| outcome.parent_of(name)),
        ["sort", "fetch", "tiny"]
    );
    assert_eq!(outcome.totals().exclusive(), micros(100));
    assert_eq!((outcome.only("tiny").count, outcome.only("tiny").exclusive), (5, micros(5)));
}

#[test]
fn a_sample_goes_to_the_running_call_and_never_makes_one_up() {
    let mut script = Script::new();
    script.sample(1, &["loop"], &[]).enter(5, "outer").sample(
        10,
        &["loop", "outer", "parse"],
        &["tiny"],
    );
    // The agent was unmuting this one, which is counted as a timed call.
    script.sample(20, &["loop", "outer"], &["unmuted"]).counted("tiny", 0, 3, 9).exit(50);
    let outcome = script.finish();
    let count =
        |name| outcome.only(name).samples().unwrap().values().map(|it| it.count).sum::<u64>();
    assert_eq!((count("tiny"), count("outer"), outcome.named("unmuted").len()), (1, 1, 0));
    let samples = &outcome.catalog.samples;
    assert_eq!((samples.all, samples.loose.len()), (Tally { count: 3, time: Nanos(30_000) }, 1));
    assert!(outcome.text().contains("(1 sample: its own code)"), "{}", outcome.text());
}

#[test]
fn a_recursive_function_counts_once_in_a_sample() {
    let mut script = Script::new();
    script
        .sample(1, &["main", "walk", "visit", "walk"], &[])
        .sample(2, &["main", "walk"], &[])
        .sample(3, &["main"], &[]);
    let mut outcome = script.finish();
    outcome.flows = tracer_core::analyse::profile::flows(
        &outcome.catalog.samples,
        &outcome.catalog.samples.loose,
    );
    let totals = outcome.totals();
    let counts = totals.iter().map(|it| {
        (
            &*outcome.catalog[it.function].name,
            it.calls,
            outcome.catalog.samples.count_in(it.inclusive),
        )
    });
    assert_eq!(counts.collect::<Vec<_>>(), [("main", 1, 3), ("walk", 2, 2), ("visit", 0, 1)]);
}
