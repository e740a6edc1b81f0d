//! Spans, as the OpenTelemetry Collector's receiver reads them, and what a sender owes a server.

use std::{
    collections::{BTreeMap, HashMap},
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
    time::Instant,
};

use serde_json::Value;
use testbed::program::{Program, eventually};

use crate::{saved::*, *};

#[derive(Debug, PartialEq)]
pub struct Span {
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub name: String,
    pub kind: u64,
    pub start: u64,
    pub nanos: u64,
    pub flags: u64,
    pub state: String,
    pub is_error: bool,
    /// With those of its resource.
    pub attributes: BTreeMap<String, String>,
}

pub const SERVER: u64 = 2;
pub const CLIENT: u64 = 3;

impl Span {
    pub fn get(&self, attribute: &str) -> &str {
        self.attributes.get(attribute).map_or("", String::as_str)
    }

    fn new(span: &Value, resource: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let attribute = |it: &Value| {
            let value = it["value"].as_object().unwrap().values().next().unwrap();
            (text(&it["key"]), value.as_str().map_or(value.to_string(), String::from))
        };
        let attributes = list(&span["attributes"]).iter().chain(list(&resource["attributes"]));
        Self {
            trace: text(&span["traceId"]),
            id: text(&span["spanId"]),
            parent: text(&span["parentSpanId"]),
            name: text(&span["name"]),
            kind: number(&span["kind"]),
            nanos: number(&span["endTimeUnixNano"]) - number(&span["startTimeUnixNano"]),
            start: number(&span["startTimeUnixNano"]),
            flags: number(&span["flags"]),
            state: text(&span["traceState"]),
            is_error: span["status"]["code"] == 2,
            attributes: attributes.map(attribute).collect(),
        }
    }
}

/// From the lines that hold OTLP's JSON.
pub fn spans_in(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    for batch in text.lines().filter_map(|line| Some(&line[line.find('{')?..])) {
        for of in list(&serde_json::from_str::<Value>(batch).unwrap()["resourceSpans"]) {
            let own = list(&of["scopeSpans"][0]["spans"]);
            spans.extend(own.iter().map(|span| Span::new(span, &of["resource"])));
        }
    }
    spans
}

pub struct Collector {
    program: Program,
    pub address: SocketAddr,
}

/// A loopback address at which nothing listens.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

impl Collector {
    pub fn at(address: SocketAddr, flags: &[String]) -> Result<Self> {
        let listen = format!("-listen={address}");
        Ok(Self {
            program: Program::ready(built_consumer("collector").arg(listen).args(flags))?,
            address,
        })
    }

