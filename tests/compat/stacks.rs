//! The JVM's servers and clients, each under 200 requests at a time that share its pools and caches.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use testbed::{
    browser::Firefox,
    compat::{self, pick},
    fixtures, install, paths,
    program::eventually,
    server::Server,
    services::{PostgreSql, Redis},
    trace::{Call, Trace},
    tracer::{Tracer, js, jvm},
};

const AT_ONCE: u64 = 200;

/// A way's path, and what lies beneath each of its requests besides the handler's own work.
type Way = (&'static str, &'static [&'static str]);

const BACK: &[&str] = &["back"];
const REQUEST: &[&str] = &["GET /back", "back"];
const RPC: &[&str] = &["POST /shop.Stock/Count", "back"];
const COMMAND: &[&str] = &["INCR"];
const BLOCKING: &[Way] = &[
    ("/plain", &[]),
    ("/pool", &[]),
    ("/apache4", REQUEST),
    ("/apache5", REQUEST),
    ("/okhttp", REQUEST),
    ("/okhttpQueued", REQUEST),
    ("/jedis", COMMAND),
    ("/jedisPipeline", &["INCR", "SET"]),
    ("/lettuce", COMMAND),
    ("/grpc", RPC),
];

struct Stack {
    server: Server,
    name: String,
    _redis: Option<Redis>,
}

fn each_generation(name: &str, check: impl Fn(&Stack) -> Result<()>) -> Result<()> {
    for jdk in [17, 25] {
        let (class_path, redis) = (fixtures::stacks(jdk), Redis::start()?);
        let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
        java.args(pick(&["-XX:TieredStopAtLevel=1"][..], &[])).args(["-cp", &class_path]);
        let server = Server::start(java.args(["stacks.Main", name, &redis.port.to_string()]))?;
        check(&Stack { server, name: format!("{name} on JDK {jdk}"), _redis: Some(redis) })?;
    }
    Ok(())
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(stack: &Stack) -> Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", stack.server.port))?;
        socket.set_read_timeout(Some(Duration::from_secs(300)))?;
        Ok(Self(BufReader::new(socket)))
    }

    /// In one write, so that several are pipelined.
    fn send(&mut self, path: &str, jobs: &[u64], more: &str) -> Result<()> {
        let head = |job| format!("GET {path} HTTP/1.1\r\nHost: shop\r\njob: {job}\r\n{more}\r\n");
        Ok(self.0.get_mut().write_all(jobs.iter().map(head).collect::<String>().as_bytes())?)
    }

    fn reply(&mut self) -> Result<String> {
        let lines = self.0.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> =
            lines.take_while(|it| !it.is_empty()).map(|it| it.to_lowercase()).collect();
        let length = head.iter().find_map(|it| it.strip_prefix("content-length: "));
        let mut body = vec![0; length.with_context(|| format!("it said {head:?}"))?.parse()?];
        self.0.read_exact(&mut body)?;
        Ok(String::from_utf8(body)?)
    }

    fn ask(&mut self, path: &str, jobs: &[u64]) -> Result<()> {
        self.send(path, jobs, "")?;
        jobs.iter().try_for_each(|_| {
            let reply = self.reply()?;
            ensure!(reply == "ok", "{path} gave {reply}");
            Ok(())
        })
    }
}

fn short_name(call: &Call) -> &str {
    match &*call.kind {
        "java" => call.name.rsplit('.').next().unwrap(),
        _ => call.name.split('?').next().unwrap(),
    }
}

/// By path and by what is beneath them, how many requests there are. Each must hold only one job's work.
fn shapes(trace: &Trace) -> BTreeMap<(&str, Vec<&str>), u64> {
    let mut shapes = BTreeMap::new();
    for request in trace.requests().into_iter().filter(|it| it.parent.is_none()) {
        let beneath = trace.subtree(request).split_off(1);
        let jobs: Vec<u64> = beneath.iter().flat_map(|call| trace.spelled(call)).collect();
        assert!(jobs.iter().all(|&job| job == jobs[0]), "{request:?} has the jobs {jobs:?}");
        let is_telling =
            |call: &&Call| ["http", "db"].contains(&&*call.kind) || !trace.spelled(call).is_empty();
        let mut names: Vec<_> = beneath.into_iter().filter(is_telling).map(short_name).collect();
        // A new connection to Redis says who it is.
        names.retain(|&name| !["CLIENT", "HELLO"].contains(&name));
        names.sort_unstable();
        *shapes.entry((short_name(request).trim_start_matches("GET "), names)).or_default() += 1;
    }
    shapes
}

/// On connections that are older than the attach. With `pipelined`, each sends two requests at once.
fn load(stack: &Stack, ways: &[Way], pipelined: &[&str]) -> Result<Trace> {
    let mut connections =
        (0..AT_ONCE).map(|_| Connection::open(stack)).collect::<Result<Vec<_>>>()?;
    connections.iter_mut().try_for_each(|it| it.ask("/plain", &[1]))?;
    // The rest are first used, and their classes loaded, during the trace.
    ways.iter().step_by(2).try_for_each(|way| connections[0].ask(way.0, &[1]))?;
    let tracer = Tracer::start(&["record", &jvm(&stack.server.program), "--buffer-size=64M"])?;
    let is_webflux = stack.name.starts_with("webflux");
    let (mut expected, mut last_job) = (BTreeMap::new(), 0);
    for &(path, more) in ways {
        let each = if pipelined.contains(&path) { 2 } else { 1 };
        for _ in 0..pick(1, 10_000_u64.div_ceil(AT_ONCE * ways.len() as u64)) {
            thread::scope(|scope| {
                let asking = connections.iter_mut().map(|connection| {
                    let jobs: Vec<u64> = (1..=each).map(|it| last_job + it).collect();
                    last_job += each;
                    scope.spawn(move || connection.ask(path, &jobs))
                });
                asking.collect::<Vec<_>>().into_iter().try_for_each(|it| it.join().unwrap())
            })?;
            // Whose work a shared consumer does is not known.
            let work = (path != "/queue").then_some("work");
            let lasts = ["last"].repeat(usize::from(is_webflux) << usize::from(more == REQUEST));
            let mut names: Vec<_> =
                more.iter().copied().chain(["first"]).chain(work).chain(lasts).collect();
            names.sort_unstable();
            *expected.entry((path, names)).or_default() += AT_ONCE * each;
        }
    }
    // One more on each, since work may follow a reply.
    connections.iter_mut().try_for_each(|it| it.ask("/plain", &[1]))?;
    let done = tracer.stop()?;
    let mut found = shapes(&done.trace);
    [&mut found, &mut expected].iter_mut().for_each(|it| it.retain(|shape, _| shape.0 != "/plain"));
    assert_eq!(found, expected, "{}: {}", stack.name, done.stderr);
    assert_eq!(done.trace.count("work"), last_job + AT_ONCE, "{}", stack.name);
    assert!(done.trace.requests().iter().all(|it| it.status == Some(200) && it.end == "return"));
    assert!(!done.stderr.contains("the hooks for"), "{}: {}", stack.name, done.stderr);
    assert!(!String::from_utf8(std::fs::read(done.folder().join("t.json"))?)?.contains("secret"));
    Ok(done.trace)
}

/// A request whose client leaves ends then, with no status.
fn abort(stack: &Stack) -> Result<()> {
    let tracer = Tracer::start(&[&jvm(&stack.server.program)])?;
    Connection::open(stack)?.send("/never", &[7], "")?;
    let is_printed = || tracer.program.stdout.text().contains("/never").then_some(());
    eventually("the request that was left", is_printed)?;
    let trace = tracer.stop()?.trace;
    let request = trace.only("GET /never");
    assert_eq!((request.status, &*request.end), (None, "return"), "{}", stack.name);
    Ok(())
}

/// A thread that is held up after it has replied takes its last step when later requests have ended.
fn late_step(stack: &Stack) -> Result<()> {
    let tracer = Tracer::start(&[&jvm(&stack.server.program)])?;
    let mut connection = Connection::open(stack)?;
    connection.ask("/hold", &[5])?;
    connection.ask("/timer", &[6, 7, 8])?;
    connection.ask("/release", &[9])?;
    let trace = tracer.stop()?.trace;
    let held = ("/hold", vec!["back", "first", "last", "work"]);
    assert_eq!(shapes(&trace).get(&held), Some(&1), "{}", stack.name);
    Ok(())
}

/// Each client's call lasts until its body's end, and one that is cut short or refused has thrown.
fn mishaps(stack: &Stack, paths: &[&str]) -> Result<()> {
    let (origin, nobody) = (testbed::server::slow()?, testbed::server::nowhere()?);
    let tracer = Tracer::start(&[&jvm(&stack.server.program), "--propagate", &origin])?;
    let mut connection = Connection::open(stack)?;
    let cases = [("sized", "return"), ("chunked", "return"), ("empty", "return"), ("cut", "throw")];
    for path in paths {
        let urls = cases.iter().map(|it| format!("{origin}/{}", it.0));
        for url in urls.chain([format!("http://{nobody}/refused")]) {
            connection.send(path, &[7], &format!("url: {url}?{}\r\n", &path[1..]))?;
            connection.reply()?;
        }
    }
    let trace = tracer.stop()?.trace;
    for way in paths.iter().map(|path| &path[1..]) {
        for (case, end) in cases {
            let call = trace.only(&format!("GET /{case}?{way}"));
            assert_eq!((call.status, &*call.end), (Some(200), end), "{}: {call:?}", stack.name);
            assert!(
                case == "empty" || call.inclusive_ns >= testbed::server::PAUSE.as_nanos() as u64
            );
            assert!(call.parent.is_some() && call.trace_id.is_some(), "{call:?}");
        }
        let refused = trace.only(&format!("GET /refused?{way}"));
        assert_eq!((refused.status, &*refused.end), (None, "throw"), "{}", stack.name);
    }
    Ok(())
}

#[test]
fn the_jdks_server_and_the_clients_that_block() -> Result<()> {
    each_generation("jdk", |stack| {
        load(stack, BLOCKING, &[])?;
        mishaps(stack, &["/apache4", "/apache5", "/okhttp"])?;
        let tracer = Tracer::start(&[&jvm(&stack.server.program)])?;
        let (mut connection, nobody) = (Connection::open(stack)?, testbed::server::nowhere()?);
        connection.send("/grpcRefused", &[7], &format!("url: http://{nobody}\r\n"))?;
        connection.reply()?;
        let trace = tracer.stop()?.trace;
        let refused = trace.only(RPC[0]);
        assert!(
            refused.end == "throw" && trace.parent(refused).is_some_and(|it| it.is("callNobody"))
        );
        Ok(())
    })
}

#[test]
fn undertow_without_servlets() -> Result<()> {
    let ways = [&BLOCKING[..3], &[("/task", &[])]].concat();
    each_generation("undertow", |stack| load(stack, &ways, &["/pool"]).map(drop))
}

#[test]
fn netty_with_handlers_on_other_threads() -> Result<()> {
    let ways: &[Way] = &[("/direct", &[]), ("/execute", &[]), ("/timer", &[])];
    each_generation("netty", |stack| load(stack, ways, &["/direct"]).and_then(|_| abort(stack)))
}

#[test]
fn webflux() -> Result<()> {
    let own =
        ["/direct", "/elastic", "/timer", "/queue", "/flux", "/cache"].map(|it| (it, &[][..]));
    let others = [("/client", REQUEST), ("/lettuce", COMMAND), ("/http2", REQUEST), ("/grpc", RPC)];
    each_generation("webflux", |stack| {
        load(stack, &[&own[..], &others].concat(), &["/direct", "/timer"])?;
        late_step(stack)?;
        abort(stack).and_then(|()| mishaps(stack, &["/client"]))
    })
}

#[test]
fn a_click_goes_through_node_webflux_and_grpc_to_postgresql_in_one_flow() -> Result<()> {
    let postgresql = PostgreSql::start()?;
    let release = compat::all_releases("PostgreSQL JDBC").pop().unwrap();
    let driver = install::from_maven(&[&format!("org.postgresql:postgresql:{release}")])?;
    let class_path = format!("{}:{}", fixtures::stacks(25), driver.display());
    let mut java = Command::new(fixtures::jdk_tool(25, "java"));
    java.args([&format!("-Ddatabase={}", postgresql.url()), "-cp", &class_path]);
    let webflux = Server::start(java.args(["stacks.Main", "webflux", "0"]))?;
    let mut node = Command::new(fixtures::node(24));
    let gateway =
        Server::start(node.arg(paths::app("stacks-node/gateway.cjs")).arg(webflux.origin()))?;
    gateway.get("/order")?;
    let firefox = Firefox::showing(&gateway.origin())?;

    let tracer =
        Tracer::start(&[&js(&firefox.program), &js(&gateway.program), &jvm(&webflux.program)])?;
    let mut session = firefox.session()?;
    session.click("order")?;
    eventually("the reply", || (session.run("document.title").ok()? == "ok").then_some(()))?;
    drop(session);
    let done = tracer.stop()?;
    let statement = done.trace.only("select count(*) from pg_class");
    let callers = done.trace.lineage(statement).map(short_name);
    let expected =
        ["count", "POST /shop.Stock/Count", "GET /grpc", "forward", "GET /order", "order"];
    let callers: Vec<_> = callers.filter(|name| expected.contains(name)).collect();
    assert_eq!(callers, expected, "{}", done.stderr);
    assert!(["work", "show"].iter().all(|name| done.trace.only(name).flow == statement.flow));
    Ok(())
}

#[test]
fn vertx() -> Result<()> {
    let own = ["/direct", "/timer", "/blocking", "/cache", "/cacheMapped", "/permit"];
    let others = [("/http2", REQUEST), ("/client", REQUEST), ("/bus", BACK)];
    each_generation("vertx", |stack| {
        load(stack, &[&own.map(|it| (it, &[][..]))[..], &others].concat(), &["/direct", "/timer"])?;
        abort(stack).and_then(|()| mishaps(stack, &["/client"]))
    })
}

#[test]
fn quarkus_is_found_in_its_jars() -> Result<()> {
    for release in compat::releases("Quarkus") {
        let port = testbed::server::nowhere()?.port();
        let mut java = Command::new(fixtures::jdk_tool(21, "java"));
        java.args(pick(&["-XX:TieredStopAtLevel=1"][..], &[]));
        java.args(["-Dquarkus.http.host=127.0.0.1", &format!("-Dquarkus.http.port={port}")]);
        let server = Server::start(java.arg("-jar").arg(fixtures::quarkus(&release)))?;
        let stack = Stack { server, name: format!("Quarkus {release}"), _redis: None };
        let ways = ["/blocking", "/direct", "/timer", "/cache", "/pool", "/broadcast", "/queue"];
        let ways = ways.map(|it| (it, &[][..]));
        let trace = load(&stack, &ways, &[])?;
        for call in trace.calls.iter().filter(|it| it.kind == "java") {
            let own = ["com.acme.shop.Shop.", "com.acme.shop.Truth."];
            assert!(own.iter().any(|it| call.name.starts_with(it)), "{call:?}");
        }
    }
    Ok(())
}

#[test]
fn ktor_has_one_call_for_each_of_a_suspend_function() -> Result<()> {
    let ways = ["/quote", "/queue", "/pause", "/offload", "/async", "/permit", "/fail", "/late"];
    let [ktor, kotlin] = ["Ktor", "Kotlin"].map(compat::releases);
    for (ktor, kotlin) in ktor.iter().zip(&kotlin) {
        let mut java = Command::new(fixtures::jdk_tool(21, "java"));
        java.args(pick(&["-XX:TieredStopAtLevel=1"][..], &[]));
        let server =
            Server::start(java.args(["-cp", &fixtures::ktor(ktor, kotlin), "shop.ShopKt"]))?;
        let stack = Stack { server, name: format!("Ktor {ktor}"), _redis: None };
        let trace = load(&stack, &ways.map(|it| (it, &[][..])), &[])?;
        let each = trace.count("GET /quote");
        for (name, millis, end) in [
            ("quote", 40, "return"),
            ("pause", 20, "return"),
            ("offload", 0, "return"),
            ("fail", 0, "throw"),
            ("giveUp", 0, "throw"),
        ] {
            let calls: Vec<_> =
                trace.calls.iter().filter(|it| it.kind == "java" && it.is(name)).collect();
            assert_eq!(calls.len() as u64, each, "{name}");
            for call in calls {
                assert!(call.end == end && !call.partial, "{call:?}");
                assert!(
                    call.inclusive_ns >= millis * 1_000_000
                        && trace.parent(call).unwrap().is("serve")
                );
            }
        }
    }
    Ok(())
}
