//! Each framework gives its own route. `causes.rs` has Spring MVC's.

use std::process::Command;

use anyhow::Result;
use testbed::{
    compat::releases,
    fixtures, install,
    server::{self, Server},
    tracer::{Finished, Tracer, js, jvm},
};

use crate::node_stacks::app;

/// Asks for each route with a name in the place of its last part.
fn check(command: &mut Command, is_java: bool, routes: &[&str]) -> Result<Finished> {
    let server = Server::start(command)?;
    let tracer =
        Tracer::start(&[&if is_java { jvm(&server.program) } else { js(&server.program) }])?;
    let paths =
        Vec::from_iter(routes.iter().map(|it| format!("{}/ann", it.rsplit_once('/').unwrap().0)));
    paths.iter().try_for_each(|path| server.get(path).map(drop))?;
    server.program.wait_until_idle()?;
    let done = tracer.stop()?;
    let found =
        paths.iter().map(|path| done.trace.only(&format!("GET {path}")).route.as_deref().unwrap());
    assert_eq!(Vec::from_iter(found), routes, "{command:?}: {}", done.stderr);
    let spans = done.read(&["export", "--format=otlp", "t.ajt"])?;
    assert!(
        spans.contains(&format!(
            r#"{{"key":"http.route","value":{{"stringValue":"{}"}}}}"#,
            routes[0]
        )),
        "{spans}"
    );
    Ok(done)
}

fn java() -> Command {
    let mut java = Command::new(fixtures::jdk_tool(21, "java"));
    java.arg("-XX:TieredStopAtLevel=1");
    java
}

#[test]
fn webflux_vertx_and_jax_rs() -> Result<()> {
    let [spring, reactor, vertx] = ["Spring WebFlux", "Reactor Netty", "Vert.x"].map(releases);
    for ((spring, reactor), vertx) in spring.iter().zip(&reactor).zip(&vertx) {
        let libraries = [
            &*format!("org.springframework:spring-webflux:{spring}"),
            &format!("org.springframework:spring-context:{spring}"),
            &format!("io.projectreactor.netty:reactor-netty-http:{reactor}"),
            &format!("io.vertx:vertx-web:{vertx}"),
        ];
        let start = ["-cp", &install::compile("routed", 17, &libraries, &[])?, "routed.Main"];
        check(java().args(start).arg("webflux"), true, &["/users/{name}", "/teams/{name}"])?;
        check(java().args(start).arg("vertx"), true, &["/users/:name", "/teams/:name"])?;
    }
    for release in releases("Quarkus") {
        let port = format!("-Dquarkus.http.port={}", server::nowhere()?.port());
        let flags = ["-Dquarkus.http.host=127.0.0.1", &port, "-jar"];
        check(java().args(flags).arg(fixtures::quarkus(&release)), true, &["/users/{name}"])?;
    }
    Ok(())
}

#[test]
fn express_fastify_and_next() -> Result<()> {
    let node = || Command::new(fixtures::node(24));
    for name in ["express", "fastify"] {
        for release in releases(&format!("`{name}`")) {
            let modules = install::from_npm(&[&format!("{name}@{release}")])?;
            let done = check(
                node().arg(app("frameworks.mjs")).arg(modules).arg(name),
                false,
                &["/users/:name"],
            )?;
            assert_eq!(done.trace.requests()[0].exception.as_ref().unwrap()["type"], "SyntaxError");
            assert!(done.read(&["export", "--format=otlp", "t.ajt"])?.contains("exception.type"));
        }
    }
    for release in releases("Next.js") {
        let routes = ["/users/[name]", "/teams/[name]", "/posts/[name]", "/api/tags/[name]"];
        check(
            node().arg(fixtures::next_server("stacks-node/next", &release)).arg(app("spell.cjs")),
            false,
            &routes,
        )?;
    }
    Ok(())
}
