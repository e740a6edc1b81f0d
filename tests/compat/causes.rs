//! `why` finds each problem that `tests/apps/planted` has, and none once they are cured.

use std::{fs, path::Path, process::Command, thread::sleep, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    compat, fixtures, install, paths,
    program::Program,
    services::PostgreSql,
    tab::{BROWSERS, Tab},
    tracer::{Finished, Tracer, ajaxtrace, js, jvm},
};

const SERVICE: &str = "planted/spring/src/main/java/com/example/billing/BillingService.java";

struct App {
    program: Program,
    origin: String,
    load: Program,
    _database: PostgreSql,
}

impl App {
    fn start(command: impl FnOnce(&PostgreSql) -> Result<Command>) -> Result<Self> {
        let database = PostgreSql::start()?;
        let mut program = Program::start(&mut command(&database)?)?;
        let origin = format!("http://127.0.0.1:{}", program.expect("ready")?);
        let load =
            Program::ready(Command::new(fixtures::node(24)).arg(paths::app("planted/load.mjs")))?;
        Ok(Self { program, origin, load, _database: database })
    }

    fn spring(jdk: u32, is_cured: bool, flags: &[&str]) -> Result<Self> {
        Self::start(|database| {
            let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
            java.args(["-XX:TieredStopAtLevel=1", &format!("-Dcured={is_cured}"), "-jar"])
                .arg(fixtures::billing());
            java.arg(format!("--spring.datasource.url={}", database.url())).args(flags);
            java.arg(format!(
                "--spring.datasource.hikari.maximum-pool-size={}",
                if is_cured { 10 } else { 2 }
            ));
            Ok(java)
        })
    }

    fn node(is_cured: bool) -> Result<Self> {
        Self::start(|database| {
            let mut node = Command::new(fixtures::node(24));
            node.env("NODE_PATH", install::from_npm(&["express@5", "pg@8"])?)
                .arg(paths::app("planted/service.cjs"));
            node.arg(database.port.to_string())
                .arg(fixtures::planted_page())
                .args(is_cured.then_some("cured"));
            Ok(node)
        })
    }

    /// Each is a line for `load.mjs`, with paths. Returns their statuses.
    fn drive(&mut self, lines: &[&str]) -> Result<Vec<String>> {
        lines
            .iter()
            .map(|line| self.load.ask(&line.replace(" /", &format!(" {}/", self.origin))))
            .collect()
    }

    fn use_billing(&mut self) -> Result<Vec<String>> {
        let crowd = |path| format!("together 3{}", format!(" {path}").repeat(10));
        let mut lines = ["/export", "/number", "/rate", "/mail"].map(crowd).to_vec();
        lines.extend(
            ["/invoices", "/revenue", "/tax", "/archive", "/retry", "/refunds/7"]
                .map(|it| format!("4 {it}")),
        );
        lines.extend(
            (0..4).flat_map(|_| ["6 /customers/acme", "1 /customers/globex"]).map(String::from),
        );
        self.drive(&Vec::from_iter(lines.iter().map(|it| &**it)))
    }

    fn use_service(&mut self) -> Result<Vec<String>> {
        self.drive(&["4 /orders", "4 /dashboard", "4 /coupons/spring", "5 /report /health"])
    }

    fn use_page(&self, tab: &mut Tab, query: &str) -> Result<()> {
        tab.navigate(&format!("{}/{query}", self.origin))?;
        tab.wait_for("document.getElementById('load')")?;
        sleep(Duration::from_secs(1));
        for (done, id) in (1..).zip(["load", "open", "sort"].repeat(2)) {
            tab.click(id)?;
            tab.wait_for(&format!("document.getElementById('done').textContent === '{done}'"))?;
        }
        Ok(())
    }
}

fn findings(done: &Finished) -> Result<Vec<Value>> {
    let mut all: Value = serde_json::from_str(&done.read(&["why", "--json", "t.ajt"])?)?;
    println!("{}", done.read(&["why", "t.ajt"])?);
    Ok(serde_json::from_value(all["findings"].take())?)
}

fn line_of(file: &str, text: &str) -> usize {
    1 + fs::read_to_string(paths::app(file))
        .unwrap()
        .lines()
        .position(|it| it.contains(text))
        .unwrap()
}

/// Each is a kind, some of its subject, its function, and the text of its line in the file.
fn check_finding(found: &Value, file: &str, [kind, subject, function, text]: [&str; 4]) {
    assert_eq!(found["kind"], kind, "{found}");
    assert!(found["subject"].as_str().unwrap().contains(subject), "{found}");
    let place = &found["where"];
    if !function.is_empty() {
        assert!(place["name"].as_str().unwrap().ends_with(function), "{found}");
        assert_eq!(
            Path::new(place["file"].as_str().unwrap()).file_name(),
            Path::new(file).file_name()
        );
        assert_eq!(place["line"], line_of(file, text), "{found}");
    }
}

