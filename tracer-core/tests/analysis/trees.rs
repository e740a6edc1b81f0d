use std::collections::HashSet;

use proptest::prelude::*;
use tracer_core::{
    model::{
        event::{Action, End, Record, Token},
        flow::Stage,
        function::{Function, Kind},
        time::Nanos,
    },
    view,
};

use crate::script::*;

const SECOND: u64 = 1_000_000;

#[test]
fn a_suspended_call_waits_and_takes_time_from_whoever_runs_it() {
    let mut script = Script::new();
    script.enter(0, "main").enter(10, "task").at(15, Action::Suspend(Token(2))).exit(20);
    script.enter(100, "pump").resume(101, "task", 2).exit(108).exit(110);
    let outcome = script.finish();
    let task = outcome.only("task");
    assert_eq!((task.inclusive, task.exclusive, task.wait), (micros(98), micros(12), micros(86)));
    assert!(task.is_async && outcome.parent_of("task") == "main");
    assert_eq!(
        [outcome.only("main").exclusive, outcome.only("pump").exclusive],
        [micros(15), micros(3)]
    );
}

#[test]
fn recursion_counts_once_and_a_chain_of_successors_does_not_count_as_recursion() {
    let mut script = Script::new();
    script.enter(0, "even").enter(1, "odd").call(2, 8, "even").exit(9).exit(10);
    script
        .enter(20, "poll")
        .at(20, Action::HandOff(Token(2)))
        .exit(25)
        .callback(50, "poll", 2, None)
        .exit(55);
    let outcome = script.finish();
    let totals = outcome.totals();
    let inclusive = |name| totals.get(outcome.named(name)[0].0.function).unwrap().inclusive;
    assert_eq!(["even", "odd", "poll"].map(inclusive), [10, 8, 10].map(micros));
}

#[test]
fn muted_estimates_stay_within_what_the_caller_has_left() {
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "root").syscall(10, 50, "read", &["outer", "inner"]);
    script
        .counted("outer", 0, 500, 640)
        .counted("inner", 1, 1000, 340)
        .counted("outer", 0, 1, 0)
        .exit(100);
    let outcome = script.finish();
    let [root, outer, inner] = ["root", "outer", "inner"].map(|name| outcome.only(name));
    assert_eq!(
        (outer.count, inner.count, outcome.parent_of("read").as_str()),
        (501, 1000, "inner")
    );
    assert_eq!([root.exclusive, outer.exclusive, inner.exclusive], [0, 30, 30].map(micros));
    assert_eq!([outer.inclusive, inner.inclusive], [100, 70].map(micros));
    assert_eq!(outcome.totals().get(outer.function).unwrap().p99(), None);
}

#[test]
fn a_muted_call_that_is_unmuted_keeps_its_syscall_and_counts_once() {
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "root").syscall(10, 20, "read", &["outer", "inner"]);
    script.enter(30, "outer").counted("inner", 0, 1, 11).call(31, 32, "novel").exit(40).exit(50);
    let outcome = script.finish();
    let outer = outcome.only("outer");
    assert_eq!((outer.count, outer.muted, outer.inclusive), (1, false, micros(30)));
    assert_eq!(
        ["read", "inner", "novel"].map(|name| outcome.parent_of(name)),
        ["inner", "outer", "outer"]
    );
    assert_eq!(outcome.flows[0].calls.iter().map(|call| call.exclusive).sum::<Nanos>(), micros(50));
}

#[test]
fn an_unmuted_call_takes_what_has_no_count_from_beneath_its_functions_earlier_calls() {
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "root").syscall(5, 8, "stat", &["outer"]);
    script.syscall(10, 20, "read", &["outer", "middle", "inner"]);
    script.counted("outer", 0, 5, 5).counted("middle", 1, 2, 1);
    script.enter(30, "outer").enter(30, "middle").enter(30, "inner").call(31, 32, "novel");
    script.exit(35).exit(38).exit(40).exit(50);
    let outcome = script.finish();
    let calls = &outcome.flows[0].calls;
    let above = |name| {
        let callers = std::iter::successors(outcome.only(name).parent_index(), |&at| {
            calls[at].parent_index()
        });
        Vec::from_iter(callers.map(|at| (calls[at].count, calls[at].muted, calls[at].inclusive)))
    };
    assert_eq!(above("read"), [25, 28, 30, 50].map(|time| (1, false, micros(time))));
    assert_eq!(above("novel"), above("read"));
    assert_eq!(above("stat")[0], (5, true, micros(5)));
    let count = |name| outcome.named(name).iter().map(|(call, _)| call.count).sum::<u64>();
    assert_eq!(["outer", "middle", "inner"].map(count), [6, 3, 1]);
    assert_eq!(calls.iter().map(|call| call.exclusive).sum::<Nanos>(), micros(50));
}

