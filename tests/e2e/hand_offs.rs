//! Work that a request hands to other threads. Each piece spells its request's number.

use anyhow::Result;
use testbed::{
    fixtures,
    server::{Container, Server},
    soak::WAYS,
    tracer::{Tracer, jvm},
};

use crate::{
    linking::{Pair, assert_all_linked, assert_no_mixing},
    *,
};

fn pieces<'a>(trace: &'a Trace, request: &'a Call) -> Vec<&'a Call> {
    trace.subtree(request).into_iter().filter(|call| call.is("HandOffs.work")).collect()
}

#[test]
fn every_kind_of_hand_off_stays_under_its_own_request() -> Result<()> {
    let setups = [
        (Container::Tomcat9, 8, &["-Xverify:all"][..]),
        (Container::Jetty9, 11, &[]),
        (Container::Tomcat10, 17, &[]),
        (Container::Jetty12, 21, &["-Xverify:all"]),
        (Container::Tomcat11, 25, &["-Dvirtual=true"]),
    ];
    for (container, jdk, flags) in setups {
        let mut pair = Pair::with(24, Server::truth(container, jdk, flags)?)?;
        let ways = || WAYS.iter().filter(|(way, _)| jdk >= 21 || *way != "virtualThread");
        // So that the pools' workers are waiting before the attach.
        pair.run("keptAlive", "/hand?by=submit", 4, 4)?;
        let tracer = pair.trace(&[])?;
        for (way, _) in ways() {
            pair.run("keptAlive", &format!("/hand?by={way}"), 48, 16)?;
        }
        let done = tracer.stop()?;
        assert_all_linked(&done, 48 * ways().count(), "socket");
        assert_eq!(done.trace.skipped, [0; 0], "{container:?}");
        for &(way, expected) in ways() {
            for request in done.trace.named(&format!("GET /hand?by={way}")) {
                assert_eq!(request.status, Some(200));
                assert_eq!(pieces(&done.trace, request).len(), expected, "{container:?} {way}");
            }
        }
        for request in done.trace.named("GET /hand?by=execute") {
            let task = done.trace.parent(pieces(&done.trace, request)[0]).unwrap();
            let caller = done.trace.parent(task).unwrap();
            assert!(task.is_async && caller.is("HandOffs.run") && caller.tid != task.tid);
        }
    }
    Ok(())
}

#[test]
fn work_that_outlives_its_request_is_a_later_part_of_its_flow() -> Result<()> {
    let mut pair = Pair::new(22, Container::Tomcat10, 17)?;
    let tracer = pair.trace(&[])?;
    pair.run("keptAlive", "/hand?by=forgotten", 20, 20)?;
    pair.server.get("/sleep?n=500")?;
    let trace = tracer.stop()?.trace;
    let requests = trace.named("GET /hand?by=forgotten");
    assert_eq!(requests.len(), 20);
    for request in requests {
        assert_no_mixing(&trace, request);
        assert!(pieces(&trace, request)[0].start_ns > request.start_ns + 300 * MILLISECOND);
    }
    Ok(())
}

#[test]
fn work_that_cannot_be_told_apart_is_nobodys_and_that_is_said() -> Result<()> {
    let mut pair = Pair::new(22, Container::Tomcat10, 17)?;
    let tracer = pair.trace(&[])?;
    for way in ["ownQueue", "timer"] {
        pair.run("keptAlive", &format!("/hand?by={way}"), 100, 16)?;
    }
    let done = tracer.stop()?;
    assert_all_linked(&done, 200, "socket");
    assert_counts(&done.trace, &[("HandOffs.work", 200)], "");
    assert!(done.trace.requests().iter().all(|request| pieces(&done.trace, request).is_empty()));
    assert_has(&done.stderr, "it is in flows of its own");

    let tracer = pair.trace(&[])?;
    pair.run("keptAlive", "/hand?by=sharedRunnable", 1000, 32)?;
    let done = tracer.stop()?;
    assert_all_linked(&done, 1000, "socket");
    assert_has(&done.stderr, "a Runnable that several calls had queued at once");
    Ok(())
}

#[test]
fn spring_boot_follows_its_async_methods_with_and_without_virtual_threads() -> Result<()> {
    for is_virtual in [false, true] {
        let flag = format!("-Dspring.threads.virtual.enabled={is_virtual}");
        let server = Server::spring_boot(&fixtures::jdk_tool(21, "java"), &[&flag])?;
        let tracer = Tracer::start(&[&jvm(&server.program)])?;
        let sent = (1..=20)
            .map(|count| testbed::server::send(server.port, &format!("/later?count={count}")));
        for mut reply in sent.collect::<Result<Vec<_>>>()? {
            std::io::copy(&mut reply, &mut std::io::sink())?;
        }
        let trace = tracer.stop()?.trace;
        for count in 1..=20 {
            let calls = trace.subtree(trace.only(&format!("GET /later?count={count}")));
            assert_eq!(calls.iter().filter(|call| call.is("price")).count(), count, "{flag}");
            assert!(calls.iter().any(|call| call.is("priceAll") && call.is_async));
        }
    }
    Ok(())
}
