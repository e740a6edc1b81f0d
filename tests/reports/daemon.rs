//! ajaxtrace left running: sending to a collector, and keeping the newest part of a recording.

use std::{fs, io::Write, net::TcpStream};

use testbed::{
    namespace::Namespace,
    program::{Program, Signal, eventually},
    server::{Container, Server},
    tracer::{Tracer, ajaxtrace, jvm, live},
};

use crate::{otlp::*, saved::*, *};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";
const UNIT: &str = include_str!("../../packaging/ajaxtrace.service");

fn warm_server() -> Result<Server> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    server.get("/sleep?n=1")?;
    Ok(server)
}

fn stop(tracer: &mut Program) -> Result<String> {
    tracer.signal(Signal::TERM)?;
    ensure!(tracer.wait()?.success(), "{}", tracer.stderr.text());
    Ok(tracer.stderr.text())
}

#[test]
fn slow_requests_join_their_traces_and_outlast_a_restart_of_the_collector() -> Result<()> {
    let (server, collector) = (warm_server()?, Collector::start()?);
    let flags = [&jvm(&server.program), "--otlp", &collector.url(), "--slower-than=300ms"];
    let mut tracer = live(ajaxtrace().args(flags))?;
    server.get("/quick")?;
    let mut socket = TcpStream::connect(("127.0.0.1", server.port))?;
    write!(socket, "GET /sleep?n=301 HTTP/1.0\r\ntraceparent: 00-{TRACE}-{CALLER}-01\r\n\r\n")?;
    collector.wait_for("url.query", "n=301")?;

    let address = collector.address;
    let mut spans = collector.stop()?;
    server.get("/sleep?n=302")?;
    tracer.stderr.find("warning: cannot send to")?;
    server.get("/sleep?n=303")?;
    let collector = Collector::at(address, &[])?;
    collector.wait_for("url.query", "n=303")?;
    server.get("/sleep?n=304")?;
    let stderr = stop(&mut tracer)?;
    spans.extend(collector.stop()?);

    let requests: Vec<&Span> = spans.iter().filter(|span| span.kind == SERVER).collect();
    let queries: Vec<&str> = requests.iter().map(|span| span.get("url.query")).collect();
    assert_eq!(queries, ["n=301", "n=302", "n=303", "n=304"]);
    assert_eq!((&*requests[0].trace, &*requests[0].parent), (TRACE, CALLER));
    let joined: Vec<&str> =
        spans.iter().filter(|it| it.trace == TRACE).map(|it| &*it.name).collect();
    assert_eq!(
        joined.join(" ").replace("truth.TruthServlet.", ""),
        "GET service spell pause sleep"
    );
    assert_has(&stderr, "takes spans again");
    assert_has(&stderr, "Sent 20 spans");
    assert!(!stderr.contains("dropped") && spans.len() == 20);
    Ok(())
}

fn warm_server_in(machine: &Namespace) -> Result<Server> {
    let (classes, jars) = (fixtures::server(Container::Tomcat10), fixtures::jars("tomcat10"));
    let class_path = format!("{}:{}/*", classes.display(), jars.display());
    let mut java = machine.command(fixtures::jdk_tool(21, "java"));
    let server = Server::start(java.args(["-cp", &class_path, "launch.OnTomcat"]))?;
    server.get("/sleep?n=1")?;
    Ok(server)
}

#[test]
fn the_units_command_sends_the_slow_requests_of_servers_that_start_before_and_after() -> Result<()>
{
    let (machine, collector) = (Namespace::new(&[])?, Collector::start()?);
    let early = warm_server_in(&machine)?;
    let setting = |name| UNIT.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let [defaults, start] = ["Environment=", "ExecStart="].map(setting);
    let script = format!("export {defaults} OTLP_URL={}; exec \"$0\"/{start}", collector.url());
    let folder = paths::ajaxtrace("debug").with_file_name("");
    let mut daemon = live(machine.command("sh").args(["-c", &script]).arg(folder))?;
    early.get("/sleep?n=2")?;
    early.get("/sleep?n=201")?;
    collector.wait_for("url.query", "n=201")?;
    early.program.signal_child(Signal::KILL)?;

    let late = warm_server_in(&machine)?;
    eventually("the later server's request", || {
        late.get("/sleep?n=202").unwrap();
        collector.has("url.query", "n=202").then_some(())
    })?;
    daemon.signal_child(Signal::TERM)?;
    ensure!(daemon.wait()?.success(), "{}", daemon.stderr.text());
    assert_has(&late.get("/sleep?n=1")?, "ok");

    let spans = collector.stop()?;
    let pid_of = |query| {
        spans.iter().find(|it| it.get("url.query") == query).map(|it| it.get("process.pid"))
    };
    assert!(pid_of("n=2").is_none() && pid_of("n=201") != pid_of("n=202"));
    assert_has(&daemon.stderr.text(), &format!("Sent {} spans", spans.len()));
    Ok(())
}

