//! Secrets in URLs reach no output.

use anyhow::Result;
use testbed::{
    fixtures, paths,
    server::{Container, Server},
    tracer::{Tracer, ajaxtrace, jvm},
};

const SECRET: &str = "hunter2";

#[test]
fn no_output_has_a_urls_secret_and_masked_requests_are_linked() -> Result<()> {
    let long = format!("/jitter?a={}&next=", "a".repeat(2010));
    let targets = [
        ("/jitter?id=duke&keyword=hat&PHPSESSID=$", "/jitter?id=duke&keyword=hat&PHPSESSID=***"),
        ("/jitter?userPass=$&code=$&ticket=$", "/jitter?userPass=***&code=***&ticket=***"),
        ("/jitter?next=%2Freset%3Ftoken%3D$", "/jitter?next=***"),
        ("/jitter?url=https://bob:$@host/#$", "/jitter?url=***"),
        ("/jitter?user=%7B%22pin%22:%22$%22%7D", "/jitter?user=***"),
        ("/open/eyJhbGciOiJIUzI1NiJ9.e30.$/now", "/open/***/now"),
        (&format!("{long}https://bob:$$$$@host/"), &format!("{long}***…")),
    ];
    let server = Server::truth(Container::Tomcat10, 17, &[&format!("-Dpassword={SECRET}")])?;
    let program = [fixtures::node(24), paths::app("telemetry/secrets.mjs")];
    let program = program.map(|it| it.display().to_string());
    let urls = targets.map(|(target, _)| server.origin() + &target.replace('$', SECRET));
    let arguments: Vec<&str> =
        [SECRET].into_iter().chain(urls.iter().map(String::as_str)).collect();
    let mut command = ajaxtrace();
    command.arg(jvm(&server.program)).env("PASSWORD", SECRET);
    let done = Tracer::launch(&mut command, &program, &arguments)?.wait()?;

    let requests = done.trace.requests().into_iter().map(|it| (it.name.clone(), it.link.is_some()));
    assert_eq!(
        requests.collect::<Vec<_>>(),
        targets.map(|(_, kept)| (format!("GET {kept}"), true))
    );
    assert_eq!(
        done.trace.calls.iter().filter(|call| call.kind == "measure").count(),
        targets.len()
    );
    assert_eq!(done.trace.count("tagged"), 1);
    let mut outputs =
        vec![done.stdout.clone(), done.stderr.clone(), done.read(&["info", "t.ajt"])?];
    for format in ["json", "otlp", "chrome", "firefox"] {
        outputs.push(done.read(&["export", "--format", format, "t.ajt"])?);
    }
    for output in outputs {
        assert_eq!(output.lines().find(|line| line.contains(SECRET)), None);
    }
    Ok(())
}
