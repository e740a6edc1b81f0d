use insta::assert_snapshot;
use tracer_core::{
    analyse::filter::{Criteria, Filter},
    export::{Exporter, json},
    model::{
        event::{Action, Record, Token},
        flow::Stage,
        function::{Function, Kind},
    },
    view::{
        self,
        functions::{Listing, Order},
    },
};
use wildmatch::WildMatch;

use crate::script::*;

fn filtered(script: &Script, criteria: Criteria) -> Outcome {
    let Outcome { flows, catalog } = script.finish();
    let mut filter = Filter::new(criteria);
    Outcome {
        flows: flows.into_iter().filter_map(|flow| filter.apply(flow, &catalog)).collect(),
        catalog,
    }
}

#[test]
fn a_flow() {
    assert_snapshot!(user_check().so_far().text());
}

#[test]
fn a_flow_in_arrows() {
    let Outcome { flows, catalog } = user_check().finish();
    assert_snapshot!(drawn(|screen| view::arrows::draw(screen, &flows[0], &catalog)));
}

#[test]
fn the_tables() {
    let outcome = user_check().finish();
    assert_snapshot!(drawn(|screen| {
        let mut requests = view::requests::Table::begin(screen, false)?;
        requests.add(screen, &outcome.flows[0], &outcome.catalog)?;
        view::report::draw(
            screen,
            &Listing::new(&outcome.totals(), &outcome.catalog, Order::Exclusive),
            false,
        )
    }));
}

#[test]
fn siblings_fold_chains_join_and_serial_requests_do_not_indent_ever_deeper() {
    let mut script = Script::new();
    script.enter(0, "click");
    for round in 0..3 {
        script.call(100 * round, 100 * round + 40, "draw").call(
            100 * round + 40,
            100 * round + 80,
            "measure",
        );
    }
    (0..9).for_each(|depth| _ = script.enter(300, &format!("layer{depth}")));
    (0..9).for_each(|_| _ = script.exit(700));
    script.send(700, 50, "/logo.png").send(700, 51, "/site.css").send(700, 1, "/page/1").exit(701);
    script.answer(710, 50).answer(710, 51);
    for page in 1..4 {
        let time = 1000 * page;
        script.answer(time, page).callback(time, "next", page, None).send(
            time,
            page + 1,
            &format!("/page/{}", page + 1),
        );
        script.exit(time + 50);
    }
    assert_snapshot!(script.answer(4000, 4).finish().text());
}

#[test]
fn a_bushy_flow_fits_a_screen() {
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "root");
    for branch in 0..40 {
        script.enter(1000 * branch, &format!("branch{branch}"));
        for leaf in 0..2 {
            script.call(
                1000 * branch + 490 * leaf,
                1000 * branch + 490 * (leaf + 1),
                &format!("leaf{leaf}"),
            );
        }
        script.exit(1000 * branch + 1000);
    }
    let text = script.exit(40_000).finish().text();
    assert!(text.lines().count() < 50 && text.contains("more: "), "{text}");
}

#[test]
fn each_filter_keeps_what_it_says() {
    let globs = |glob| vec![WildMatch::new(glob)];
    let none = Criteria::default;
    let all = "validateUserId urlFor GET showResult doGet contains read futex normalize";
    for (criteria, expected) in [
        (
            Criteria { focus: globs("UserStore.contains"), ..none() },
            "contains read futex normalize",
        ),
        (Criteria { prune: globs("GET /*"), ..none() }, "validateUserId urlFor"),
        (
            Criteria { hide: globs("com.acme.*"), ..none() },
            "validateUserId urlFor GET showResult read futex",
        ),
        (Criteria { depth: Some(2), ..none() }, "validateUserId urlFor GET"),
        (
            Criteria { shortest: Some(micros(5000)), ..none() },
            "validateUserId GET doGet contains read",
        ),
        (Criteria { urls: globs("http://shop/*"), ..none() }, &all.replace(" urlFor", "")),
        (Criteria { urls: globs("/validate"), slower_than: Some(micros(9000)), ..none() }, ""),
        (none(), all),
    ] {
        let outcome = filtered(&user_check(), criteria);
        let names = outcome
            .flows
            .iter()
            .flat_map(|flow| &flow.calls)
            .map(|call| call.name(&outcome.catalog));
        let names: Vec<_> = names
            .map(|name| name.rsplit('.').next().unwrap().split(' ').next().unwrap().to_owned())
            .collect();
        assert_eq!(names.join(" "), expected);
    }
}