fn check_first(findings: &[Value], file: &str, route: &str, expected: [&str; 4]) {
    let first = findings.iter().find(|it| it["route"] == format!("GET {route}"));
    check_finding(first.unwrap_or_else(|| panic!("nothing was found in {route}")), file, expected);
}

/// The first run finds the program cold, and each has a new attach.
fn check_cured(mut trace: impl FnMut() -> Result<Finished>) -> Result<Finished> {
    let mut runs = Vec::new();
    for _ in 0..if compat::is_long() { 10 } else { 1 } {
        runs.push(trace()?);
        assert_eq!(findings(runs.last().unwrap())?, [] as [Value; 0]);
    }
    Ok(runs.pop().unwrap())
}

#[test]
fn each_problem_of_a_spring_application_is_first_on_its_route_and_none_is_left_once_cured()
-> Result<()> {
    let cured = check_cured(|| {
        // A new one each time, as a warm-up is what is most easily taken for a problem.
        let mut app = App::spring(17, true, &[])?;
        let tracer = Tracer::start(&[&jvm(&app.program)])?;
        app.use_billing()?;
        tracer.stop()
    })?;
    for jdk in [17, 25] {
        let mut app = App::spring(jdk, false, &[])?;
        let untraced = app.use_billing()?;
        let tracer = Tracer::start(&[&jvm(&app.program)])?;
        assert_eq!(app.use_billing()?, untraced);
        let done = tracer.stop()?;
        let found = findings(&done)?;
        for (route, expected) in [
            (
                "/invoices",
                ["repeated-query", "invoice_lines", "BillingService.summarise", "sizes = new"],
            ),
            ("/revenue", ["slow-query", "pg_sleep", "BillingService.revenue", "'cached'"]),
            ("/tax", ["hot-function", "tax", "BillingService.tax", "long rounds"]),
            ("/export", ["pool-wait", "Hikari", "", ""]),
            ("/number", ["lock-wait", "Counter", "BillingService.nextNumber", "synchronized"]),
            ("/rate", ["lock-wait", "ReentrantLock", "BillingService.rate", "rates.lock"]),
            ("/archive", ["gc-pause", "", "BillingService.archive", "// Collects."]),
            ("/mail", ["queueing", "mailer-*", "BillingService.mail", "mailer.submit"]),
            ("/retry", ["sleep", "", "BillingService.pause", "// Sleeps."]),
            (
                "/refunds/{id}",
                [
                    "exception",
                    "java.lang.IllegalStateException",
                    "BillingService.refund",
                    "throw new",
                ],
            ),
            ("/customers/{name}", ["tail", "pg_sleep", "BillingService.history", "globex"]),
        ] {
            check_first(&found, SERVICE, route, expected);
        }
        assert!(
            done.stdout.contains("\n3. ")
                && done.stdout.contains("more findings: ajaxtrace why t.ajt")
        );
        assert!(
            done.read(&["why", "t.ajt", "--route=/rate"])?
                .contains("held by BillingService.pause on http-nio")
        );
        let flow = done.read(&["flow", "t.ajt", "--route=/invoices"])?;
        for step in ["Invoices.findAll", "begin transaction", "serialise the reply", "×60"] {
            assert!(flow.contains(step), "no {step} in\n{flow}");
        }
        assert!(!done.trace.named("filters").is_empty());
        assert!(done.trace.calls.iter().all(|it| it.values.is_none()));
        assert!(!fs::read_to_string(done.folder().join("t.json"))?.contains("is not paid"));

        let check = |old: &Finished, new: &Finished| {
            let files = [old, new].map(|it| it.folder().join("t.ajt"));
            ajaxtrace()
                .args(["check", "--baseline"])
                .args(files)
                .output()
                .map(|it| it.status.code())
        };
        assert_eq!([check(&cured, &done)?, check(&done, &cured)?], [Some(3), Some(0)]);
    }
    Ok(())
}

