//! Operations that are not HTTP, from events to views and exports.

use insta::assert_snapshot;
use serde_json::Value;
use tracer_core::{
    export::{html, json, otlp},
    model::{
        Protocol,
        context::TraceParent,
        event::{Action, End, Sent, Served, Token},
        url::MaskedTarget,
    },
    view::{
        self,
        functions::{Listing, Order},
    },
};

use crate::{
    recorded::{block, spans},
    script::*,
};

const PRODUCER: TraceParent = TraceParent { trace: 0xabc, span: 0xdef };

/// A consumer takes a message, asks a cache twice, fails in a query, and sends a message.
fn order() -> Outcome {
    let mut script = Script::new();
    let served = Served {
        token: Token(1),
        method: "process".into(),
        target: MaskedTarget::new(Protocol::Message, "", "orders"),
        socket: None,
        traceparent: Some(PRODUCER),
        multiplexed: false,
        protocol: Protocol::Message,
    };
    script.on(SERVER, 1).at(0, Action::Served(served.into())).at(0, Action::Bind(Token(1)));
    script.enter(100, "Orders.take");
    let query = "select * from stock where id = 7";
    for (step, protocol, method, target, origin, end) in [
        (1, Protocol::Cache, "GET", "user:7", "redis://cache:6379", End::Return),
        (2, Protocol::Cache, "GET", "user:8", "redis://cache:6379", End::Return),
        (3, Protocol::Sql, "", query, "postgresql://db", End::Throw),
        (4, Protocol::Message, "send", "refunds", "kafka://broker:9092", End::Return),
    ] {
        let (token, time, target) =
            (Token(1 + step), 1000 * step, MaskedTarget::new(protocol, "", target));
        let (method, origin) = (method.into(), origin.into());
        let sent = Sent { token, cause: None, method, target, origin, protocol };
        script.at(time, Action::Sent(sent.into())).syscall(time, time + 900, "futex", &[]);
        script.at(time + 900, Action::Completed { token, end });
    }
    script.exit(5000).at(5100, Action::Finished { token: Token(1), status: 0 }).exit(5100).finish()
}

/// The flow, the report, and a line for each span.
fn shown(mut outcome: Outcome) -> String {
    let mut export = Vec::new();
    outcome.export(otlp::Writer::new(&mut export));
    let describe = |span: &Value| {
        let attributes = span["attributes"].as_array().unwrap().iter().filter_map(|it| {
            let key = it["key"]
                .as_str()
                .filter(|key| !key.starts_with("ajaxtrace") && *key != "thread.id")?;
            Some(format!("\n    {key} = {}", it["value"].as_object()?.values().next()?))
        });
        format!("{} of kind {}{}\n", span["name"], span["kind"], attributes.collect::<String>())
    };
    let spans = spans(&export);
    assert!(spans.iter().all(|span| span["traceId"] == format!("{:032x}", PRODUCER.trace)));
    assert_eq!(spans[0]["parentSpanId"], format!("{:016x}", PRODUCER.span));
    let spans: String = spans.iter().filter(|span| span["kind"] != 1).map(describe).collect();
    let (totals, catalog) = (outcome.totals(), &outcome.catalog);
    let report =
        drawn(|screen| view::report::table(screen, &Listing::new(&totals, catalog, Order::Name)));
    format!("{}{report}\n{spans}", outcome.text())
}

#[test]
fn a_message_with_a_cache_and_a_query() {
    assert_snapshot!(shown(order()));
}

#[test]
fn operations_come_back_from_json_as_they_were() {
    let file = tempfile::NamedTempFile::new().unwrap();
    order().export(json::Writer::new(&file));
    assert_eq!(shown(Outcome::read(file.path())), shown(order()));
}

#[test]
fn the_html_report_lists_a_message_as_a_flow_and_not_as_a_request() {
    let mut page = Vec::new();
    order().export(html::Writer::new(&mut page, Default::default()));
    assert_eq!(block(&page, "requests"), serde_json::json!([]));
    assert_eq!(block(&page, "flows")[0]["name"], "process orders");
    let calls = block(&page, "calls");
    let share_of = |name: &str| {
        let mut traits = calls["traits"].as_array().unwrap().iter();
        traits.find(|it| it["label"][0]["text"] == name).unwrap()["share"].clone()
    };
    assert_eq!(
        ["process orders", "GET", "send refunds"].map(share_of),
        ["server", "database", "network"]
    );
}

#[test]
fn an_operation_whose_token_a_call_takes_too_still_ends() {
    let (token, protocol) = (Token(1), Protocol::Cache);
    let (method, origin) = ("GET".into(), "redis://cache:6379".into());
    let target = MaskedTarget::new(protocol, "", "user:7");
    let sent = Sent { token, cause: None, method, target, origin, protocol };
    let mut script = Script::new();
    script.on(SERVER, 1).enter(0, "Orders.take").at(100, Action::Sent(sent.into()));
    script.at(200, Action::HandOff(token)).at(300, Action::Completed { token, end: End::Return });
    assert_eq!(script.exit(400).finish().only("GET").inclusive, micros(200));
}

#[test]
fn a_message_goes_beneath_the_sending_that_has_its_ids_and_its_place_in_any_order() {
    let mut script = Script::new();
    let target = || MaskedTarget::new(Protocol::Message, "", "orders");
    let place = |token, number| Action::Stream { token: Token(token), number };
    // Two groups take the second, and the third was sent before the trace.
    for (token, number) in [(1, 11), (2, 12), (3, 12), (4, 13)] {
        let served = Served {
            token: Token(token),
            method: "process".into(),
            target: target(),
            socket: None,
            traceparent: Some(PRODUCER),
            multiplexed: false,
            protocol: Protocol::Message,
        };
        let time = 1000 * token;
        script.on(SERVER, 1).at(time, Action::Served(served.into()));
        script.at(time, Action::Bind(Token(token))).at(time, place(token, number));
        script.call(time, time + 10, &format!("takes {number}")).let_go(time + 10, token);
    }
    for token in [1, 2] {
        let (method, origin, protocol) = ("send".into(), "kafka:".into(), Protocol::Message);
        let sent =
            Sent { token: Token(token), cause: None, method, target: target(), origin, protocol };
        script
            .on(CLIENT, 0)
            .enter(token, &format!("gives 1{token}"))
            .at(token, Action::Sent(sent.into()));
        script.connect(token, token, 0, Some(PRODUCER)).exit(token);
    }
    // The broker's answers come after the consumers have begun.
    script.progress(50_000);
    for token in [1, 2] {
        script.at(60_000, place(token, 10 + token as u32));
        script.at(60_000, Action::Completed { token: Token(token), end: End::Return });
    }
    let outcome = script.progress(100_000).finish();
    let ends = |flow: &tracer_core::model::flow::Flow| -> Vec<String> {
        let names = flow.calls.iter().map(|call| call.name(&outcome.catalog).into_owned());
        names.filter(|name| !name.ends_with("orders")).collect()
    };
    let mut flows: Vec<_> = outcome.flows.iter().map(ends).collect();
    flows.sort();
    let expected =
        [&["gives 11", "takes 11"][..], &["gives 12", "takes 12", "takes 12"], &["takes 13"]];
    assert_eq!(flows, expected);
}