#[test]
fn a_gap_ends_calls_as_lost_and_makes_up_no_time() {
    let mut script = Script::new();
    script
        .enter(0, "broken")
        .call(1, 5, "whole")
        .at(900, Action::Gap)
        .exit(950)
        .call(1000, 1001, "later");
    let outcome = script.finish();
    assert_eq!(
        (outcome.only("broken").end, outcome.only("broken").inclusive),
        (End::Lost, micros(5))
    );
    assert_eq!((outcome.parent_of("later").as_str(), outcome.catalog.lost_events), ("", 1));
}

#[test]
fn a_callback_goes_under_a_reply_only_if_its_own_caller_asked_for_that() {
    let mut script = Script::new();
    script.enter(0, "asks").at(1, Action::HandOff(Token(2))).send(1, 1, "/a").exit(2);
    script.enter(3, "waits").at(4, Action::HandOff(Token(4))).exit(5).answer(9, 1);
    script.callback(10, "own", 2, Some(1)).exit(11).callback(12, "other", 4, Some(1)).exit(13);
    let outcome = script.finish();
    assert_eq!([outcome.parent_of("own"), outcome.parent_of("other")], ["GET /a", "waits"]);
}

#[test]
fn a_late_callback_is_a_new_part_of_its_flow() {
    let mut script = Script::new();
    script.enter(0, "early").at(1, Action::HandOff(Token(2))).exit(2).progress(SECOND);
    script.callback(60 * SECOND, "late", 2, None).exit(60 * SECOND + 1);
    let outcome = script.finish();
    assert_eq!(
        outcome.flows.iter().map(|flow| (flow.id, flow.is_part)).collect::<Vec<_>>(),
        [(1, false), (1, true)]
    );
    assert_eq!((outcome.parent_of("late").as_str(), outcome.totals().calls()), ("early", 2));
}

#[test]
fn an_idle_flow_is_shown_once_as_it_stands_and_counted_when_it_ends() {
    let mut script = Script::new();
    script.on(SERVER, 1).take(0, 1, "/hang", 5000, None).enter(1, "stuck");
    (1..30).for_each(|second| _ = script.progress(second * SECOND));
    assert!(script.so_far().flows.is_empty());
    (30..90).for_each(|second| _ = script.progress(second * SECOND));
    let shown = script.so_far();
    assert_eq!((shown.flows.len(), shown.totals().calls()), (1, 0));
    assert!(shown.text().contains("stuck  [still open]"), "{}", shown.text());
    assert_eq!(script.finish().only("stuck").end, End::Open);
}

#[test]
fn an_endless_chain_of_callbacks_is_delivered_as_it_goes_in_small_parts() {
    let mut script = Script::new();
    script.enter(0, "poll").send(1, 1, "/poll").exit(2);
    for hop in 1..2000 {
        let time = hop * 10_000;
        script
            .answer(time, hop)
            .callback(time + 1, "poll", hop, None)
            .send(time + 2, hop + 1, "/poll")
            .exit(time + 3);
        script.progress(time + 4);
    }
    let outcome = script.so_far();
    assert!(outcome.named("GET /poll").len() > 1850);
    assert!(outcome.flows.iter().all(|flow| flow.id == 1 && flow.calls.len() < 40));
    assert_eq!(script.finish().totals().calls(), 4000);
}

#[test]
fn a_stopped_server_does_not_hold_up_the_clients_flows_for_long() {
    let mut script = Script::new();
    script.call(0, 1, "click");
    script.records.push(Record::Progress {
        process: CLIENT,
        time: tracer_core::model::time::Time(6_000_000_000),
    });
    assert_eq!(script.so_far().flows.len(), 1);
}

