//! A page's server gets the same requests, and the page the same bytes.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::Value;
use testbed::{
    browser::{Chromium, Firefox, Site},
    compat::releases,
    paths,
    program::eventually,
    trace::{Call, Trace},
    tracer::{Finished, Tracer, ajaxtrace, js},
};

/// Only the first is traced.
struct Sites {
    own: Site,
    other: Site,
    /// How many requests of each belong to earlier visits.
    earlier: [usize; 2],
}

struct Visit {
    results: Value,
    /// Sorted, and without `ajaxtrace-id`.
    requests: Vec<String>,
    /// The URLs of those that had one.
    identified: Vec<String>,
    download: String,
}

impl Sites {
    fn start() -> Result<Self> {
        let other = Site::start("", None)?;
        Ok(Self { own: Site::start(&other.origin(), None)?, other, earlier: [0; 2] })
    }

    /// Waits until the page has done all. The browser's home is the folder, or one within it.
    fn visit(&mut self, folder: &Path) -> Result<Visit> {
        let results = self.own.results()?;
        let saved = |home: &Path| fs::read_to_string(home.join("Downloads/attached.html")).ok();
        let download = eventually("the download", || {
            let homes = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
            homes.chain([folder.to_owned()]).find_map(|it| saved(&it)).filter(|it| !it.is_empty())
        })?;
        let (mut requests, mut identified) = (Vec::new(), Vec::new());
        for (site, earlier) in [&self.own, &self.other].into_iter().zip(&mut self.earlier) {
            let heard = site.heard();
            for mut request in heard[std::mem::replace(earlier, heard.len())..].iter().cloned() {
                if request["headers"].as_object_mut().unwrap().remove("ajaxtrace-id").is_some() {
                    identified.push(request["url"].as_str().unwrap().to_owned());
                }
                requests.push(request.to_string());
            }
        }
        requests.sort();
        // A browser looks for a service worker's update at times of its own.
        requests.dedup_by(|one, other| one == other && is_for_service_worker(one));
        Ok(Visit { results, requests, identified, download })
    }

    /// Also checks that it is the same as the plain one.
    fn traced_visit(&mut self, browser: &str, plain: &Visit) -> Result<(Visit, Finished)> {
        let folder = paths::scratch()?;
        let mut command = ajaxtrace();
        command.args(["--open", &self.own.origin(), "--browser", browser, "--headless", "--full"]);
        let tracer =
            Tracer::start_with(command.arg(js(&self.own.program)).env("TMPDIR", folder.path()))?;
        let traced =
            self.visit(folder.path()).map_err(|it| it.context(tracer.program.stderr.text()))?;
        let is_over = || tracer.program.stdout.text().contains("lastOfAll").then_some(());
        eventually("the page's last call", is_over)?;
        let done = tracer.stop()?;

        for (step, result) in plain.results.as_object().unwrap() {
            assert!(!result.to_string().contains("failed: "), "{step}: {result}");
            assert_eq!(&traced.results[step], result, "{step}");
        }
        let lacking = |one: &Visit, other: &Visit| -> Vec<String> {
            let count = |visit: &Visit, it| visit.requests.iter().filter(|&own| own == it).count();
            one.requests.iter().filter(|&it| count(one, it) > count(other, it)).cloned().collect()
        };
        assert_eq!(lacking(&traced, plain), lacking(plain, &traced), "{}", done.stderr);
        assert_eq!(traced.download, plain.download);
        assert_eq!(done.trace.lost_events, 0);
        Ok((traced, done))
    }
}

fn is_for_service_worker(request: &str) -> bool {
    request.contains("/served/worker.js")
}

fn assert_is_claimed(trace: &Trace, runtime: &str, line: &str) {
    let process = trace.processes.iter().find(|process| process["runtime"] == runtime).unwrap();
    let major = process["version"].as_str().unwrap().split('.').next().unwrap();
    // Debian moves on to the next release, which the short form must not fail for.
    let is_claimed = releases(line).iter().any(|release| release == major);
    assert!(is_claimed || !testbed::compat::is_long(), "the manual does not name {line} {major}");
}

