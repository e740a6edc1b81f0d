//! Services, ids, sizes and times in OTLP, as a collector gets them, and the standard variables.

use std::{collections::HashMap, io::Write, net::TcpStream};

use serde_json::{Value, json};
use testbed::{
    program::Program,
    server::{Container, Server},
    services::Keys,
    tracer::{Tracer, ajaxtrace, jvm},
};

use crate::{otlp::*, saved::*, *};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// No two have one id, none is its own ancestor, and no parent is missing but a foreign caller.
fn assert_are_trees(spans: &[Span]) {
    let by_id: HashMap<&str, &Span> = spans.iter().map(|span| (&*span.id, span)).collect();
    assert_eq!(by_id.len(), spans.len());
    for span in spans {
        let lineage = std::iter::successors(Some(span), |span| by_id.get(&*span.parent).copied());
        let root = lineage.take(spans.len() + 1).last().unwrap();
        assert!(["", CALLER].contains(&&*root.parent) && root.trace == span.trace, "{root:?}");
    }
}

fn get_with(port: u16, target: &str, headers: &str) -> Result<String> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    write!(socket, "GET {target} HTTP/1.0\r\nHost: localhost\r\n{headers}\r\n\r\n")?;
    Ok(std::io::read_to_string(socket)?)
}

fn get_through_tls(port: &str, target: &str, keys: &Keys) -> Result<String> {
    let fetch = format!("fetch('https://127.0.0.1:{port}{target}').then((it) => it.text())");
    let mut node = Command::new(fixtures::node(24));
    stdout_of(node.args(["-e", &fetch]).env("NODE_EXTRA_CA_CERTS", keys.folder().join("cert.pem")))
}

#[test]
fn spans_behind_a_gateway_are_trees_with_their_services_schemes_and_context() -> Result<()> {
    let mut java = Command::new(fixtures::jdk_tool(17, "java"));
    java.env("OTEL_SERVICE_NAME", "outranked").env("OTEL_RESOURCE_ATTRIBUTES", "team=a%20b");
    java.arg("-Dotel.service.name=stock");
    let backend = Server::truth_on(java, Container::Tomcat10)?;
    let (collector, keys, address) = (Collector::start()?, Keys::new()?, free_address()?);
    let program = [fixtures::node(24), paths::app("telemetry/gateway.mjs")];
    let arguments =
        [address.port().to_string(), backend.origin(), keys.folder().display().to_string()];
    let mut command = ajaxtrace();
    command.args([
        "record",
        &jvm(&backend.program),
        "--otlp",
        "--propagate",
        &format!("http://{address}"),
    ]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()).env("OTEL_SERVICE_NAME", "gateway");
    let program = program.map(|it| it.display().to_string());
    let mut tracer =
        Tracer::launch(&mut command, &program, &arguments.each_ref().map(String::as_str))?;
    let secure_port = tracer.program.expect("ready")?;
    tracer.program.ask("/jitter?by=us")?;
    let unsampled = format!("traceparent: 00-{TRACE}-{CALLER}-00\r\ntracestate: ot=th:8,a=b");
    get_with(address.port(), "/jitter?by=other", &unsampled)?;
    get_with(backend.port, "/jitter?by=direct", &unsampled)?;
    get_with(backend.port, "/jitter?by=invalid", &format!("traceparent: ff-{TRACE}-{CALLER}-01"))?;
    get_through_tls(&secure_port, "/jitter?by=tls", &keys)?;
    tracer.program.close_stdin();
    let done = tracer.wait()?;

    let spans = collector.stop()?;
    assert_are_trees(&spans);
    let served = |query: &str| {
        let all = spans.iter().filter(|it| it.kind == SERVER && it.get("url.query") == query);
        let mut all: Vec<&Span> = all.collect();
        all.sort_by_key(|span| span.get("service.name"));
        all
    };
    let describe = |span: &&Span| {
        let [name, team, scheme] = ["service.name", "team", "url.scheme"].map(|it| span.get(it));
        format!("{name}|{team}|{scheme}|{}|{}", span.flags & 0xff, span.state)
    };
    for (query, expected) in [
        ("by=us", &["gateway||http|1|", "stock|a b|http|1|"][..]),
        ("by=other", &["gateway||http|0|ot=th:8,a=b", "stock|a b|http|0|ot=th:8,a=b"]),
        ("by=direct", &["stock|a b|http|0|ot=th:8,a=b"]),
        ("by=invalid", &["stock|a b|http|1|"]),
        ("by=tls", &["gateway||https|1|", "stock|a b|http|1|"]),
    ] {
        let served = served(query);
        assert_eq!(served.iter().map(describe).collect::<Vec<_>>(), expected, "{query}");
        assert!(served.iter().all(|span| span.trace == served[0].trace), "{query}");
        assert_eq!(served[0].trace == TRACE, ["by=other", "by=direct"].contains(&query));
    }
    assert!(spans.iter().all(|span| (span.trace == TRACE) == (span.flags & 1 == 0)));
    // The JSON export holds all that the spans are made of.
    let [recorded, exported] = ["t.ajt", "t.json"].map(|file| {
        let mut spans = spans_in(&done.read(&["export", "--format=otlp", file]).unwrap());
        spans.sort_by(|one, other| one.id.cmp(&other.id));
        spans
    });
    assert_eq!(recorded, exported);
    Ok(())
}

