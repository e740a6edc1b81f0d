use serde_json::{Value, json};
use tracer_core::{
    analyse::routes::Routes,
    model::{
        event::{Action, Record, Span},
        function::{Function, Kind},
    },
    view::{View, check::Check, why::Why},
};

use crate::script::*;

const LINES: &str = "select * from `lines` where a|b=?";

/// A request for each count, which runs a statement so often, for so many microseconds each time.
fn invoices(counts: &[u64], micros: u64) -> Outcome {
    let mut script = Script::new();
    for name in [LINES, "COMMIT"] {
        let (id, function) =
            (script.on(SERVER, 1).function(name), Function::named(Kind::Sql, name));
        script.records.push(Record::Function { process: SERVER, id, function });
    }
    let mut now = 0;
    for (&count, token) in counts.iter().zip(1..) {
        script.take(now, token, &format!("/invoices/{token}"), 1, None).enter(now, "a.Billing.sum");
        for _ in 0..count {
            script.call(now, now + micros, LINES).call(now + micros, now + micros, "COMMIT");
            now += micros;
            script.progress(now);
        }
        now += 100;
        script.exit(now).let_go(now, token);
    }
    script.finish()
}

fn rows(mut view: impl View, outcome: &Outcome, name: &str) -> Vec<Value> {
    outcome.flows.iter().for_each(|flow| view.add(flow, &outcome.catalog));
    let mut out = Vec::new();
    view.write_json(&mut out, &outcome.catalog).unwrap();
    serde_json::from_slice::<Value>(&out).unwrap()[name].as_array().unwrap().clone()
}

fn findings(outcome: &Outcome) -> Value {
    let rows = rows(Why::new(Some("t.ajt".into())), outcome, "findings").into_iter();
    rows.map(|it| json!([it["kind"], it["route"], it["where"]["name"], it["flows"], it["count"]]))
        .collect()
}

fn with_check<T>(old: &Outcome, new: &Outcome, read: impl FnOnce(Check) -> T) -> T {
    let [before, after] = [old, new].map(|outcome| {
        let mut routes = Routes::default();
        outcome.flows.iter().for_each(|flow| routes.add(flow, &outcome.catalog));
        routes
    });
    read(Check::new((&before, &old.catalog), (&after, &new.catalog)))
}

#[test]
fn a_route_sums_up_its_ids_even_where_a_request_comes_in_parts() {
    for micros in [100, 5_000_000] {
        let outcome = invoices(&[1, 2, 6], micros);
        assert_eq!(outcome.flows.iter().any(|flow| flow.is_part), micros > 100);
        let [row] = &rows(Routes::default(), &outcome, "routes")[..] else { panic!() };
        let found =
            json!([row["route"], row["count"], row["queries"], row["p50_ns"], row["errors"]]);
        assert_eq!(found, json!(["GET /invoices/{id}", 3, 3.0, (2 * micros + 100) * 1000, 0]));
    }
}

#[test]
fn a_repeated_or_slow_query_is_one_finding_and_a_healthy_route_has_none() {
    let found =
        |kind, flows, count| json!([[kind, "GET /invoices/{id}", "a.Billing.sum", flows, count]]);
    assert_eq!(findings(&invoices(&[60, 2, 60], 100)), found("repeated-query", 2, 120));
    assert_eq!(findings(&invoices(&[1, 1], 80_000)), found("slow-query", 2, 2));
    assert_eq!(findings(&invoices(&[1, 0, 0], 80_000)), json!([]));
    assert_eq!(findings(&invoices(&[3, 3], 100)), json!([]));
}

#[test]
fn a_function_is_hot_only_if_it_stays_slow_after_the_first_request() {
    let computing = |millis: &[u64]| {
        let (mut script, mut now) = (Script::new(), 0);
        for (length, token) in millis.iter().map(|it| it * 1000).zip(1..) {
            script.on(SERVER, 1).take(now, token, "/tax", 1, None).call(
                now,
                now + length,
                "a.Tax.of",
            );
            now += length;
            script.let_go(now, token).progress(now);
        }
        findings(&script.finish())
    };
    let found = |kind, flows| json!([[kind, "GET /tax", "a.Tax.of", flows, flows]]);
    assert_eq!(computing(&[400, 1, 1, 1]), json!([]));
    assert_eq!(computing(&[400]), json!([]));
    assert_eq!(computing(&[40, 40, 40]), found("hot-function", 3));
    assert_eq!(computing(&[1, 1, 40, 1, 1, 40, 1, 1, 40]), found("tail", 3));
}

#[test]
fn a_tail_must_come_back_and_be_slow_once_warm() {
    // The requests of a burst begin at once. The first `slow` of its ten take `millis`.
    let bursts = |bursts: &[(u32, u64)]| {
        let (mut script, mut token) = (Script::new(), 0);
        for (&(slow, millis), now) in bursts.iter().zip((0..).step_by(1_000_000)) {
            for thread in 1..=10 {
                let (length, name) = match thread <= slow {
                    true => (millis * 1000, "a.Tax.of"),
                    false => (10_000, "a.Tax.cached"),
                };
                token += 1;
                script.on(SERVER, thread).take(now, token, "/tax", 1, None);
                script.call(now, now + length, name).let_go(now + length, token);
            }
            script.progress(now + 900_000);
        }
        findings(&script.finish())
    };
    assert_eq!(bursts(&[(3, 200), (0, 0), (4, 80)]), json!([]));
    assert_eq!(bursts(&[(3, 400), (1, 25), (1, 25), (1, 25)]), json!([]));
    let tail = json!([["tail", "GET /tax", "a.Tax.of", 3, 3]]);
    assert_eq!(bursts(&[(0, 0), (1, 80), (1, 80), (1, 80)]), tail);
}

