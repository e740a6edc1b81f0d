use proptest::prelude::*;
use tracer_core::model::{
    context::TraceParent,
    event::{Action, End, Record, Token},
    link::{Link, Unlinked},
    time::Time,
};

use crate::script::*;

const IDS: Option<TraceParent> = Some(TraceParent { trace: 7, span: 9 });

/// Each job's request has one URL. The servlet's name tells the truth.
fn serve(script: &mut Script, from: u64, job: u64, port: u16, ids: Option<TraceParent>) {
    script.on(SERVER, job as u32).take(from, job, "/same", port, ids);
    script.call(from, from + 1, &format!("serves {job}")).let_go(from + 1, job).on(CLIENT, 0);
}

fn ask(script: &mut Script, time: u64, job: u64) {
    script.enter(time, &format!("asks {job}")).send(time, job, "/same").exit(time);
}

/// The jobs that were linked. Panics if one was linked wrongly.
fn linked(outcome: &Outcome) -> Vec<(u64, Link)> {
    let mut links = Vec::new();
    for flow in &outcome.flows {
        let job = |index: usize| {
            flow.calls[index].name(&outcome.catalog).split(' ').nth(1).unwrap().parse::<u64>().ok()
        };
        for (index, call) in flow.calls.iter().enumerate() {
            let request = call.parent_index().map(|parent| &flow.calls[parent]);
            if let Some((request, link)) =
                request.and_then(|request| Some((request, request.http()?.link?)))
            {
                assert_eq!(job(index), job(request.parent_index().unwrap()), "a wrong link");
                links.push((job(index).unwrap(), link));
            }
        }
    }
    links.sort_by_key(|link| link.0);
    links
}

#[test]
fn queued_requests_on_one_socket_are_matched_in_order() {
    let mut script = Script::new();
    (1..=3).for_each(|job| ask(&mut script, job, job));
    for job in 1..=3 {
        script.connect(100 * job, job, 5000, None).answer(100 * job + 50, job);
        serve(&mut script, 100 * job + 10, job, 5000, None);
    }
    assert_eq!(linked(&script.finish()), [1, 2, 3].map(|job| (job, Link::Socket)));
}

#[test]
fn a_request_from_before_the_trace_costs_one_link_and_no_more() {
    let mut script = Script::new();
    (2..=3).for_each(|job| ask(&mut script, job, job));
    serve(&mut script, 10, 1, 5000, None);
    for job in 2..=3 {
        script.connect(100_000 * job, job, 5000, None).answer(100_000 * job + 50, job);
        serve(&mut script, 100_000 * job + 10, job, 5000, None);
        script.progress(100_000 * job + 60);
    }
    let outcome = script.finish();
    assert_eq!(linked(&outcome), [(3, Link::Socket)]);
    assert_eq!(outcome.catalog.unlinked[&Unlinked::Ambiguous], 1);
    assert_eq!(outcome.parent_of("serves 2"), "GET /same");
}

#[test]
fn a_request_that_touches_a_loss_is_not_linked() {
    let mut script = Script::new();
    ask(&mut script, 10, 1);
    script.connect(11, 1, 5000, None).answer(50, 1);
    serve(&mut script, 20, 1, 5000, None);
    script.records.push(Record::Loss {
        process: SERVER,
        count: 2,
        from: Time(30_000),
        to: Time(31_000),
    });
    let outcome = script.finish();
    assert_eq!((linked(&outcome), outcome.catalog.unlinked[&Unlinked::EventsLost]), (vec![], 1));
}

#[test]
fn loopback_sockets_of_another_network_namespace_are_other_sockets() {
    let mut script = user_check();
    let Record::Process(server) = &mut script.records[2] else { unreachable!() };
    server.network = 2;
    assert_eq!(script.finish().flows.len(), 2);
}

#[test]
fn a_retry_does_not_take_the_late_record_of_the_attempt_that_it_repeats() {
    let mut script = Script::new();
    ask(&mut script, 10, 1);
    script
        .connect(11, 1, 5000, IDS)
        .at(20, Action::Completed { token: Token(1), end: End::Throw })
        .progress(20_000);
    ask(&mut script, 30_000, 2);
    script.connect(30_001, 2, 5001, IDS).answer(30_100, 2);
    // Through a proxy, which answered the retry by itself.
    serve(&mut script, 30_050, 1, 6000, IDS);
    assert_eq!(linked(&script.finish()), []);
}

