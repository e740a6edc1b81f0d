//! What a JVM asks of other servers and of databases.

use anyhow::Result;
use testbed::{
    server::{Container, Server},
    services::PostgreSql,
    tracer::{Tracer, jvm},
};

use crate::{
    linking::{Pair, assert_all_linked},
    *,
};

fn ways(jdk: u32) -> &'static [&'static str] {
    if jdk >= 11 { &["urlConnection", "send", "sendAsync"] } else { &["urlConnection"] }
}

#[test]
fn javascript_a_jvm_and_another_jvm_are_one_flow() -> Result<()> {
    let last = Server::truth(Container::Jetty12, 21, &[])?;
    for (container, jdk) in
        [(Container::Tomcat9, 8), (Container::Tomcat10, 11), (Container::Tomcat11, 25)]
    {
        let mut pair = Pair::new(24, container, jdk)?;
        let tracer = pair.trace(&[&jvm(&last.program)])?;
        for way in ways(jdk) {
            pair.run(
                "keptAlive",
                &format!("/onward?by={way}&to={}/jitter", last.origin()),
                60,
                12,
            )?;
            pair.run(
                "keptAlive",
                &format!("/onward?by={way}&to={}/redirect", last.origin()),
                10,
                4,
            )?;
        }
        let done = tracer.stop()?;
        assert_all_linked(&done, ways(jdk).len() * (2 * 60 + 3 * 10), "socket");
        let trace = &done.trace;
        assert_eq!(trace.skipped, [0; 0]);
        for request in trace.requests().into_iter().filter(|it| it.origin == Some(last.origin())) {
            let first = trace.lineage(request).filter(|call| call.kind == "http").last().unwrap();
            let caller = trace.parent(request).unwrap();
            assert!(
                caller.is("Onward.connect") || caller.is("HttpClientSender.send"),
                "{caller:?}"
            );
            assert_eq!(
                (request.is_async, &*request.end),
                (first.name.contains("sendAsync"), "return")
            );
        }
    }
    Ok(())
}

#[test]
fn a_request_that_blocks_has_its_callers_wait_and_one_that_times_out_has_thrown() -> Result<()> {
    let (first, last) = (
        Server::truth(Container::Tomcat10, 17, &[])?,
        Server::truth(Container::Tomcat10, 17, &[])?,
    );
    let ask =
        |way, millis| first.get(&format!("/onward?by={way}&to={}/sleep?n={millis}", last.origin()));
    ways(17).iter().try_for_each(|way| ask(way, 1).map(drop))?;
    let tracer = Tracer::start(&[&jvm(&first.program), &jvm(&last.program), "--syscalls"])?;
    for way in &ways(17)[..2] {
        assert!(ask(way, 400)?.ends_with("ok") && ask(way, 1700)?.ends_with("failed"));
    }
    let trace = tracer.stop()?.trace;
    let waited = trace.named("GET /sleep?n=400");
    assert_eq!(waited.len(), 2);
    for request in waited {
        let caller = trace.parent(request).unwrap();
        let nested = trace.children(caller).into_iter().filter(|call| call.kind == "syscall");
        let own = caller.exclusive_ns + nested.map(|call| call.inclusive_ns).sum::<u64>();
        assert!(request.inclusive_ns > 400 * MILLISECOND && own < 300 * MILLISECOND, "{caller:?}");
    }
    let given_up = trace.named("GET /sleep?n=1700");
    let ends: Vec<_> =
        given_up.iter().map(|call| (&*call.end, call.status, call.link.is_some())).collect();
    assert_eq!(ends, [("throw", None, true); 2]);
    Ok(())
}

#[test]
fn statements_show_their_sql_without_its_literals() -> Result<()> {
    let postgresql = PostgreSql::start()?;
    for database in ["jdbc:h2:mem:test".to_owned(), postgresql.url()] {
        let server = Server::truth(Container::Tomcat10, 21, &[&format!("-Ddatabase={database}")])?;
        assert!(server.get("/query")?.ends_with('3'));
        let tracer = Tracer::start(&[&jvm(&server.program)])?;
        assert!(server.get("/query")?.ends_with('3'));
        let done = tracer.stop()?;
        let statements = done.trace.children(done.trace.only("Onward.query"));
        assert!(
            statements
                .iter()
                .all(|call| call.kind == "sql" && done.trace.children(call).is_empty())
        );
        assert_eq!(
            statements.iter().map(|call| (&*call.name, &*call.end)).collect::<Vec<_>>(),
            [
                ("(a statement that was prepared before tracing began)", "return"),
                ("insert into users values (?, ?)", "return"),
                ("insert into users values (?, ?)", "return"),
                ("COMMIT", "return"),
                ("select nothing from nowhere", "throw"),
                ("ROLLBACK", "return"),
                ("select count(*) from users where name <> ?", "return"),
            ]
        );
        let saved = done.read(&["export", "--format=json", "t.ajt"])?;
        assert!(!(saved + &done.stdout + &done.stderr).contains("hunter"));
    }
    Ok(())
}
