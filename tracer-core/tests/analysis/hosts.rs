//! Recordings of hosts whose clocks differ. Times are in microseconds of true time.

use std::{fs, ops::Range};

use proptest::prelude::*;
use tracer_core::{
    input::Input,
    model::{
        context::TraceParent,
        event::*,
        time::{Nanos, Time},
    },
    recording::Writer,
};

use crate::script::*;

const SECOND: u64 = 1_000_000;

#[derive(Clone, Debug)]
struct Exchange {
    port: u16,
    sent: u64,
    taken: u64,
    let_go: u64,
    answered: u64,
}

#[derive(Clone, Debug)]
struct Machine {
    /// While it recorded.
    watch: Range<u64>,
    ahead_seconds: i64,
    fast_by_ppm: i64,
}

const EXACT: Machine = Machine { watch: 0..1000 * SECOND, ahead_seconds: 0, fast_by_ppm: 0 };

/// Each step is a connection, the pause before its request, and the times there, within and back.
fn exchanges(steps: impl IntoIterator<Item = (u16, [u64; 4])>) -> Vec<Exchange> {
    let mut free = std::collections::HashMap::new();
    let exchange = |(port, [pause, there, within, back]): (u16, [u64; 4])| {
        let sent = *free.entry(port).or_insert(10 * SECOND) + pause;
        let answered = sent + there + within + back;
        free.insert(port, answered);
        Exchange { port, sent, taken: sent + there, let_go: sent + there + within, answered }
    };
    steps.into_iter().map(exchange).collect()
}

/// What one end saw. All requests are alike, and each end calls a function named for the job.
fn recording(process: ProcessId, machine: &Machine, all: &[Exchange], has_ids: bool) -> Vec<u8> {
    let mut script = Script::new();
    let times = |it: &Exchange| {
        if process == CLIENT { (it.sent, it.answered) } else { (it.taken, it.let_go) }
    };
    let is_seen = |it: &Exchange| {
        machine.watch.contains(&times(it).0) && machine.watch.contains(&times(it).1)
    };
    for (job, exchange) in (1..).zip(all).filter(|(_, exchange)| is_seen(exchange)) {
        let ((from, to), name) = (times(exchange), format!("job{job}"));
        let ids = has_ids.then_some(TraceParent { trace: job.into(), span: job });
        script.on(process, job as u32);
        match process {
            CLIENT => script
                .enter(from, &name)
                .send(from, job, "/same")
                .exit(from)
                .connect(from, job, exchange.port, ids)
                .answer(to, job),
            _ => script
                .take(from, job, "/same", exchange.port, ids)
                .call(from, to, &name)
                .let_go(to, job),
        };
    }
    let own_time = |time: Time| {
        let passed = (time - (Time(0) + micros(machine.watch.start))).0;
        Time(passed.saturating_add_signed(passed as i64 * machine.fast_by_ppm / 1_000_000))
    };
    let boot = format!("host{process}");
    let start = Nanos::seconds(1_800_000_000u64.saturating_add_signed(machine.ahead_seconds));
    let unix_ns = (start + micros(machine.watch.start)).0;
    let mut records = vec![Record::Clock(Clock { unix_ns, monotonic_ns: 0, boot: boot.clone() })];
    let mut runs = Vec::new();
    for record in script.records {
        match record {
            Record::Process(it) if it.id == process => records.push(Record::Process(Process {
                host: boot.clone(),
                boot: boot.clone(),
                ..it
            })),
            Record::Function { .. } => records.push(record),
            Record::Run(run) => runs.push(run),
            _ => {}
        }
    }
    runs.sort_by_key(|run| run.events[0].time);
    for mut run in runs {
        let event = &mut run.events[0];
        event.time = own_time(event.time);
        let socket = match &mut event.action {
            Action::Connected(connected) => connected.socket.as_mut(),
            Action::Served(served) => served.socket.as_mut(),
            _ => None,
        };
        socket.into_iter().for_each(|socket| socket.server.set_ip([192, 0, 2, 2].into()));
        records
            .extend([Record::Progress { process, time: event.time - Nanos(1) }, Record::Run(run)]);
    }
    records.push(Record::Ended { process, time: own_time(Time(0) + micros(machine.watch.end)) });
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    bytes
}

/// How many requests were linked. It panics at a wrong link, and at a servlet outside its request.
fn merge(files: [Vec<u8>; 2]) -> (usize, Input) {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["first", "second"].map(|name| folder.path().join(name));
    paths.iter().zip(files).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    let (mut input, mut linked) = (Input::open(&paths).unwrap(), 0);
    while let Some(flow) = input.next_flow().unwrap() {
        for servlet in flow.calls.iter().filter(|call| flow.is_served(call)) {
            let request = &flow.calls[servlet.parent_index().unwrap()];
            let Some(caller) = request.parent_index() else { continue };
            assert_eq!(flow.calls[caller].name(input.catalog()), servlet.name(input.catalog()));
            assert!(
                request.start <= servlet.start && servlet.finish_time() <= request.finish_time()
            );
            linked += 1;
        }
    }
    (linked, input)
}

fn both(client: &Machine, server: &Machine, all: &[Exchange], has_ids: bool) -> [Vec<u8>; 2] {
    [recording(CLIENT, client, all, has_ids), recording(SERVER, server, all, has_ids)]
}

