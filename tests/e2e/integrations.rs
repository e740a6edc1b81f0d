//! The JDK's HTTP clients, and the check that their hooks fit.

use std::{fs, process::Command};

use anyhow::Result;
use testbed::{
    fixtures, install, paths,
    program::{Program, eventually},
    server::{self, PAUSE, Server},
    tracer::{Tracer, jvm},
};

use crate::*;

const ROOT: &str = "--java-root=clients.Clients.request";
const OWN_IDS: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";

fn clients(jdk: u32, flags: &[&str]) -> Result<Program> {
    let (app, release) = if jdk < 11 { ("clients/old", 8) } else { ("clients", 11) };
    let class_path = install::compile(app, release, &[], &[])?;
    let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
    Program::ready(java.args(flags).args(["-cp", &class_path, "clients.Clients"]))
}

fn ways(jdk: u32) -> &'static [&'static str] {
    &["urlConnection", "send", "sendAsync"][..if jdk < 11 { 1 } else { 3 }]
}

/// The call lasts until its body has come, and that wait is not its caller's own time.
fn assert_has_its_body(trace: &Trace, name: &str, end: &str, blocks: bool) {
    let request = trace.only(name);
    assert_eq!((request.status, &*request.end), (Some(200), end), "{request:?}");
    assert!(request.inclusive_ns >= PAUSE.as_nanos() as u64, "{request:?}");
    let root = trace.lineage(request).last().unwrap();
    let own: u64 =
        trace.subtree(root).iter().filter(|it| it.kind == "java").map(|it| it.exclusive_ns).sum();
    assert!(!blocks || own + PAUSE.as_nanos() as u64 / 3 < root.inclusive_ns, "{name}: {root:?}");
}

#[test]
fn a_request_lasts_until_its_body_ends_and_a_refused_one_has_thrown_on_every_jdk() -> Result<()> {
    let origin = server::slow()?;
    let nobody = server::nowhere()?;
    for jdk in [8, 11, 17, 21, 25] {
        let mut program = clients(jdk, &[])?;
        let ways = &ways(jdk)[..ways(jdk).len().min(2)];
        for way in ways {
            program.ask(&format!("{way} read {origin}/empty?warm"))?;
        }
        let tracer = Tracer::start(&[&jvm(&program), ROOT])?;
        let framings = ["sized", "sizedLast", "chunked", "unframed"];
        for way in ways {
            let mut ask = |what, path| program.ask(&format!("{way} {what} {origin}/{path}?{way}"));
            for framing in framings {
                assert_eq!(ask("read", framing)?, "ok");
            }
            assert_eq!(ask("read", "cut")?, "failed");
            assert_eq!(ask("leave", "empty")? + &ask("close", "endless")?, "");
            for scheme in ["http", "https"] {
                let url = format!("{scheme}://{nobody}/{scheme}?{way}");
                assert_eq!(program.ask(&format!("{way} read {url}"))?, "failed");
            }
        }
        let trace = tracer.stop()?.trace;
        assert_eq!(trace.skipped, [0; 0], "JDK {jdk}");
        for way in ways {
            for framing in framings {
                assert_has_its_body(&trace, &format!("GET /{framing}?{way}"), "return", true);
            }
            assert_has_its_body(&trace, &format!("GET /cut?{way}"), "throw", true);
            let outcome = |path| {
                let calls = trace.named(&format!("GET /{path}?{way}"));
                assert!(calls.iter().all(|call| call.parent.is_some()), "{calls:?}");
                calls.last().map(|call| (call.status, &*call.end))
            };
            let (answered, refused) = (Some((Some(200), "return")), Some((None, "throw")));
            let outcomes = ["empty", "endless", "http", "https"].map(outcome);
            assert_eq!(outcomes, [answered, answered, refused, refused], "JDK {jdk}, {way}");
        }
    }
    Ok(())
}

#[test]
fn the_wait_for_a_connection_is_its_requests_whether_it_fails_or_not() -> Result<()> {
    let nobody = server::nowhere()?;
    let (mut program, origin) = (clients(17, &[])?, server::slow()?);
    program.ask(&format!("urlConnection read {origin}/empty"))?;
    let tracer = Tracer::start(&[&jvm(&program), ROOT, "--java-exclude=*SlowRoutes"])?;
    assert_eq!(program.ask(&format!("urlConnection read {origin}/far?open"))?, "");
    assert_eq!(program.ask(&format!("urlConnection read http://{nobody}/far?shut"))?, "failed");
    let trace = tracer.stop()?.trace;
    for name in ["GET /far?open", "GET /far?shut"] {
        let request = trace.only(name);
        assert!(request.inclusive_ns >= 150 * MILLISECOND, "{request:?}");
    }
    let caller = trace.parent(trace.only("GET /far?shut")).unwrap();
    assert!(caller.exclusive_ns + 150 * MILLISECOND <= caller.inclusive_ns, "{caller:?}");
    Ok(())
}