#[test]
fn a_caller_that_is_kept_in_one_part_is_kept_in_the_part_that_ends_it() {
    let mut script = Script::new();
    script
        .enter(0, "main")
        .send(1, 1, "/wanted")
        .at(2, Action::Suspend(Token(2)))
        .answer(10, 1)
        .progress(2_000_000);
    script.resume(3_000_000, "main", 2).call(3_000_001, 3_000_002, "unwanted").exit(3_000_003);
    let outcome = filtered(
        &script,
        Criteria { urls: vec![WildMatch::new("/wanted")], ..Criteria::default() },
    );
    let roles: Vec<Vec<Stage>> = outcome
        .flows
        .iter()
        .map(|flow| flow.calls.iter().map(|call| call.stage).collect())
        .collect();
    assert_eq!(roles, [vec![Stage::Pending, Stage::Final], vec![Stage::Final]]);
}

#[test]
fn compensating_takes_each_probe_out_once() {
    let mut script = Script::new();
    script.enter(0, "outer").call(10, 20, "inner").call(30, 40, "inner").exit(100);
    let outcome = filtered(&script, Criteria { compensate: true, ..Criteria::default() });
    assert_eq!(
        [outcome.only("outer").inclusive, outcome.only("outer").exclusive],
        [95, 77].map(micros)
    );
    assert_eq!(outcome.named("inner")[0].0.inclusive, micros(9));
}

#[test]
fn muted_calls_tell_their_throws_and_make_their_callers_own_time_an_estimate() {
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "root").call(0, 1000, "timed").enter(1000, "caller");
    script.counted("parse", 0, 500, 500).at(0, Action::Threw(3));
    script.counted("fail", 0, 200, 400).at(0, Action::Threw(200)).exit(3000).exit(4000);
    let mut outcome = script.finish();
    let text = outcome.text();
    assert!(text.contains("parse ×500  [3 threw]") && text.contains("×200  [200 threw]"), "{text}");
    let marks = |name| text.lines().find(|line| line.ends_with(name)).unwrap().matches('~').count();
    assert_eq!(["root", "timed", "caller"].map(marks), [0, 0, 1], "{text}");

    let json = drawn(|screen| {
        let mut writer = json::Writer::new(&mut screen.out);
        writer.add(&outcome.flows[0], &outcome.catalog)?;
        writer.finish(&mut outcome.catalog)
    });
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let fields = |table: &str, field: &str| -> String {
        json[table].as_array().unwrap().iter().map(|row| format!("{} ", row[field])).collect()
    };
    assert_eq!(fields("calls", "threw"), "null null null 3 200 ");
    assert_eq!(fields("calls", "end"), r#""return" "return" "return" "return" "throw" "#);
    for table in ["calls", "functions"] {
        assert_eq!(fields(table, "exclusive_estimated"), "null null true true true ");
    }
}

#[test]
fn what_a_query_waits_for_is_the_databases_time() {
    let mut script = Script::new();
    let id = script.on(SERVER, 1).function("select 1");
    let function = Function::named(Kind::Sql, "select 1");
    script.records.push(Record::Function { process: SERVER, id, function });
    script.take(0, 1, "/", 1, None).enter(0, "load").enter(1000, "select 1");
    script.enter(1100, "Driver.receive").syscall(2000, 120_000, "futex", &[]).exit(120_500);
    script.exit(121_000).syscall(121_000, 123_000, "futex", &[]).exit(123_000).let_go(123_000, 1);
    let text = script.finish().text();
    assert!(text.contains("server 1.00 ms, database 120.00 ms, syscalls 2.00 ms"), "{text}");
}

#[test]
fn a_syscall_that_waits_for_a_request_is_not_counted_beside_it() {
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "job").send(1000, 1, "/a").send(1000, 2, "/b");
    script.syscall(1000, 123_000, "futex", &[]).exit(123_000);
    script.on(SERVER, 2).answer(121_000, 1).answer(1000, 2);
    let text = script.finish().text();
    assert!(text.contains("requests 120.00 ms, server 1.00 ms, syscalls 2.00 ms\n"), "{text}");
}

#[test]
fn the_getters_that_a_serialiser_calls_share_a_line() {
    let mut script = Script::new();
    script.on(SERVER, 7).take(0, 1, "/owner", 5000, None).enter(10, "a.Owners.get");
    script.call(11, 12, "a.Owners.find").exit(20);
    (0..8).for_each(|at| _ = script.call(100 + at, 101 + at, &format!("a.Owner.get{at}")));
    let text = script.let_go(9000, 1).finish().text();
    assert!(text.contains("Owners.get\n") && text.contains("(8 more: Owner.get"), "{text}");
}