#[test]
fn a_spring_application_tells_its_values_and_the_waits_of_any_thread() -> Result<()> {
    for (jdk, is_virtual) in [(17, false), (21, true), (25, true)] {
        let mut app =
            App::spring(jdk, false, &[&format!("--spring.threads.virtual.enabled={is_virtual}")])?;
        let lines =
            ["1 /customers/globex /refunds/7", &format!("together 2{}", " /number".repeat(24))];
        let untraced = app.drive(&lines)?;
        let tracer = Tracer::start(&[
            &jvm(&app.program),
            "--values=history",
            "--values=BillingService.refund",
        ])?;
        assert_eq!(app.drive(&lines)?, untraced);
        let trace = tracer.stop()?.trace;
        let history = trace.only("BillingService.history");
        assert_eq!(history.values, Some(json!(["globex", 2024])));
        assert!(
            trace
                .subtree(history)
                .iter()
                .any(|it| it.kind == "sql" && it.values == Some(json!([0.15])))
        );
        assert_eq!(
            trace.only("BillingService.refund").exception.as_ref().unwrap()["message"],
            "invoice 7 is not paid"
        );
        assert_eq!((trace.count("BillingService.nextNumber"), trace.count("sleep")), (48, 48));
        for wait in
            trace.named("lock").iter().filter(|it| it.detail.as_ref().unwrap().contains("Counter"))
        {
            assert!(
                trace.parent(wait).unwrap().is("nextNumber") && wait.end == "return",
                "{wait:?}"
            );
        }
        assert!(trace.count("lock") >= 24, "{jdk}");
        let waits_for_tomcat =
            trace.named("queue").iter().any(|it| it.detail.as_ref().unwrap().contains("exec-*"));
        assert_eq!(waits_for_tomcat, !is_virtual);
    }
    Ok(())
}

#[test]
fn each_problem_of_a_node_service_is_first_on_its_route_and_none_is_left_once_cured() -> Result<()>
{
    let mut app = App::node(true)?;
    check_cured(|| {
        let tracer = Tracer::start(&[&js(&app.program)])?;
        app.use_service()?;
        tracer.stop()
    })?;
    app = App::node(false)?;
    let untraced = app.use_service()?;
    let tracer = Tracer::start(&[&js(&app.program), "--values=listOrders"])?;
    assert_eq!(app.use_service()?, untraced);
    let done = tracer.stop()?;
    let found = findings(&done)?;
    for (route, expected) in [
        ("/orders", ["repeated-query", "as total", "listOrders", "function listOrders"]),
        ("/report", ["long-task", "render", "render", "function render"]),
        ("/health", ["queueing", "event loop", "", ""]),
        ("/dashboard", ["serial-requests", "GET /api/stock", "dashboard", "function dashboard"]),
        ("/coupons/:code", ["exception", "RangeError", "redeem", "throw new"]),
    ] {
        check_first(&found, "planted/service.cjs", route, expected);
    }
    let bound = done.trace.calls.iter().filter(|it| it.kind == "sql").map(|it| it.values.clone());
    assert_eq!(Vec::from_iter(bound.take(20)), Vec::from_iter((0..20).map(|id| Some(json!([id])))));
    Ok(())
}

#[test]
fn each_problem_of_a_react_page_is_found_and_none_is_left_once_cured() -> Result<()> {
    let app = App::node(true)?;
    for browser in BROWSERS {
        let trace = |query| {
            let mut tab = Tab::open(browser)?;
            let tracer = Tracer::start(&[&js(&app.program), &js(tab.browser())])?;
            app.use_page(&mut tab, query)?;
            tracer.stop()
        };
        let found = findings(&trace("")?)?;
        for expected in [
            ["repeated-request", "GET /api/items/:name", "loadItems", "function loadItems"],
            ["serial-requests", "GET /api/stock", "openOverview", "function openOverview"],
            ["long-task", "sortItems", "sortItems", "function sortItems"],
        ] {
            let own = found.iter().find(|it| it["kind"] == expected[0]).expect(expected[0]);
            check_finding(own, "front-ends/planted/src/main.jsx", expected);
        }
        assert_eq!(found.len(), 3);
        check_cured(|| trace("?cured"))?;
    }
    Ok(())
}

#[test]
fn the_report_leads_from_a_finding_to_its_line_in_both_browsers_at_any_width() -> Result<()> {
    let page = fixtures::Shop::start("angular-zone", false)?.folder.join("dist-zone");
    let app = App::spring(
        21,
        false,
        &[&format!("--spring.web.resources.static-locations=file:{}/", page.display())],
    )?;
    let mut tab = Tab::open("chromium")?;
    let tracer = Tracer::start(&[&jvm(&app.program), &js(tab.browser())])?;
    tab.navigate(&format!("{}/", app.origin))?;
    tab.wait_for("document.getElementById('load')")?;
    for _ in 0..3 {
        sleep(Duration::from_secs(1));
        tab.click("load")?;
    }
    sleep(Duration::from_secs(1));
    let done = tracer.stop()?;
    drop((tab, app));
    done.read(&["export", "--format=html", "-ot.html", "t.ajt"])?;
    for browser in BROWSERS {
        fixtures::browser(browser);
        let mut node = Command::new(fixtures::node(24));
        node.env("BROWSER", browser).arg(fixtures::npm_consumers().join("report.mjs")).arg("shop");
        install::run(node.args(["t.html", "t.json"].map(|it| done.folder().join(it))))?;
    }
    Ok(())
}
