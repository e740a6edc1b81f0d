//! A page in Chromium, and its server, see the same while traced.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{
    browser::{Chromium, Site},
    fixtures, paths,
    program::{Signal, eventually},
    tracer::{Tracer, js},
};

use crate::assert_has;

/// Has the page load again while ajaxtrace is stopped, and returns its report.
fn while_stopped(tracer: &Tracer, site: &mut Site) -> Result<serde_json::Value> {
    tracer.program.signal(Signal::STOP)?;
    let results = site.go().and_then(|()| site.results());
    tracer.program.signal(Signal::CONT)?;
    let is_said = || tracer.program.stderr.text().contains("went on without it").then_some(());
    eventually("word of the stop", is_said)?;
    results
}

#[test]
fn a_page_under_a_local_name_keeps_its_requests_even_while_ajaxtrace_is_stopped() -> Result<()> {
    let folder = paths::scratch()?;
    let pem = folder.path().join("site.pem");
    let mut openssl = fixtures::command("openssl");
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(' '));
    openssl.args(["-subj", "/CN=app.test", "-keyout", "-"]);
    let made = openssl.output()?;
    ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    std::fs::write(&pem, made.stdout)?;
    let secure = Site::start("", Some(&pem))?;
    let other = format!("https://127.0.0.1:{}", secure.port);
    let mut site = Site::start(&other, None)?;
    let chromium = Chromium::start(&[
        "--host-resolver-rules=MAP app.test 127.0.0.1",
        "--ignore-certificate-errors",
        &format!("http://app.test:{}/named", site.port),
    ])?;
    let plain = site.results()?;
    assert!(plain.as_array().unwrap().iter().all(|it| it.as_str().unwrap().starts_with("sha256-")));

    let tracer = Tracer::start(&[&js(&chromium.program), "--reload", "--propagate", &other])?;
    assert_eq!(site.results()?, plain);
    let upload = secure.heard().into_iter().rfind(|request| request["method"] == "POST").unwrap();
    assert_eq!(upload["headers"]["traceparent"].as_str().map(str::len), Some(55));
    eventually("the page's call", || tracer.program.stdout.text().contains("ask").then_some(()))?;
    assert_eq!(while_stopped(&tracer, &mut site)?, plain);
    let done = tracer.wait()?;
    assert_has(&done.stderr, "the inline scripts and handlers of http://app.test");
    assert_has(&done.stderr, "/worker.js: Chromium would take it for public");
    assert_eq!(done.trace.count("ask"), 1);
    Ok(())
}

#[test]
fn an_opened_page_waits_neither_for_a_source_map_nor_for_a_stopped_ajaxtrace() -> Result<()> {
    fixtures::browser("chromium");
    let mut site = Site::start("", None)?;
    let url = format!("{}/plain", site.origin());
    let tracer = Tracer::start(&["--open", &url, "--browser=chromium", "--headless"])?;
    let calls = || tracer.program.stdout.text().matches("loaded").count();
    assert_eq!(site.results()?, json!(["mapless"]));
    eventually("the page's call", || (calls() == 1).then_some(()))?;
    assert_eq!(while_stopped(&tracer, &mut site)?, json!(["mapless"]));
    // It takes the browser up again, in its own time.
    eventually("a load that is traced", || {
        site.go().and_then(|()| site.results()).unwrap();
        (calls() > 1).then_some(())
    })?;
    assert_has(&tracer.stop()?.stderr, "the source map of");
    Ok(())
}