#[test]
fn a_collection_is_a_wait_in_each_request_that_it_stopped_and_in_no_other() {
    let mut script = Script::new();
    let (id, function) =
        (script.on(SERVER, 0).function("pause"), Function::named(Kind::Gc, "pause"));
    script.records.push(Record::Function { process: SERVER, id, function });
    let pause = Span { function: id, ago: micros(30_000), duration: micros(30_000) };
    script.at(50_000, Action::Span(pause.into()));
    for (thread, from, to) in [(1, 0, 10_000), (2, 10_000, 60_000), (3, 15_000, 70_000)] {
        let (token, name) = (thread.into(), format!("a.Shop.on{thread}"));
        script
            .on(SERVER, thread)
            .take(from, token, "/", 1, None)
            .call(from, to, &name)
            .let_go(to, token);
    }
    let outcome = script.finish();
    let waits =
        outcome.named("gc").into_iter().map(|(wait, parent)| (wait.inclusive, parent.unwrap()));
    assert_eq!(
        Vec::from_iter(waits),
        ["a.Shop.on2", "a.Shop.on3"].map(|it| (micros(30_000), it.into()))
    );
    assert_eq!(outcome.only("a.Shop.on2").exclusive, micros(20_000));
}

#[test]
fn a_pages_requests_are_repeated_or_serial_or_neither() {
    let asked = |paths: &[&str], gap: u64| {
        let mut script = Script::new();
        script.enter(0, "load");
        let mut steps = Vec::new();
        for (path, at) in paths.iter().zip(0..) {
            steps.extend([(at * gap, at + 1, Some(path)), (at * gap + 40_000, at + 1, None)]);
        }
        steps.sort_by_key(|step| step.0);
        for (time, token, path) in steps {
            match path {
                Some(path) => script.send(time, token, path),
                None => script.answer(time, token),
            };
        }
        let mut found = findings(&script.exit(1_000_000).finish());
        assert_eq!(found.as_array_mut().unwrap().remove(0)[0], "long-task");
        found
    };
    let found = |kind, count| json!([[kind, null, "load", 1, count]]);
    assert_eq!(
        asked(&["/a/1", "/a/2", "/a/3", "/a/4", "/a/5"], 41_000),
        found("repeated-request", 5)
    );
    assert_eq!(asked(&["/a", "/b", "/c"], 41_000), found("serial-requests", 3));
    assert_eq!(asked(&["/a", "/b", "/c"], 10), json!([]));
}

#[test]
fn check_fails_for_more_queries_and_not_for_more_requests_or_a_slower_machine() {
    let worse = |old: &[u64], new: &[u64]| {
        with_check(&invoices(old, 100), &invoices(new, 900), |check| json!(check.worse))
    };
    let grown = |old, new| json!([{ "route": "GET /invoices/{id}", "what": "queries", "old": old, "new": new, "subject": LINES }]);
    assert_eq!(worse(&[1, 1], &[61, 61]), grown(1, 61));
    assert_eq!(worse(&[1, 1, 1], &[1, 1, 61]), grown(1, 61));
    assert_eq!(worse(&[1, 1], &[1, 1, 1, 1]), json!([]));
    assert_eq!(worse(&[5, 1, 1], &[5, 5, 1]), json!([]));
    assert_eq!(worse(&[61], &[1]), json!([]));
}

#[test]
fn a_route_stays_text_in_a_terminal() {
    let mut script = Script::new();
    script.enter(0, "load\x1b[31m");
    (1..=5).for_each(|at| _ = script.send(at, at, "/\x1b[31m").answer(at, at));
    let outcome = script.exit(9).finish();
    fn text(mut view: impl View, outcome: &Outcome) -> String {
        outcome.flows.iter().for_each(|flow| view.add(flow, &outcome.catalog));
        drawn(|screen| view.draw(screen, &outcome.catalog))
    }
    for text in [text(Routes::default(), &outcome), text(Why::new(Some("t".into())), &outcome)] {
        assert!(text.contains("[31m") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_statement_stays_text_in_markdown() {
    let write = |check: Check| drawn(|screen| check.write_markdown(screen));
    let text = with_check(&invoices(&[1], 1), &invoices(&[2], 1), write);
    assert!(
        text.ends_with("| queries | 1 | 2 | `select * from 'lines' where a\\|b=?` |\n"),
        "{text}"
    );
}

#[test]
fn saved_recordings_give_their_causes_or_say_that_they_have_none() {
    let read = |name| Outcome::read(&std::path::Path::new("tests/formats").join(name));
    let (old, new) = (read("version-1.ajt"), read("version-2-causes.ajt"));
    assert!(drawn(|screen| Why::default().draw(screen, &old.catalog)).contains("first release"));
    let text = new.text();
    for part in [
        r#"redeem ("spring")"#,
        "RangeError at shop.cjs:3: no coupon",
        "queue event loop",
        "held by Rates.refresh on",
    ] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    assert!(
        findings(&new).to_string().contains(r#"["exception","GET /coupons/:code","redeem",1,1]"#)
    );
}
