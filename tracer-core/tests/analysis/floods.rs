//! Flows that come faster than anyone reads, and the memory that they hand on.

use tracer_core::{
    analyse::filter::{Criteria, Filter},
    assemble::Assembler,
    model::{
        event::{Action, Token},
        flow::Flow,
    },
    view::flood::Flood,
};

use crate::script::*;

/// So many requests in each second. In each, they take 10 to 109 µs but for ten, of 200 to 209.
fn requests(by_second: &[u64]) -> Script {
    let (mut script, mut token) = (Script::new(), 0);
    script.on(SERVER, 1);
    for (second, &count) in (0..).zip(by_second) {
        for number in 0..count {
            let start = second * 1_000_000 + number * 250;
            let is_slow = number % 100 == 0 && (1500..2500).contains(&number);
            let end = start + if is_slow { 185 + number / 100 } else { 10 + number % 100 };
            token += 1;
            script.take(start, token, "/", 5000, None).call(start, end, "work").let_go(end, token);
        }
        script.progress((second + 1) * 1_000_000);
    }
    script
}

/// For each second: how many flows were let through, the times of those held, and the others' count.
fn sift(script: &Script) -> Vec<(usize, Vec<u64>, u64)> {
    let (mut assembler, mut flood) = (Assembler::default(), Flood::default());
    let second = |record: &_| {
        assembler.push(Clone::clone(record));
        let flows = Some(assembler.take_flows()).filter(|flows| !flows.is_empty())?;
        let admitted = flows.iter().filter(|flow| flood.admits(flow, &assembler.catalog)).count();
        let (held, left_out) = flood.take();
        let times = held.iter().map(|flow| flow.calls[0].inclusive.0 / 1000).collect();
        Some((admitted, times, left_out))
    };
    script.records.iter().filter_map(second).collect()
}

#[test]
fn a_thousand_flows_a_second_are_no_flood() {
    assert_eq!(sift(&requests(&[1000; 3])), vec![(1000, vec![], 0); 3]);
}

#[test]
fn of_a_flood_the_slowest_are_kept_and_the_rest_counted_until_it_has_ebbed() {
    let seconds = sift(&requests(&[3000, 3000, 12, 3, 3, 3, 500]));
    let slowest = Vec::from_iter(200..210);
    assert_eq!(seconds[..2], [(1000, slowest.clone(), 1990), (0, slowest, 2990)]);
    assert_eq!(seconds[2], (0, Vec::from_iter(12..22), 2));
    assert_eq!(seconds[5..], [(0, vec![10, 11, 12], 0), (500, vec![], 0)]);
}

#[test]
fn a_slow_flow_that_is_too_large_to_hold_is_printed_at_once() {
    let mut script = requests(&[2000]);
    script.enter(1_000_000, "job");
    (0..30_000).for_each(|at| _ = script.call(1_000_000 + at, 1_000_001 + at, "step"));
    script.exit(1_100_000).progress(2_000_000);
    assert_eq!(sift(&script)[1], (1, vec![], 0));
}

#[test]
fn flows_are_the_same_whether_or_not_their_memory_is_used_again() {
    let mut script = requests(&[100, 100]);
    for (job, calls) in (2..).zip([5000, 3000, 1500, 9000]) {
        let start = job * 1_000_000;
        // Two trees grow side by side, so that one takes over from the other as the roomy one.
        for thread in [2, 3] {
            script.on(SERVER, thread).enter(start, "job");
            (0..calls).for_each(|at| _ = script.call(start + at, start + at + 1, "step"));
        }
        script.exit(start + 10_000).progress(start + 200_000);
        script.on(SERVER, 2).call(start + 300_000, start + 300_001, "late").exit(start + 400_000);
        script.progress(start + 900_000);
    }
    let (mut assembler, mut flows) = (Assembler::default(), Vec::<Flow>::new());
    for record in &script.records {
        assembler.push(record.clone());
        for flow in assembler.take_flows() {
            flows.push(flow.clone());
            assembler.recycle(flow);
        }
    }
    assert_eq!(flows.len(), 208);
    assert!(format!("{flows:?}") == format!("{:?}", script.so_far().flows));
}

#[test]
fn a_status_that_is_heard_before_its_request_stays() {
    let mut script = Script::new();
    script.on(SERVER, 2).at(90, Action::Finished { token: Token(1), status: 503 });
    script.on(SERVER, 1).take(10, 1, "/late", 5000, None).exit(50);
    let Outcome { mut flows, catalog } = script.finish();
    let mut filter = Filter::new(Criteria { slower_than: Some(micros(70)), ..Default::default() });
    assert!(filter.thin(&mut flows[0], &catalog));
    let request = flows[0].calls[0].http().unwrap();
    assert_eq!((&*request.target, request.status), ("/late", Some(503)));
}