fn any_step() -> impl Strategy<Value = (u8, u8, u64, u64)> {
    (0..25u8, 0..3u8, 1..6u64, prop_oneof![9 => 0..100u64, 1 => 0..20 * SECOND])
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    /// A target is not trusted, so even nonsense must give sound flows.
    #[test]
    fn any_events_give_each_call_once_after_its_parent(steps in prop::collection::vec(any_step(), 0..120)) {
        let mut script = Script::new();
        script.records.push(Record::WatchesCpu { process: CLIENT });
        let mut time = 0;
        for (kind, thread, token, step) in steps {
            time += step;
            script.on(if thread == 0 { CLIENT } else { SERVER }, thread.into());
            let name = ["a", "b"][token as usize % 2];
            match kind {
                0..=2 => script.enter(time, name),
                3..=5 => script.exit(time),
                6 => script.at(time, Action::Suspend(Token(token))),
                7 => script.resume(time, name, token),
                8 => script.at(time, Action::HandOff(Token(token))),
                9 => script.callback(time, name, token, Some(step % 6)),
                10 => script.send(time, token, "/a").connect(time, token, 1, None),
                11 => script.answer(time, token),
                12 => script.take(time, token, "/a", 1, None),
                13 => script.at(time, Action::Finished { token: Token(token), status: 200 }),
                14 => script.counted(name, step as u16 % 3, token, step),
                15 => script.syscall(time, time + token, "read", &[name][..step as usize % 2]),
                16 => script.at(time, [Action::Gap, Action::Abandon { token: Token(token), end: End::Lost }][step as usize % 2].clone()),
                17 if step == 0 => {
                    script.records.push(Record::Damage);
                    &mut script
                }
                19 | 20 => script.native(time, "native", &[name][..step as usize % 2]),
                21 => script.at(time, Action::NativeExit(End::Return)),
                22 => script.sample(time, &["main", name], &[name][..step as usize % 2]),
                23 => script.at(time, Action::SwitchedOut),
                24 => script.at(time, Action::SwitchedIn(micros(step))),
                _ => script.progress(time),
            };
        }
        let outcome = script.finish();
        let (mut delivered, mut mentioned) = (HashSet::new(), HashSet::new());
        for flow in &outcome.flows {
            for (index, call) in flow.calls.iter().enumerate() {
                prop_assert!(call.parent_index().is_none_or(|parent| parent < index));
                prop_assert!(call.stage != Stage::Final || delivered.insert(call.id));
                mentioned.insert(call.id);
            }
            view::arrows::draw(&mut view::screen::Screen::plain(&mut Vec::new()), flow, &outcome.catalog).unwrap();
        }
        prop_assert_eq!(delivered, mentioned);
        let samples = &outcome.catalog.samples;
        let calls = outcome.flows.iter().flat_map(|flow| &flow.calls).filter(|call| call.stage == Stage::Final);
        let placed = calls.filter_map(|call| call.samples()).chain(samples.loose.values());
        prop_assert_eq!(placed.flat_map(|it| it.values()).map(|it| it.count).sum::<u64>(), samples.all.count);
        prop_assert!(outcome.text().matches("Flow ").count() >= outcome.flows.len());
    }

    /// Entries and exits that come together take a faster way.
    #[test]
    fn a_run_gives_the_flows_that_its_events_give_one_by_one(steps in prop::collection::vec((0..24u8, 0..50u64), 0..80), steps_back: bool) {
        let (mut script, mut time) = (Script::new(), 10);
        script.on(SERVER, 1).take(0, 1, "/a", 1, None);
        // An empty stack forgets its time between runs, so these keep it from emptying.
        (0..if steps_back { 80 } else { 0 }).for_each(|_| _ = script.enter(0, "base"));
        for (kind, step) in steps {
            time = if steps_back { (time + step).saturating_sub(5) } else { time + step };
            let name = ["a", "b"][step as usize % 2];
            match kind {
                0..=8 => script.enter(time, name),
                9..=16 => script.exit(time),
                17 => script.at(time, Action::Exit(End::Throw)),
                18 => script.at(time, Action::Suspend(Token(7))).resume(time, name, 7),
                19 => script.at(time, Action::HandOff(Token(8))).at(time, Action::TakeUp(Token(8))),
                20 => script.counted(name, 0, 3, step),
                21 => script.syscall(time, time + 3 * u64::from(steps_back), "read", &[name][..step as usize % 2]),
                22 => script.send(time, time, "/b").at(time, Action::Blocks(Token(time))),
                _ => script.progress(time),
            };
        }
        let one_by_one = format!("{:?}", script.finish().flows);
        prop_assert_eq!(&format!("{:?}", script.join_runs().finish().flows), &one_by_one);
        prop_assert_eq!(format!("{:?}", script.finish_wanting(true).flows), one_by_one);
    }
}