#[test]
fn a_jvms_server_span_says_that_it_was_read_through_tls() -> Result<()> {
    let keys = Keys::new()?;
    let server = Server::truth(Container::Tomcat10, 17, &[&keys.java_flags()[0]])?;
    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    get_through_tls(&server.port.to_string(), "/jitter", &keys)?;
    let spans = spans_in(&tracer.stop()?.read(&["export", "--format=otlp", "t.ajt"])?);
    let served = spans.iter().filter(|span| span.kind == SERVER);
    assert_eq!(served.map(|span| span.get("url.scheme")).collect::<Vec<_>>(), ["https"]);
    Ok(())
}

#[test]
fn a_service_without_a_name_is_called_after_its_package_or_main_class() -> Result<()> {
    let (package, server) = (paths::scratch()?, Program::workloads(25, &[])?);
    std::fs::write(package.path().join("package.json"), r#"{"name": "@shop/web"}"#)?;
    std::fs::write(package.path().join("app.js"), "(function main() {})()")?;
    let program =
        [fixtures::node(24), package.path().join("app.js")].map(|it| it.display().to_string());
    let mut command = ajaxtrace();
    let done =
        Tracer::launch(command.arg(jvm(&server)).env("OTEL_SERVICE_NAME", ""), &program, &[])?;
    let processes = done.wait()?.trace.processes;
    let resources: Vec<&Value> = processes.iter().map(|process| &process["resource"]).collect();
    assert_eq!(
        json!(resources),
        json!([{ "service.name": "workloads.Main" }, { "service.name": "@shop/web" }])
    );
    Ok(())
}

/// How many calls the spans stand for.
fn calls_in(spans: &[Span]) -> u64 {
    let calls = |span: &Span| {
        let [folded, muted, omitted] = ["folded", "muted", "omitted"]
            .map(|it| span.get(&format!("ajaxtrace.{it}_calls")).parse::<u64>().ok());
        folded.or(muted).unwrap_or(1) + omitted.unwrap_or(0)
    };
    spans.iter().filter(|span| !span.get("ajaxtrace.call.id").is_empty()).map(calls).sum()
}

#[test]
fn a_request_of_very_many_calls_is_folded_and_every_call_is_accounted_for() -> Result<()> {
    let (server, collector) = (Server::truth(Container::Tomcat10, 21, &[])?, Collector::start()?);
    let tracer = Tracer::start(&[
        "record",
        &jvm(&server.program),
        "--mute=off",
        "--otlp",
        &collector.url(),
    ])?;
    server.get("/many?n=25000")?;
    let done = tracer.stop()?;
    let spans = collector.stop()?;
    assert_are_trees(&spans);
    assert!(done.trace.calls.len() > 25_000 && spans.len() < 5000, "{}", spans.len());
    assert_eq!(calls_in(&spans), done.trace.calls.len() as u64);
    assert_has(&done.stderr, "summed by call path");
    assert!(done.read(&["export", "--format=otlp", "t.ajt"])?.len() < 5_000_000);
    Ok(())
}

fn made_up(calls: Vec<Value>, clock_steps: Value) -> Result<(Vec<Span>, String, String)> {
    let trace = json!({ "schema": 1, "started": "1970-01-01T00:00:01Z", "clock_steps": clock_steps, "calls": calls });
    let saved = Saved::of(trace.to_string().as_bytes())?;
    let (status, stdout, stderr) = outcome(&mut saved.command("export --format otlp"))?;
    ensure!(status == Some(0), "{stderr}");
    Ok((spans_in(&stdout), stdout, stderr))
}

fn call(id: u64, parent: u64, name: &str, start: u64, nanos: u64) -> Value {
    json!({
        "id": id, "parent": parent, "flow": 1, "kind": "js", "name": name, "end": "return",
        "start_ns": start, "inclusive_ns": nanos, "exclusive_ns": 0,
    })
}

#[test]
fn folding_keeps_what_is_slow_or_threw_however_many_names_there_are() -> Result<()> {
    let mut calls = vec![call(1, 0, "root", 0, 1_000_000)];
    calls.extend((2..8000).map(|id| call(id, 1, &format!("{id:0>300}"), id, 2)));
    calls.extend((8000..9000).map(|id| call(id, 1, "failing", id, 1)));
    calls[7999..].iter_mut().for_each(|call| call["end"] = "throw".into());
    calls.extend([call(9000, 1, "caller", 9000, 1), call(9001, 9000, "slow", 9000, 500_000)]);
    let (spans, text, stderr) = made_up(calls, json!([]))?;
    assert_are_trees(&spans);
    assert_eq!(calls_in(&spans), 9001);
    assert!(text.len() < 2_000_000, "{}", text.len());
    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    assert_eq!(named("slow").parent, named("caller").id);
    assert!(named("failing").is_error && named("failing").get("ajaxtrace.folded_calls") == "1000");
    assert_has(&stderr, "only counted");
    Ok(())
}

#[test]
fn spans_follow_the_wall_clock_and_a_step_parts_no_flow() -> Result<()> {
    let mut calls = vec![
        call(1, 0, "before", 10, 100),
        call(2, 1, "within", 60, 1),
        call(3, 0, "after", 200, 1),
    ];
    calls[2]["flow"] = 2.into();
    let (spans, ..) = made_up(calls, json!([{ "at_ns": 50, "unix_ns": 7_000_000_050u64 }]))?;
    let starts: Vec<u64> = spans.iter().map(|span| span.start).collect();
    assert_eq!(starts, [1_000_000_010, 1_000_000_060, 7_000_000_200]);
    Ok(())
}

#[test]
fn the_standard_variables_say_where_and_how_to_send() -> Result<()> {
    let (saved, keys, other_keys) = (Saved::odd()?, Keys::new()?, Keys::new()?);
    let mut node = Command::new(fixtures::node(24));
    let mut receiver =
        Program::start(node.arg(paths::app("telemetry/receiver.mjs")).arg(keys.folder()))?;
    let ports = receiver.expect("ready")?;
    let (plain, secure) = ports.split_once(' ').unwrap();
    let (plain, secure) =
        (format!("http://127.0.0.1:{plain}"), format!("https://127.0.0.1:{secure}"));
    let send = |variables: &str| {
        let mut command = ajaxtrace();
        command.env_clear().current_dir(keys.folder());
        command.args(["export", "--format=otlp"]).arg(saved.path("t")).arg("--endpoint");
        for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
            let prefix = if name.ends_with("PROXY") { "" } else { "OTEL_EXPORTER_OTLP_" };
            command.env(format!("{prefix}{name}"), value);
        }
        outcome(&mut command)
    };
    let tls = format!("ENDPOINT={secure} CERTIFICATE=cert.pem TRACES_CLIENT_CERTIFICATE=cert.pem");
    for (variables, expected) in [
        (
            format!(
                "ENDPOINT={plain}/otlp TRACES_ENDPOINT= CERTIFICATE= TIMEOUT= HEADERS=a=1 TRACES_HEADERS="
            ),
            json!({ "/url": "/otlp/v1/traces", "/headers/a": "1", "/headers/content-encoding": "gzip" }),
        ),
        (
            format!(
                "ENDPOINT={secure} TRACES_ENDPOINT={plain} HEADERS=a=1 TRACES_HEADERS=b=2 COMPRESSION=none"
            ),
            json!({ "/url": "/", "/headers/a": null, "/headers/b": "2", "/headers/content-encoding": null, "/first": 10 }),
        ),
        (
            format!("ENDPOINT={plain} PROTOCOL=http/json COMPRESSION=gzip TRACES_COMPRESSION=none"),
            json!({ "/headers/content-type": "application/json", "/first": b'{' }),
        ),
        (format!("{tls} CLIENT_KEY=key.pem"), json!({ "/client": "localhost" })),
        (
            format!("ENDPOINT=http://collector.test HTTP_PROXY={plain} HTTPS_PROXY={secure}"),
            json!({ "/tunnel": "collector.test:80" }),
        ),
    ] {
        let (status, _, stderr) = send(&variables)?;
        assert_eq!(status, Some(0), "{variables}: {stderr}");
        let heard: Value = serde_json::from_str(&receiver.expect("heard")?)?;
        for (pointer, value) in expected.as_object().unwrap() {
            assert_eq!(
                heard.pointer(pointer).unwrap_or(&Value::Null),
                value,
                "{variables}: {heard}"
            );
        }
    }
    let other_key = other_keys.folder().join("key.pem");
    for (variables, expected, said) in [
        (format!("ENDPOINT={plain}/stall TIMEOUT=300"), 0, "timeout"),
        (format!("ENDPOINT={plain} TIMEOUT=1s"), 0, "OTEL_EXPORTER_OTLP_TIMEOUT is ignored"),
        (format!("ENDPOINT={plain} PROTOCOL=grpc"), 1, "gRPC"),
        (tls.clone(), 1, "both a certificate and its key"),
        (format!("{tls} CLIENT_KEY={}", other_key.display()), 1, "does not fit"),
        ("ENDPOINT=bob:hunter2@127.0.0.1".into(), 2, "OTEL_EXPORTER_OTLP_ENDPOINT is no URL"),
    ] {
        let (status, _, stderr) = send(&variables)?;
        assert!(status == Some(expected) && !stderr.contains("hunter2"), "{variables}: {stderr}");
        assert_has(&stderr, said);
    }
    Ok(())
}