fn reasons(input: &Input) -> String {
    input.catalog().skipped.iter().map(|skipped| &*skipped.reason).collect()
}

#[test]
fn a_single_request_sets_the_clock_of_whichever_file_comes_second() {
    let server = Machine { ahead_seconds: 240, ..EXACT };
    let [one, other] = both(&EXACT, &server, &exchanges([(1, [0, 300, 5000, 300])]), false);
    for (files, host, shift) in
        [([one.clone(), other.clone()], "host2", -240), ([other, one], "host1", 240)]
    {
        let (linked, input) = merge(files);
        let clock = &input.catalog().clocks[0];
        assert_eq!((linked, &*clock.host, clock.shift_ns), (1, host, shift * 1_000_000_000));
    }
}

#[test]
fn a_drift_of_many_round_trips_is_followed() {
    let all = exchanges((0..600).map(|step| (1, [SECOND + step * step % 9973, 200, 300, 200])));
    let (linked, input) = merge(both(&EXACT, &Machine { fast_by_ppm: 100, ..EXACT }, &all, false));
    assert_eq!((linked, input.catalog().clocks[0].drift_ns / 1_000_000), (600, -60));
}

#[test]
fn a_steady_rhythm_that_outlasts_the_recordings_is_linked_only_by_traceparent() {
    let all = exchanges((0..200).map(|_| (1, [SECOND - 1000, 200, 600, 200])));
    let client = Machine { watch: 20 * SECOND + 5000..120 * SECOND + 5000, ..EXACT };
    let server =
        Machine { watch: 50 * SECOND + 5000..150 * SECOND + 5000, ahead_seconds: 7, ..EXACT };
    let (linked, input) = merge(both(&client, &server, &all, false));
    assert!(linked == 0 && reasons(&input).contains("too alike"), "{linked}");
    assert_eq!(merge(both(&client, &server, &all, true)).0, 70);
}

#[test]
fn recordings_made_at_different_times_are_not_linked_though_ports_recur() {
    let all = exchanges(
        (0..4000).map(|step| ((step % 200) as u16, [step * step % 7919 * 500, 200, 600, 200])),
    );
    let client = Machine { watch: 0..25 * SECOND, ..EXACT };
    let server = Machine { watch: 30 * SECOND..60 * SECOND, ..EXACT };
    let (linked, input) = merge(both(&client, &server, &all, false));
    assert!(linked == 0 && reasons(&input).contains("each keeps its own time"), "{linked}");
}

#[test]
fn look_alikes_in_recordings_made_one_after_the_other_are_not_taken_for_one() {
    for count in [1, 3, 40] {
        let pause = |step| if step == count { 100 * SECOND } else { SECOND };
        let all = exchanges((0..2 * count).map(|step| (1, [pause(step), 200, 600, 200])));
        // The second pair overlaps, but not while either side saw a request.
        for (ends, begins) in [(60, 100), (100, 60)] {
            let client = Machine { watch: 0..ends * SECOND, ..EXACT };
            let server = Machine { watch: begins * SECOND..200 * SECOND, ..EXACT };
            let (linked, input) = merge(both(&client, &server, &all, false));
            assert!(linked == 0 && reasons(&input).contains("--propagate"), "{count}: {linked}");
        }
    }
}

#[test]
fn ids_link_one_request_whatever_the_clocks_say() {
    let server = Machine { ahead_seconds: 3600, ..EXACT };
    let all = exchanges([(1, [0, 300, 5000, 300])]);
    assert_eq!(merge(both(&EXACT, &server, &all, true)).0, 1);
}

fn any_exchanges() -> impl Strategy<Value = Vec<Exchange>> {
    let pause = prop_oneof![20 => 1..200u64, 4 => 0..50_000u64, 1 => 0..3 * SECOND];
    let step = (1..4u16, (pause, 50..400u64, 50..3000u64, 50..400u64).prop_map(Into::into));
    prop::collection::vec(step, 1..150).prop_map(exchanges)
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn alike_requests_on_kept_alive_sockets_are_all_linked(all in any_exchanges(), ahead_seconds in -900..900i64, fast_by_ppm in -80..80i64) {
        let (linked, _) = merge(both(&EXACT, &Machine { ahead_seconds, fast_by_ppm, ..EXACT }, &all, false));
        prop_assert_eq!(linked, all.len());
    }

    #[test]
    fn recordings_that_overlap_in_part_cause_no_wrong_link(all in any_exchanges(), ends in any::<[prop::sample::Index; 4]>(), ahead_seconds in -900..900i64) {
        let [a, b, c, d] = ends.map(|end| end.get(&all).taken);
        let client = Machine { watch: a.min(b)..a.max(b), ..EXACT };
        let server = Machine { watch: c.min(d)..c.max(d), ahead_seconds, fast_by_ppm: 30 };
        // With no request in common, one look-alike on each side cannot be told from one request.
        let is_shared = |it: &Exchange| [&client, &server].iter().all(|side| side.watch.contains(&it.sent) && side.watch.contains(&it.answered));
        if all.iter().any(is_shared) {
            merge(both(&client, &server, &all, false));
        }
    }
}