    pub fn start() -> Result<Self> {
        Self::at(free_address()?, &[])
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn spans(&self) -> Vec<Span> {
        spans_in(&self.program.stdout.text())
    }

    pub fn has(&self, attribute: &str, value: &str) -> bool {
        self.spans().iter().any(|span| span.get(attribute) == value)
    }

    pub fn wait_for(&self, attribute: &str, value: &str) -> Result<()> {
        eventually(value, || self.has(attribute, value).then_some(()))
    }

    /// Returns all that it took.
    pub fn stop(mut self) -> Result<Vec<Span>> {
        self.program.close_stdin();
        ensure!(self.program.wait()?.success(), "{}", self.program.stderr.text());
        Ok(self.spans())
    }
}

fn send(saved: &Saved, url: &str) -> Command {
    saved.command(&format!("export --format otlp --endpoint {url}"))
}

fn sent(saved: &Saved) -> Result<Vec<Span>> {
    let collector = Collector::start()?;
    stdout_of(&mut send(saved, &collector.url()))?;
    collector.stop()
}

#[test]
fn the_collector_gets_a_span_for_each_call_and_one_for_each_servers_side() -> Result<()> {
    for saved in Saved::both()? {
        let (spans, trace) = (sent(&saved)?, &saved.trace);
        assert_eq!(spans.len(), trace.calls.len() + trace.requests().len());
        let by_id: HashMap<&str, &Span> = spans.iter().map(|span| (&*span.id, span)).collect();
        assert_eq!(by_id.len(), spans.len());
        for call in &trace.calls {
            let span =
                spans.iter().find(|it| it.get("ajaxtrace.call.id") == call.id.to_string()).unwrap();
            assert_eq!(span.nanos, call.inclusive_ns);
            let mut parent = by_id.get(&*span.parent);
            if let Some(server) = parent.filter(|parent| parent.kind == SERVER) {
                assert_eq!(Some(server.nanos), trace.parent(call).unwrap().server_ns);
                assert_eq!(server.get("process.pid"), call.pid.to_string());
                parent = by_id.get(&*server.parent);
            }
            // A request of a main loop is a trace of its own.
            if call.kind != "http" || parent.is_some() {
                let found =
                    parent.map(|it| (it.get("ajaxtrace.call.id").parse().unwrap(), &it.trace));
                assert_eq!(found, call.parent.map(|id| (id, &span.trace)), "{call:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn spans_follow_the_semantic_conventions() -> Result<()> {
    let spans = sent(&Saved::odd()?)?;
    let find =
        |name: &str, kind| spans.iter().find(|it| it.name == name && it.kind == kind).unwrap();
    for (span, is_error, attributes) in [
        (
            find("GET", CLIENT),
            false,
            "server.address=shop.example server.port=443 http.request.method=GET",
        ),
        (
            find("GET", SERVER),
            false,
            "url.path=/cart url.scheme=https service.name=java host.name=web",
        ),
        (find("POST", CLIENT), true, "url.full=http://stock.example:8080/stock error.type=503"),
        (find("POST", SERVER), true, "http.response.status_code=503 host.name=stock"),
        (find("SELECT", CLIENT), false, "db.system.name=other_sql"),
        (
            find("com.acme.Audit.write", 1),
            false,
            "code.function.name=com.acme.Audit.write thread.id=9",
        ),
        (find("com.acme.Stock.doPost", 1), true, "error.type=_OTHER"),
    ] {
        assert_eq!((&*span.trace, span.is_error), ("0af7651916cd43dd8448eb211c80319c", is_error));
        for (name, value) in attributes.split(' ').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(span.get(name), value, "{span:?}");
        }
    }
    assert_eq!(find("GET", SERVER).get("url.query"), format!("q={HOSTILE}"));
    Ok(())
}

#[test]
fn the_collector_reads_each_line_of_the_file_as_it_does_what_is_sent() -> Result<()> {
    for saved in Saved::both()? {
        let collector = Collector::start()?;
        for line in saved.text("export --format otlp")?.lines() {
            let mut socket = TcpStream::connect(collector.address)?;
            let head = "POST /v1/traces HTTP/1.0\r\nContent-Type: application/json";
            write!(socket, "{head}\r\nContent-Length: {}\r\n\r\n{line}", line.len())?;
            assert_has(&std::io::read_to_string(socket)?, " 200 OK");
        }
        assert_eq!(collector.stop()?, sent(&saved)?);
    }
    Ok(())
}

#[test]
fn a_collector_behind_tls_is_trusted_only_by_its_certificate() -> Result<()> {
    let saved = Saved::odd()?;
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    stdout_of(
        fixtures::command("openssl").current_dir(saved.path("")).args(request.split_whitespace()),
    )?;
    let flags = ["key", "certificate"].map(|it| format!("-{it}={}", saved.path(it).display()));
    let collector = Collector::at(free_address()?, &flags)?;
    let url = format!("https://{}", collector.address);
    let (status, _, stderr) = outcome(&mut send(&saved, &url))?;
    assert_eq!(status, Some(1));
    assert_has(&stderr, "certificate");
    assert_has(&stderr, "error: dropped 14 spans");
    stdout_of(send(&saved, &url).env("OTEL_EXPORTER_OTLP_CERTIFICATE", "certificate"))?;
    assert_eq!(collector.stop()?.len(), 14);
    Ok(())
}

struct Heard {
    at: Instant,
    head: String,
    body: Vec<u8>,
}

/// Answers each request with the next of these heads and bodies. Returns what came of the export.
fn against(answers: &[(&str, &[u8])]) -> Result<(Option<i32>, String, Vec<Heard>)> {
    let (saved, listener) = (Saved::odd()?, TcpListener::bind("127.0.0.1:0")?);
    let address = listener.local_addr()?;
    let serve = || {
        let (mut heard, mut answers) = (Vec::new(), answers.iter());
        loop {
            let (mut socket, mut head) = (BufReader::new(listener.accept()?.0), String::new());
            while socket.read_line(&mut head)? > 2 {}
            let head = head.to_lowercase();
            let Some(length) = head.lines().find_map(|it| it.strip_prefix("content-length: "))
            else {
                return anyhow::Ok(heard);
            };
            let mut body = vec![0; length.parse()?];
            socket.read_exact(&mut body)?;
            heard.push(Heard { at: Instant::now(), head, body });
            if let Some((status, body)) = answers.next().filter(|answer| !answer.0.is_empty()) {
                let head = format!(
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                socket.get_mut().write_all(&[head.as_bytes(), body].concat())?;
            }
        }
    };
    thread::scope(|scope| {
        let server = scope.spawn(serve);
        let mut command = send(&saved, &format!("http://{address}"));
        let done = outcome(command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=shop%201"));
        // A connection without a request ends the server.
        TcpStream::connect(address)?;
        done.and_then(|(status, _, stderr)| Ok((status, stderr, server.join().unwrap()?)))
    })
}

#[test]
fn a_batch_is_sent_again_after_a_hang_up_or_a_retryable_status_and_no_sooner_than_asked()
-> Result<()> {
    let (status, stderr, heard) = against(&[
        ("", b""),
        ("502 Bad Gateway", b""),
        ("429 Too Many Requests\r\nRetry-After: 2", b""),
        ("200 OK", b""),
    ])?;
    assert_eq!((status, heard.len()), (Some(0), 4), "{stderr}");
    assert!(heard.iter().all(|it| it.body == heard[0].body));
    assert!((heard[3].at - heard[2].at).as_secs() >= 2);
    for line in ["post /v1/traces ", "content-type: application/x-protobuf", "x-tenant: shop 1"] {
        assert_has(&heard[0].head, line);
    }
    assert_has(&stderr, "Sent 14 spans");
    Ok(())
}

#[test]
fn what_is_refused_or_partly_rejected_is_counted_and_never_sent_again() -> Result<()> {
    for (answer, said, dropped) in [
        (("200 OK", &b"\x0a\x0b\x08\x03\x12\x07too old"[..]), "rejected some spans: too old", 3),
        (("400 Bad Request", b"\x12\x05\x1bwhat"), "400 Bad Request: \\u{1b}what", 14),
        (("500 Internal Server Error", b""), "500 Internal Server Error", 14),
        (("200 OK", b"<html>a web server</html>"), "but not in OTLP", 14),
    ] {
        let (status, stderr, heard) = against(&[answer])?;
        assert_eq!((status, heard.len()), (Some(1), 1), "{stderr}");
        assert_has(&stderr, said);
        assert_has(&stderr, &format!("Sent {} spans", 14 - dropped));
        assert_has(
            &stderr,
            &format!("dropped {dropped} spans: {dropped} as the collector rejected"),
        );
    }
    Ok(())
}
