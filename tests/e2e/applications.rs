//! Applications that were not written for these tests, with no flags but the pid.

use std::{fs, net::TcpListener, process::Command};

use anyhow::Result;
use testbed::{
    fixtures, install, paths,
    program::{Program, eventually},
    server::{Server, get},
    tracer::{Tracer, js, jvm},
};

use crate::*;

fn assert_only_from(trace: &Trace, prefixes: &[&str]) {
    for call in trace.calls.iter().filter(|call| call.kind == "java") {
        assert!(prefixes.iter().any(|prefix| call.name.starts_with(prefix)), "{call:?}");
    }
}

#[test]
fn tomcats_own_examples() -> Result<()> {
    fixtures::debian(&["tomcat10-examples"]);
    let base = paths::scratch()?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    fs::create_dir(base.path().join("conf"))?;
    fs::copy(paths::app("examples/web.xml"), base.path().join("conf/web.xml"))?;
    fs::copy(paths::app("examples/server.xml"), base.path().join("conf/server.xml"))?;
    let tomcat = Program::start(
        Command::new(fixtures::system_java())
            .args(["-cp", "/usr/share/tomcat10/bin/*", "-Dcatalina.home=/usr/share/tomcat10"])
            .args([format!("-Dcatalina.base={}", base.path().display()), format!("-Dport={port}")])
            .arg("org.apache.catalina.startup.Bootstrap"),
    )?;
    let hello = "/examples/servlets/servlet/HelloWorldExample";
    eventually("Tomcat", || get(port, hello).ok().filter(|reply| reply.contains("Hello World")))?;

    let mut node = Program::node(24, &[], "client.js")?;
    let tracer = Tracer::start(&[&jvm(&tomcat), &js(&node)])?;
    let pages =
        [hello, "/examples/jsp/num/numguess.jsp?guess=5", "/examples/servlets/images/code.gif"];
    for page in pages {
        node.ask(&format!("run keptAlive http://127.0.0.1:{port}{page} 3 1"))?;
    }
    let trace = tracer.stop()?.trace;
    assert!(
        trace
            .requests()
            .iter()
            .all(|request| request.link.is_some() && request.status == Some(200))
    );
    let expected = [
        ("HelloWorldExample.doGet", 3),
        ("numguess_jsp._jspService", 3),
        ("NumberGuessBean.setGuess", 3),
    ];
    assert_counts(&trace, &expected, "");
    assert!(
        trace
            .calls
            .iter()
            .all(|call| !call.name.contains("catalina") && !call.name.contains("jasper"))
    );
    Ok(())
}

#[test]
fn spring_boot_with_default_flags() -> Result<()> {
    let server = Server::spring_boot(&fixtures::jdk_tool(21, "java"), &[])?;
    let untraced = server.get("/items?count=2000")?;
    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    assert_eq!(server.get("/items?count=2000")?.lines().last(), untraced.lines().last());
    let done = tracer.stop()?;
    assert_counts(
        &done.trace,
        &[("Shop$Items.list", 1), ("Shop$Prices.price", 2000), ("Shop$Item.cents", 2000)],
        "",
    );
    assert_only_from(&done.trace, &["com.example.shop."]);
    assert_has(&done.stderr, "in com.example.shop, beneath requests to Tomcat");
    assert_times_add_up(&done.trace, done.trace.only("GET /items?count=2000"));
    Ok(())
}

#[test]
fn the_demo_from_a_jar() -> Result<()> {
    let folder = paths::scratch()?;
    let jar = folder.path().join("app.jar");
    let mut pack = Command::new(fixtures::jdk_tool(17, "jar"));
    assert!(
        pack.arg("cf").arg(&jar).arg("-C").arg(fixtures::usercheck()).arg(".").status()?.success()
    );
    let class_path = format!("{}:{}/*", jar.display(), fixtures::jars("tomcat10").display());
    let server = Server::start(Command::new(fixtures::jdk_tool(25, "java")).args([
        "-cp",
        &class_path,
        "com.example.usercheck.Main",
        &paths::app("usercheck/web").to_string_lossy(),
    ]))?;
    let mut node = Program::ready(
        Command::new(fixtures::node(20))
            .arg(paths::app("usercheck/client.js"))
            .arg(server.origin()),
    )?;

    let tracer = Tracer::start(&[&js(&node), &jvm(&server.program), "--syscalls"])?;
    node.send("duke")?;
    eventually("the callback", || tracer.program.stdout.text().find("showResult"))?;
    let done = tracer.stop()?;
    let trace = &done.trace;
    let read = trace
        .named("read")
        .into_iter()
        .rfind(|call| call.detail.as_ref().is_some_and(|it| it.ends_with("/users.txt")));
    let callers: Vec<_> = trace.lineage(read.unwrap()).map(|call| call.kind.as_str()).collect();
    assert_eq!(callers, ["syscall", "java", "java", "http", "js"]);
    assert_only_from(trace, &["com.example.usercheck."]);
    for part in [
        "validateUserId  client.js:9",
        "▶ GET /validate?id=",
        "ValidationServlet.doGet",
        "▶ showResult",
    ] {
        assert_has(&done.stdout, part);
    }
    Ok(())
}

#[test]
fn a_sibling_module_is_picked_and_another_is_named_until_a_plus_adds_it() -> Result<()> {
    let (folder, classes) = (paths::scratch()?, install::compile("modules", 17, &[], &[])?);
    let jar = folder.path().join("app.jar");
    let mut pack = Command::new(fixtures::jdk_tool(17, "jar"));
    pack.arg("cfe").arg(&jar).args(["com.acme.shop.web.Main", "-C", &classes, "."]);
    assert!(pack.status()?.success());
    let mut java =
        Program::ready(Command::new(fixtures::jdk_tool(17, "java")).arg("-jar").arg(jar))?;
    for (flags, sends) in [(&[][..], 0), (&["--java-include=+com.acme.billing.*"], 1)] {
        let tracer = Tracer::start(&[&[&*jvm(&java)], flags].concat())?;
        java.ask("")?;
        let done = tracer.stop()?;
        assert_counts(
            &done.trace,
            &[("job", 1), ("place", 1), ("copy", 0), ("send", sends)],
            &done.stderr,
        );
        assert_eq!(
            done.stderr.contains("--java-include '+com.acme.billing.*'"),
            sends == 0,
            "{}",
            done.stderr
        );
    }
    Ok(())
}
