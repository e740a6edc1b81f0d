//! What only a browser's events have: triggers, spans, cached and blocking requests, and objects.

use tracer_core::{
    model::{
        event::{Action, End, ObjectChange, ObjectSite, Span, Token, Trigger},
        objects::Objects,
        time::{Nanos, Time},
    },
    view::flow::is_worth_printing,
};

use crate::script::*;

fn trigger(name: &str, token: u64) -> Action {
    Action::Triggered(Box::new(Trigger { name: name.into(), token: Token(token) }))
}

fn span(script: &mut Script, name: &str, from: u64, to: u64) {
    let (function, duration) = (script.function(name), micros(to - from));
    script.at(to, Action::Span(Box::new(Span { function, ago: duration, duration })));
}

#[test]
fn the_listeners_of_one_event_share_a_flow_that_is_named_for_it() {
    let mut script = Script::new();
    script.at(0, trigger("click", 1)).call(0, 5, "first");
    script.at(6, trigger("click", 1)).call(6, 9, "second");
    script.at(20, trigger("click", 2)).call(20, 25, "third").call(30, 35, "untriggered");
    let outcome = script.finish();
    assert_eq!(Vec::from_iter(outcome.flows.iter().map(|flow| flow.calls.len())), [2, 1, 1]);
    let text = outcome.text();
    let titles: Vec<&str> = text.lines().filter(|line| line.starts_with("Flow")).collect();
    assert_eq!(
        titles,
        ["Flow 1   click   node 100", "Flow 2   click   node 100", "Flow 3   node 100"]
    );
}

#[test]
fn layout_takes_its_callers_time_and_measures_and_collections_take_none() {
    let mut script = Script::new();
    script.enter(1000, "draw").enter(1010, "get offsetWidth");
    span(&mut script, "reflow", 1020, 1050);
    span(&mut script, "measured", 0, 1051);
    span(&mut script, "collection", 500, 1052);
    script.exit(1060).exit(1100);
    let outcome = script.finish();
    let exclusive =
        ["draw", "get offsetWidth", "reflow", "measured"].map(|it| outcome.only(it).exclusive);
    assert_eq!(exclusive, [50, 20, 30, 0].map(micros));
    assert_eq!(
        [outcome.parent_of("reflow"), outcome.parent_of("measured")],
        ["get offsetWidth", "draw"]
    );
    assert!(outcome.text().contains("\n100.0 µs: "));
    let printed = outcome
        .flows
        .iter()
        .map(|flow| (flow.calls.len(), is_worth_printing(flow, &outcome.catalog)));
    assert_eq!(Vec::from_iter(printed), [(1, false), (4, true)]);
}

#[test]
fn a_blocking_request_is_nested_and_has_the_time_of_the_wait() {
    let mut script = Script::new();
    script.enter(0, "load").send(10, 1, "/a").at(10, Action::Blocks(Token(1)));
    script.at(90, Action::Completed { token: Token(1), end: End::Return }).exit(100);
    let outcome = script.finish();
    let request = outcome.only("GET /a");
    assert_eq!((request.is_async, request.exclusive), (false, micros(80)));
    assert_eq!(outcome.only("load").exclusive, micros(20));
}

#[test]
fn a_cached_reply_is_linked_to_nothing_and_is_no_failure_to_link() {
    let mut script = Script::new();
    script.send(10, 1, "/a").reuse(11, 1, 5000);
    script.on(SERVER, 1).take(20, 7, "/a", 5000, None).let_go(30, 7);
    script.on(CLIENT, 0).at(40, Action::Cached { token: Token(1), status: 200 });
    script.at(50, Action::Completed { token: Token(1), end: End::Return }).progress(100_000);
    let outcome = script.finish();
    assert_eq!((outcome.flows.len(), outcome.catalog.unlinked.len()), (2, 0));
    assert!(outcome.text().contains("GET /a  200  (cached)"));
}

#[test]
fn a_long_history_of_objects_is_coarsened_and_keeps_its_sums() {
    let mut objects = Objects::default();
    let site = ObjectSite { class: "Date".into(), file: None, line: None };
    for second in 0..10_000 {
        let change = ObjectChange { site: site.clone(), created: 3, alive: 1 };
        objects.add(Time(0) + Nanos::seconds(second), change);
    }
    let rows = objects.rows(Nanos::ZERO);
    assert_eq!(
        (rows[0].created, rows[0].alive, objects.resolution()),
        (30_000, 10_000, Nanos::seconds(32))
    );
    assert_eq!(
        Vec::from_iter(rows[0].intervals[..2].iter().map(|it| (it.created, it.alive))),
        [(96, 32), (96, 64)]
    );

    let mut read_back = Objects::default();
    read_back.add_row(objects.rows(Nanos::ZERO).remove(0), Nanos::ZERO);
    assert_eq!(serde_json::json!(read_back.rows(Nanos::ZERO)), serde_json::json!(rows));
}

#[test]
fn a_callback_that_comes_after_its_request_was_printed_is_still_beneath_it() {
    let mut script = Script::new();
    script.enter(0, "ask").at(1, Action::HandOff(Token(2))).send(2, 1, "/a").exit(3);
    script.at(9, Action::Completed { token: Token(1), end: End::Return }).progress(500_000);
    script.callback(600_000, "late", 2, Some(1)).exit(600_001);
    assert_eq!(script.finish().parent_of("late"), "GET /a");
}