#[test]
fn without_a_collector_tracing_goes_on_and_the_drops_are_counted() -> Result<()> {
    let server = warm_server()?;
    let url = format!("http://{}", free_address()?);
    let mut tracer = live(ajaxtrace().args(["record", &jvm(&server.program), "--otlp", &url]))?;
    (0..5).try_for_each(|_| server.get("/sleep?n=1").map(drop))?;
    let stderr = stop(&mut tracer)?;
    ["Traced 25 calls", "Sent 0 spans", "dropped 25 spans", "4318"]
        .iter()
        .for_each(|it| assert_has(&stderr, it));
    Ok(())
}

#[test]
fn a_clients_and_a_servers_daemon_make_one_trace_of_a_request() -> Result<()> {
    let (server, collector) = (warm_server()?, Collector::start()?);
    let otlp = format!("--otlp={}", collector.url());
    let mut on_server = live(ajaxtrace().args([&jvm(&server.program), &otlp]))?;
    let flags = ["record", &otlp, "--propagate", &server.origin()];
    let mut on_client = Tracer::launch(ajaxtrace().args(flags), &client(), &[])?;
    on_client.program.ask(&format!("run keptAlive {}/jitter 6 3", server.origin()))?;
    on_client.program.close_stdin();
    on_client.wait()?;
    stop(&mut on_server)?;

    let spans = collector.stop()?;
    let of_kind = |kind, id: fn(&Span) -> &str| {
        let mut ids: Vec<_> =
            spans.iter().filter(|it| it.kind == kind).map(|it| (&it.trace, id(it))).collect();
        ids.sort();
        ids
    };
    assert_eq!(of_kind(CLIENT, |span| &span.id).len(), 6);
    assert_eq!(of_kind(CLIENT, |span| &span.id), of_kind(SERVER, |span| &span.parent));
    Ok(())
}

#[test]
fn max_size_keeps_the_newest_part_and_says_so() -> Result<()> {
    const LIMIT: u64 = 128 << 10;
    let server = warm_server()?;
    let path = server.folder.path().join("t.ajt");
    let flags = ["record", &jvm(&server.program), "--mute=off", "--max-size=128K", "-o"];
    let mut tracer = live(ajaxtrace().args(flags).arg(&path))?;
    let (mut requests, mut size, mut shortenings) = (0, 0, 0);
    eventually("the recording to be shortened twice", || {
        requests += 1;
        server.get(&format!("/many?n=2000&number={requests}")).unwrap();
        let before = std::mem::replace(&mut size, fs::metadata(&path).unwrap().len());
        assert!(size <= LIMIT, "{size}");
        shortenings += u32::from(size < before);
        (shortenings == 2).then_some(())
    })?;
    stop(&mut tracer)?;

    let saved = Saved::of(&fs::read(&path)?)?;
    assert!((LIMIT / 3..=LIMIT).contains(&fs::metadata(&path)?.len()));
    let whole = saved.trace.requests().into_iter().filter(|request| !request.partial);
    let numbers: Vec<u64> =
        whole.map(|it| it.name.rsplit('=').next().unwrap().parse().unwrap()).collect();
    assert!(numbers[0] > 1 && numbers.iter().copied().eq(numbers[0]..=requests), "{numbers:?}");
    assert_eq!(saved.trace.lost_events, 0);
    let info = saved.text("info")?;
    ["--max-size kept only the newest part", "beneath requests"]
        .iter()
        .for_each(|it| assert_has(&info, it));
    Ok(())
}

#[test]
fn systemd_accepts_the_unit() -> Result<()> {
    fixtures::debian(&["systemd"]);
    let folder = paths::scratch()?;
    let built = paths::ajaxtrace("debug").display().to_string();
    let path = folder.path().join("ajaxtrace.service");
    fs::write(&path, UNIT.replace("ExecStart=ajaxtrace", &format!("ExecStart={built}")))?;
    let (status, _, complaints) =
        outcome(Command::new("systemd-analyze").arg("verify").arg(&path))?;
    assert!(status == Some(0) && !complaints.contains("ajaxtrace"), "{complaints}");
    Ok(())
}
