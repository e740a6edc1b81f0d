//! TLS, HTTP/2 and nginx between the client and the server.

use anyhow::Result;
use testbed::{
    server::{Container, Server},
    services::{Keys, Nginx},
    tracer::jvm,
};

use crate::{
    linking::{Pair, assert_all_linked, assert_no_mixing},
    *,
};

fn secure(keys: &Keys, container: Container, jdk: u32) -> Result<Server> {
    Server::truth(container, jdk, &["-Dhttp2=true", &keys.java_flags()[0]])
}

#[test]
fn through_nginx_tls_and_http2_are_linked_by_traceparent_and_else_unlinked_with_a_hint()
-> Result<()> {
    let (keys, mut pair) = (Keys::new()?, Pair::new(24, Container::Jetty9, 17)?);
    let nginx = Nginx::start(&keys, pair.server.port)?;
    let origin = nginx.origin();
    for flags in [&[][..], &["--propagate", &origin]] {
        let tracer = pair.trace(flags)?;
        for way in ["secure", "multiplexed"] {
            pair.node.ask(&format!("run {way} {origin}/jitter 150 32"))?;
        }
        let done = tracer.stop()?;
        if flags.is_empty() {
            assert!(done.trace.requests().iter().all(|request| request.link.is_none()));
            assert_has(&done.stderr, "300 requests were not linked");
            assert_has(&done.stderr, "--propagate");
        } else {
            assert_all_linked(&done, 300, "traceparent");
        }
    }
    Ok(())
}

#[test]
fn identical_requests_on_one_http2_connection_are_never_guessed() -> Result<()> {
    let keys = Keys::new()?;
    let mut pair = Pair::with(22, secure(&keys, Container::Tomcat11, 21)?)?;
    let origin = format!("https://127.0.0.1:{}", pair.server.port);
    for flags in [&[][..], &["--propagate", &origin]] {
        let tracer = pair.trace(flags)?;
        pair.node.ask(&format!("run multiplexed {origin}/jitter 300 32"))?;
        let done = tracer.stop()?;
        let mut sent = done.trace.requests();
        sent.retain(|request| request.origin.is_some());
        sent.iter().for_each(|request| _ = assert_no_mixing(&done.trace, request));
        let linked = sent.iter().filter(|request| request.link.is_some()).count();
        assert_eq!((sent.len(), linked == 300), (300, !flags.is_empty()), "{}", done.stderr);
        assert_eq!(done.stderr.contains("--propagate"), flags.is_empty());
    }
    Ok(())
}

#[test]
fn a_jvms_own_requests_link_over_tls_and_http2() -> Result<()> {
    let keys = Keys::new()?;
    let (last, trust) = (secure(&keys, Container::Tomcat10, 17)?, keys.java_flags());
    let first = Server::truth(Container::Tomcat10, 21, &[&trust[1], &trust[2]])?;
    let (mut pair, origin) = (Pair::with(24, first)?, format!("https://127.0.0.1:{}", last.port));
    let tracer = pair.trace(&[&jvm(&last.program), "--propagate", &origin])?;
    for way in ["urlConnection", "send", "sendAsync"] {
        pair.run("keptAlive", &format!("/onward?by={way}&to={origin}/jitter"), 60, 12)?;
    }
    let done = tracer.stop()?;
    assert_eq!(done.trace.requests().len(), 360, "{}", done.stderr);
    for request in done.trace.requests() {
        assert!(request.link.is_some(), "{request:?}\n{}", done.stderr);
        assert_no_mixing(&done.trace, request);
    }
    Ok(())
}