#[test]
fn identical_requests_on_a_multiplexed_connection_need_traceparent() {
    for with_ids in [false, true] {
        let mut script = Script::new();
        let ids = |job| with_ids.then_some(TraceParent { trace: 1, span: job });
        for job in 1..=2 {
            ask(&mut script, job, job);
            script.connect(job, job, 5000, ids(job));
            serve(&mut script, 30 - 10 * job, job, 5000, ids(job));
        }
        script.answer(50, 1).answer(51, 2);
        for record in &mut script.records {
            if let Record::Run(run) = record
                && let Action::Served(served) = &mut run.events[0].action
            {
                served.multiplexed = true;
            }
        }
        let expected = [1, 2].map(|job| (job, Link::Traceparent));
        assert_eq!(linked(&script.finish()), expected[..if with_ids { 2 } else { 0 }]);
    }
}

#[test]
fn ids_that_a_gateway_gave_to_two_servers_do_not_link_the_one_to_the_other() {
    let minted = Some(TraceParent { trace: 7 << 64, span: 7 });
    let mut script = Script::new();
    script.take(5, 9, "/first", 6001, minted);
    ask(&mut script, 10, 1);
    // It passes the ids on to an untraced server, while the gateway asks the other traced one.
    script.connect(11, 1, 5000, minted).answer(50, 1).let_go(60, 9);
    script
        .on(SERVER, 2)
        .take(20, 2, "/second", 6002, minted)
        .call(20, 21, "serves 2")
        .let_go(21, 2);
    assert_eq!(linked(&script.finish()), []);
}

#[test]
fn a_gateway_that_passes_ids_on_links_both_hops() {
    let minted = Some(TraceParent { trace: 7 << 64, span: 7 });
    let mut script = Script::new();
    // The server process is both the first client and the last server. No two sockets are alike.
    script.on(SERVER, 1).send(1, 1, "/api/same").connect(1, 1, 4000, minted).answer(100, 1);
    script.on(CLIENT, 0).take(5, 9, "/api/same", 4001, minted);
    script.send(10, 2, "/same").connect(11, 2, 5000, minted).answer(50, 2).let_go(60, 9);
    script.on(SERVER, 2).take(20, 3, "/same", 5001, minted).let_go(21, 3);
    script.progress(70).progress(20_000);
    assert!(script.finish().catalog.unlinked.is_empty());
}

#[test]
fn a_followed_server_that_did_not_see_a_request_is_not_called_a_proxy() {
    let mut script = Script::new();
    for job in 1..=2 {
        ask(&mut script, 100 * job, job);
        script.connect(100 * job, job, 5000 + job as u16, None).answer(100 * job + 50, job);
    }
    serve(&mut script, 110, 1, 5001, None);
    let catalog = script.finish().catalog;
    let explained = tracer_core::analyse::unlinked::explain(&catalog);
    assert!(explained[0].reason.contains("without reaching traced code"), "{explained:?}");
}

#[derive(Clone, Debug)]
struct Job {
    lane: usize,
    queued_for: u64,
    read_after: u64,
    /// The client gives up this long after sending, and the next job reuses the port.
    aborts_after: Option<u64>,
    is_traced: bool,
}

fn any_job(is_plain: bool) -> impl Strategy<Value = Job> {
    let rarely = if is_plain { 1e-9 } else { 0.25 };
    let times = (0..3usize, 0..30_000u64, 1..20_000u64);
    (times, prop::option::weighted(rarely, 1..20_000u64), prop::bool::weighted(rarely)).prop_map(
        |((lane, queued_for, read_after), aborts_after, is_untraced)| Job {
            lane,
            queued_for,
            read_after,
            aborts_after,
            is_traced: !is_untraced || aborts_after.is_some(),
        },
    )
}