fn assert_made_by<'a>(trace: &'a Trace, request: &str, caller: &str, status: u16) -> &'a Call {
    let request = trace.only(request);
    assert!(trace.lineage(request).any(|call| call.is(caller)), "{request:?}");
    assert_eq!((request.status, &*request.end), (Some(status), "return"), "{request:?}");
    assert!(request.link.is_some(), "{request:?}");
    request
}

#[test]
fn a_page_in_chromium_sends_and_gets_the_same_bytes() -> Result<()> {
    let mut sites = Sites::start()?;
    let chromium = Chromium::start(&[&sites.own.origin()])?;
    let plain = sites.visit(chromium.home())?;
    drop(chromium);
    let (traced, Finished { trace, stdout, stderr, .. }) =
        sites.traced_visit("chromium", &plain)?;
    assert_is_claimed(&trace, "chromium", "Chromium");

    let is_identified = |url: &str| traced.identified.iter().any(|it| it == url);
    assert!(is_identified("/binary") && is_identified("/landed"));
    assert!(!["/away", "/from-worker", "/own"].into_iter().any(is_identified));

    let request = assert_made_by(&trace, "PUT /created", "preflighted", 201);
    let preflight = assert_made_by(&trace, "OPTIONS /created", "preflighted", 204);
    assert_eq!(preflight.parent, Some(request.id));
    assert_made_by(&trace, "POST /binary", "binary", 200);
    assert_made_by(&trace, "POST /landed", "redirected", 200);
    assert_made_by(&trace, "PUT /request", "withRequest", 200);
    assert_made_by(&trace, "GET /empty", "empty", 204);
    assert_made_by(&trace, "GET /own", "ownTraceparent", 200);
    assert!(!assert_made_by(&trace, "POST /blocking", "blocking", 200).is_async);
    assert!(trace.only("GET /routed").cached);
    assert!(["GET /image", "GET /font"].iter().all(|name| trace.only(name).link.is_some()));
    let cached = trace.named("GET /cached.js").into_iter().map(|request| request.cached);
    assert_eq!(cached.collect::<Vec<_>>(), [false, true, true]);
    let is_handler = |it: &Call| it.file.iter().any(|file| file.ends_with("/latin-entities"));
    assert!(trace.named("onload").into_iter().any(is_handler));

    for function in ["inline", "slow", "quick", "marked", "gzipped", "asked", "imported"] {
        assert_eq!(trace.count(function), 1, "{function}: {stderr}");
    }
    assert_eq!(trace.count("early"), 2, "{stderr}");
    let skipped = Value::from(trace.skipped.clone()).to_string();
    assert!(trace.count("boxed") == 1 || skipped.contains("/boxed.js"), "{skipped}");
    let listed = [
        "/streamed",
        "/pinned.js",
        "/written.js",
        "/passed.js",
        "/latin-bytes",
        "/latin.js",
        "/stored.js",
        "/served/worker.js",
        "/served/\"",
        "a data: URL",
    ];
    for name in listed {
        assert!(skipped.contains(name), "{name} is not in {skipped}");
    }
    assert!(![skipped, stdout, stderr].concat().contains("hunter2"));
    Ok(())
}

#[test]
fn a_page_in_firefox_sends_and_gets_the_same_bytes() -> Result<()> {
    let mut sites = Sites::start()?;
    let firefox = Firefox::showing(&sites.own.origin())?;
    let plain = sites.visit(firefox.home())?;
    drop(firefox);
    let (traced, Finished { trace, stdout, stderr, .. }) = sites.traced_visit("firefox", &plain)?;
    assert_is_claimed(&trace, "firefox", "Firefox ESR");

    assert_eq!(traced.identified, [""; 0]);
    assert_made_by(&trace, "PUT /created", "preflighted", 201);
    assert_eq!(trace.only("OPTIONS /created").status, Some(204));
    assert!(!assert_made_by(&trace, "POST /blocking", "blocking", 200).is_async);
    let files = trace.calls.iter().filter_map(|call| call.file.clone()).collect();
    assert!(![files, stdout, stderr].concat().contains("hunter2"));
    Ok(())
}