#[test]
fn a_requests_plain_calls_are_built_only_if_it_is_wanted_or_linked() {
    let serve = |script: &mut Script| {
        script.on(SERVER, 1).take(20, 1, "/a", 5000, None).function("inner");
        script.enter(21, "outer").call(22, 23, "inner").exit(24).let_go(25, 1);
        script.progress(SECOND).progress(20 * SECOND).progress(21 * SECOND).join_runs();
    };
    let (mut alone, mut linked) = (Script::new(), Script::new());
    linked.send(10, 1, "/a").connect(11, 1, 5000, None).answer(30, 1);
    [&mut alone, &mut linked].into_iter().for_each(serve);
    let inner = |script: &Script, is_wanted| script.finish_wanting(is_wanted).named("inner").len();
    assert_eq!([inner(&alone, false), inner(&alone, true), inner(&linked, false)], [0, 1, 1]);
}

#[test]
fn processes_that_come_and_go_are_forgotten_and_the_totals_stay_exact() {
    use tracer_core::{
        analyse::totals::Totals,
        assemble::Assembler,
        model::{event::*, time::Time},
    };

    const PROCESSES: u32 = 6000;
    const FUNCTIONS: u32 = 20;
    let (mut assembler, mut totals) = (Assembler::default(), Totals::default());
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "main").call(0, 1, "early");
    script.records.retain(|it| !matches!(it, Record::Process(process) if process.id == CLIENT));
    script.records.drain(..).for_each(|record| assembler.push(record));
    for number in 10..10 + PROCESSES {
        let (process, time) = (ProcessId(number), Time(0) + micros(20_000 * u64::from(number)));
        assembler.push(Record::Process(Process { id: process, since: time, ..Process::default() }));
        let mut events = Vec::new();
        for id in (0..FUNCTIONS).map(FunctionId) {
            let function = Function::named(Kind::Js, format!("job{number}.step{id}"));
            assembler.push(Record::Function { process, id, function });
            events.extend(
                [Action::Enter(id), Action::Exit(End::Return)].map(|action| Event { time, action }),
            );
        }
        assembler.push(Record::Run(Run { process, thread: ThreadId(0), tid: 0, events }));
        assembler.push(Record::Ended { process, time });
        assembler.push(Record::Progress { process: SERVER, time });
        for flow in assembler.take_flows() {
            assert!(
                flow.calls.iter().all(|it| assembler.catalog.processes.contains_key(&it.process))
            );
            totals.add(&flow, &assembler.catalog);
        }
        assembler.forget_ended().inspect(|forgotten| totals.fold(forgotten));
    }
    assert!(assembler.catalog.processes.len() < 1200);
    assert!(assembler.catalog.functions().count() < 55_000);

    script
        .call(200_000_000, 200_000_001, "early")
        .records
        .drain(..)
        .for_each(|it| assembler.push(it));
    assembler.finish();
    assembler.take_flows().iter().for_each(|flow| totals.add(flow, &assembler.catalog));
    assert_eq!(totals.calls(), u64::from(PROCESSES * FUNCTIONS) + 3);
    for total in totals.iter() {
        match &*assembler.catalog[total.function].name {
            "(functions of ended processes)" => assert!(total.calls > 90_000),
            name => assert_eq!(total.calls, if name == "early" { 2 } else { 1 }, "{name}"),
        }
    }
}