/// Plays jobs on three ports, with the server's records and the progress in between.
fn simulate(jobs: &[Job]) -> Outcome {
    type Step = Box<dyn Fn(&mut Script, u64)>;
    let mut steps: Vec<(u64, Step)> = Vec::new();
    let mut free_at = [30_000; 3];
    let mut is_open = [false; 3];
    for (job, plan) in (1..).zip(jobs) {
        let (sent, port) = (free_at[plan.lane] + 1, 5000 + plan.lane as u16);
        let end = sent + plan.aborts_after.unwrap_or(plan.read_after + 5);
        free_at[plan.lane] = end;
        let is_reused = std::mem::replace(&mut is_open[plan.lane], plan.aborts_after.is_none());
        steps.push((
            sent + plan.read_after,
            Box::new(move |script, time| serve(script, time, job, port, None)),
        ));
        if plan.is_traced {
            let failure =
                plan.aborts_after.map(|_| Action::Completed { token: Token(job), end: End::Throw });
            steps.push((
                sent - plan.queued_for,
                Box::new(move |script, time| ask(script, time, job)),
            ));
            steps.push((
                sent,
                Box::new(move |script, time| {
                    _ = match is_reused {
                        true => script.reuse(time, job, port),
                        false => script.connect(time, job, port, None),
                    }
                }),
            ));
            steps.push((
                end,
                Box::new(move |script, time| {
                    _ = match &failure {
                        Some(failure) => script.at(time, failure.clone()),
                        None => script.answer(time, job),
                    }
                }),
            ));
        }
    }
    for time in (0..free_at.into_iter().max().unwrap()).step_by(11_000) {
        steps.push((time, Box::new(|script, time| _ = script.progress(time))));
    }
    steps.sort_by_key(|step| step.0);
    let mut script = Script::new();
    steps.iter().for_each(|(time, step)| step(&mut script, *time));
    script.finish()
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn plain_requests_are_all_linked(jobs in prop::collection::vec(any_job(true), 1..30)) {
        prop_assert_eq!(linked(&simulate(&jobs)).len(), jobs.len());
    }

    #[test]
    fn aborts_reused_ports_and_untraced_requests_cause_no_wrong_link(jobs in prop::collection::vec(any_job(false), 1..30)) {
        let outcome = simulate(&jobs);
        linked(&outcome);
        prop_assert!((1..=jobs.len()).all(|job| outcome.named(&format!("serves {job}")).len() == 1), "a servlet call went missing");
    }
}

#[test]
fn a_slow_request_that_was_picked_keeps_what_its_caller_did_before() {
    let mut script = Script::new();
    script.records.push(Record::OneIn { process: SERVER, requests: 2 });
    script.enter(10, "load").call(20, 30, "prepare").send(40, 1, "/passed").send(50, 2, "/picked");
    script.connect(60, 1, 5001, None).connect(70, 2, 5002, None).exit(80).answer(900, 1);
    script.on(SERVER, 7).take(100, 1, "/picked", 5002, None);
    (1..30).for_each(|tenth| _ = script.progress(100_000 * tenth));
    script.let_go(3_000_000, 1).on(CLIENT, 0).answer(3_000_100, 2).progress(4_000_000);
    let Outcome { flows, catalog } = script.finish();
    let mut filter = tracer_core::analyse::filter::Filter::new(Default::default());
    let flows = flows.into_iter().filter_map(|flow| filter.apply(flow, &catalog)).collect();
    let kept = Outcome { flows, catalog };
    assert_eq!(["prepare", "GET /picked", "GET /passed"].map(|it| kept.named(it).len()), [1, 1, 0]);
}

#[test]
fn streams_tell_identical_requests_apart_though_their_numbers_overtake_the_servers_thread() {
    let mut script = Script::new();
    let stream = |job| Action::Stream { token: Token(job), number: job as u32 };
    for job in [1, 3] {
        ask(script.on(CLIENT, 0), 10 * job, job);
        script.reuse(10 * job, job, 5000).on(SERVER, 0).at(100 + job, stream(job));
    }
    [3, 1].into_iter().for_each(|job| serve(&mut script, 100 - 10 * job, job, 5000, None));
    for record in &mut script.records {
        if let Record::Run(run) = record
            && let Action::Served(served) = &mut run.events[0].action
        {
            served.multiplexed = true;
        }
    }
    [1, 3].into_iter().for_each(|job| _ = script.at(200, stream(job)).answer(200, job));
    assert_eq!(linked(&script.progress(100_000).finish()), [(1, Link::Socket), (3, Link::Socket)]);
}