#[test]
fn a_streamed_body_counts_in_http_2_and_one_that_is_left_unread_ends_at_its_head() -> Result<()> {
    let (server, origin) = (Server::release("Tomcat 9", "9.0.111", &[])?, server::slow()?);
    let mut program = clients(25, &[])?;
    let tracer = Tracer::start(&[&jvm(&program), ROOT])?;
    program.ask(&format!("urlConnection leave {origin}/endless?left"))?;
    // The first upgrades the connection.
    for way in ["send", "sendAsync"] {
        let url = format!("{}/drip?drops=5&{way}", server.origin());
        assert_eq!(program.ask(&format!("{way} read {url}"))?, "drop".repeat(5));
    }
    program.ask(&format!("send close {}/drip?drops=1000", server.origin()))?;
    let is_printed = || tracer.program.stdout.text().contains("/endless?left").then_some(());
    eventually("the request that was left", is_printed)?;
    let trace = tracer.stop()?.trace;
    assert_has_its_body(&trace, "GET /drip?drops=5&send", "return", true);
    assert_has_its_body(&trace, "GET /drip?drops=5&sendAsync", "return", false);
    assert_eq!(trace.only("GET /drip?drops=1000").end, "return");
    let left = trace.only("GET /endless?left");
    let root = trace.lineage(left).last().unwrap();
    assert_eq!((left.status, &*left.end), (Some(200), "return"));
    assert!(left.start_ns + left.inclusive_ns <= root.start_ns + root.inclusive_ns, "{left:?}");
    Ok(())
}

#[test]
fn a_request_never_gets_a_second_traceparent() -> Result<()> {
    let origin = server::slow()?;
    let agent = fixtures::jars("agents").join("opentelemetry-javaagent-2.34.0.jar");
    let agent = format!("-javaagent:{}", agent.display());
    let quiet = ["traces", "metrics", "logs"].map(|it| format!("-Dotel.{it}.exporter=none"));
    let with_agent = [&agent, "-XX:TieredStopAtLevel=1", &quiet[0], &quiet[1], &quiet[2]];
    for (flags, own) in [(&[][..], ""), (&[], OWN_IDS), (&with_agent, "")] {
        let mut program = clients(17, flags)?;
        let tracer = Tracer::start(&[&jvm(&program), ROOT, "--propagate", &origin])?;
        let ask = |way| program.ask(format!("{way} read {origin}/ids?{way} {own}").trim());
        let received = ways(17).iter().map(ask).collect::<Result<Vec<_>>>()?;
        let trace = tracer.stop()?.trace;
        for (way, ids) in ways(17).iter().zip(received) {
            assert_eq!(ids.len(), OWN_IDS.len(), "{way} {flags:?} sent {ids:?}");
            assert!(own.is_empty() || ids == own, "{way} sent {ids}");
            let is_minted = ids[3..19] == ids[36..52];
            assert_eq!(is_minted, own.is_empty() && flags.is_empty(), "{way} {flags:?} sent {ids}");
            let recorded = &trace.only(&format!("GET /ids?{way}")).trace_id;
            assert_eq!(recorded.as_deref(), Some(&ids[3..35]), "{way} {flags:?}");
        }
    }
    Ok(())
}

#[test]
fn a_client_that_a_jdk_has_changed_gets_no_hook_and_is_named_and_the_other_is_traced() -> Result<()>
{
    let (folder, origin) = (paths::scratch()?, server::slow()?);
    let (class, modules) = ("java.base/sun/net/www/http/HttpClient.class", "lib/jvm/lib/modules");
    install::run(
        Command::new(fixtures::jdk_home(17).join("lib/jvm/bin/jimage"))
            .args(["extract", "--include", &format!("/{class}"), "--dir"])
            .args([folder.path(), &fixtures::jdk_home(17).join(modules)]),
    )?;
    // The method is private, so the class works as before under another name for it.
    let mut bytes = fs::read(folder.path().join(class))?;
    let name = bytes.windows(15).position(|text| text == b"parseHTTPHeader").unwrap();
    bytes[name] = b'P';
    fs::write(folder.path().join(class), bytes)?;
    let patch = format!("--patch-module=java.base={}/java.base", folder.path().display());

    let mut program = clients(17, &[&patch])?;
    let tracer = Tracer::start(&[&jvm(&program), ROOT, "--propagate", &origin])?;
    assert_eq!(program.ask(&format!("urlConnection read {origin}/ids?old"))?, "");
    assert_eq!(program.ask(&format!("send read {origin}/sized?new"))?, "ok");
    let done = tracer.stop()?;
    assert_eq!(names(done.trace.requests()), ["GET /sized?new"]);
    assert_has(&done.stderr, "requests by HttpURLConnection");
    assert_has(&done.stderr, "the hooks for JDK 17.");
    assert_has(&done.stderr, "it has no sun.net.www.http.HttpClient.parseHTTPHeader");
    Ok(())
}
