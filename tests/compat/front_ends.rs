//! A click in a real front end is one flow, in both browsers.

use std::{collections::BTreeSet, fs, process::Command, thread::sleep, time::Duration};

use anyhow::Result;
use serde_json::Value;
use testbed::{
    compat::{self, releases},
    fixtures::{self, Shop},
    install, paths,
    program::Program,
    tab::{BROWSERS, Tab},
    trace::{Call, Trace},
    tracer::{Finished, Tracer, ajaxtrace, js},
};

/// Its timers have fired by then.
const SETTLED: Duration = Duration::from_millis(1200);
const OBSERVE: &str = "void new PerformanceObserver((list) => { window.timing ??= list.getEntries().find((it) => it.name === 'click')?.duration; })
    .observe({ type: 'event', durationThreshold: 16 })";

fn visit(shop: &Shop, tab: &mut Tab) -> Result<()> {
    tab.navigate(&shop.url)?;
    tab.wait_for("document.getElementById('load')")?;
    sleep(SETTLED);
    Ok(())
}

fn trace(shop: &Shop, tab: &mut Tab) -> Result<Tracer> {
    let tracer = Tracer::start(&[&js(&shop.api), &js(tab.browser())])?;
    visit(shop, tab)?;
    Ok(tracer)
}

fn load_rows(tab: &mut Tab) -> Result<()> {
    tab.click("load")?;
    tab.wait_for("document.querySelectorAll('li').length === 304")?;
    sleep(SETTLED);
    Ok(())
}

fn flow_of(trace: &Trace, flow: u64) -> impl Iterator<Item = &Call> + Clone {
    trace.calls.iter().filter(move |call| call.flow == flow)
}

fn count<'a>(calls: impl Iterator<Item = &'a Call>, name: &str) -> u64 {
    calls.filter(|call| call.name == name).map(|call| call.count.unwrap_or(1)).sum()
}

fn check_click(name: &str, done: &Finished, counts: &Value) -> Result<()> {
    let (trace, request) = (&done.trace, done.trace.only("GET /api/rows"));
    let (click, id) = (flow_of(trace, request.flow), request.flow.to_string());
    let (row, caller) = match name {
        "react" => ("Row", "fetchRows"),
        "vue" => ("Row setup", "loadRows"),
        _ => ("Row", "loadRows"),
    };
    assert_eq!(trace.parent(request).map(|it| &*it.name), Some(caller));
    assert!(trace.subtree(request).iter().any(|call| call.is("listRows")), "it is not linked");
    let preflights = trace.named("OPTIONS /api/rows");
    let preflights: Vec<_> = preflights.iter().map(|it| (it.parent, it.link.is_some())).collect();
    assert_eq!(preflights, Vec::from_iter((name == "next").then_some((Some(request.id), true))));
    assert_eq!(count(click.clone(), "loadRows"), 1);
    assert_eq!(count(click.clone(), row), counts["Row"]);
    assert_eq!(count(click.clone(), "formatPrice"), counts["formatPrice"]);
    assert!(click.clone().any(|call| call.library.is_some()));
    let last_row = click.clone().filter(|call| call.name == row).last().unwrap();
    assert!(click.clone().any(|call| call.kind == "paint" && call.start_ns > last_row.start_ns));
    for call in trace.calls.iter().filter(|call| call.kind == "js") {
        let file = call.file.as_deref().unwrap_or_default();
        assert!(
            !["node_modules", "fastbuild", "@vite"].iter().any(|it| file.contains(it)),
            "{call:?}"
        );
    }
    let printed = done.read(&["flow", "t.ajt", "--trigger=click button#load"])?;
    assert_eq!(printed, done.read(&["flow", "t.ajt", "--flow", &id])?);
    assert!(printed.lines().count() <= 40 && !printed.contains("(part)"));

    let actions: Value = serde_json::from_str(&done.read(&["actions", "t.ajt", "--json"])?)?;
    let rows = actions["actions"].as_array().unwrap();
    let row = rows.iter().find(|it| it["flow"] == request.flow).unwrap();
    assert_eq!(
        [&row["trigger"], &row["element"], &row["handler"]],
        ["click", "button#load", "loadRows"]
    );
    Ok(())
}

/// Next.js's development server sends some of a page over its socket, so the first render is no one's.
fn check_load(done: &Finished, has_render: bool) {
    let requests = done.trace.requests();
    let is_document = |call: &&&Call| call.trigger.as_deref() == Some("navigation");
    let document = *requests.iter().rfind(is_document).unwrap();
    let is_script = |call: &&&Call| call.start_ns > document.start_ns && call.name.ends_with(".js");
    assert!(requests.iter().filter(is_script).all(|call| call.flow == document.flow));
    let first_render = |call: &Call| call.name.starts_with("ShopList");
    assert!(!has_render || flow_of(&done.trace, document.flow).any(first_render));
}

/// The render that two clicks share must be in the flow of neither.
fn check_shared_render(trace: &Trace) {
    let flows = ["addOne", "addTwo"].map(|name| trace.only(name).flow);
    assert_ne!(flows[0], flows[1]);
    let elements = flows.map(|flow| flow_of(trace, flow).find_map(|call| call.element.as_deref()));
    assert_eq!(elements, [Some("button#first"), Some("button[data-testid=second]")]);
    let since = trace.only("addTwo").start_ns;
    let is_render =
        |call: &&Call| call.name.starts_with("ShopList") && !call.name.contains("listener");
    let renders: Vec<_> =
        trace.calls.iter().filter(is_render).filter(|it| it.start_ns > since).collect();
    assert!(!renders.is_empty());
    // With zone.js each click has a render of its own.
    let has_own = flow_of(trace, flows[0]).any(|call| is_render(&call) && call.start_ns < since);
    assert!(has_own || renders.iter().all(|call| !flows.contains(&call.flow)), "{renders:?}");
}

fn check(name: &str, is_development: bool) -> Result<()> {
    let shop = Shop::start(name, is_development)?;
    for browser in BROWSERS {
        let mut tab = Tab::open(browser)?;
        let tracer = trace(&shop, &mut tab)?;
        load_rows(&mut tab)?;
        let counts = tab.run("window.counts ?? window.wrappedJSObject.counts")?;
        tab.run("document.querySelectorAll('#first, [data-testid]').forEach((it) => it.click())")?;
        tab.wait_for("document.getElementById('total').textContent === 'Total 3'")?;
        sleep(SETTLED);
        let done = tracer.stop()?;
        println!(
            "{name} in {browser}\n{}{}",
            done.stdout.split("CALLS").next().unwrap(),
            done.stderr
        );
        check_click(name, &done, &counts)?;
        check_load(&done, !(name == "next" && is_development));
        check_shared_render(&done.trace);
    }
    Ok(())
}

/// The development servers of all but React are left to the long form.
fn check_both_builds(name: &str) -> Result<()> {
    check(name, false)?;
    if name == "react" || compat::is_long() { check(name, true) } else { Ok(()) }
}

#[test]
fn react_with_tanstack_query_and_axios() -> Result<()> {
    check_both_builds("react")
}

#[test]
fn vue_with_hot_reloading() -> Result<()> {
    check_both_builds("vue")?;
    check_hot_reloading()
}

#[test]
fn angular_with_and_without_zones() -> Result<()> {
    ["angular-zone", "angular-zoneless"].into_iter().try_for_each(check_both_builds)
}

#[test]
fn next_across_origins() -> Result<()> {
    check_both_builds("next")
}

#[test]
fn patterns_name_a_maps_sources() -> Result<()> {
    let shop = Shop::start("vue", false)?;
    for browser in BROWSERS {
        let mut tab = Tab::open(browser)?;
        let tracer =
            Tracer::start(&[&js(tab.browser()), "--js-include=src/*.vue", "--js-exclude=Row.vue"])?;
        visit(&shop, &mut tab)?;
        load_rows(&mut tab)?;
        let done = tracer.stop()?;
        let functions = done.trace.calls.iter().filter(|call| call.kind == "js");
        let files: BTreeSet<_> =
            functions.filter_map(|it| it.file.as_ref()?.rsplit('/').next()).collect();
        assert_eq!(Vec::from_iter(files), ["ShopList.vue"], "{}", done.stderr);
        assert!(!done.stderr.contains("the pattern src"), "{}", done.stderr);
    }
    Ok(())
}

#[test]
fn a_header_may_name_the_map_and_a_bundle_without_one_is_named() -> Result<()> {
    for (browser, maps) in BROWSERS.into_iter().flat_map(|it| [(it, "header"), (it, "none")]) {
        let (shop, mut tab) = (Shop::with_maps("vue", maps)?, Tab::open(browser)?);
        let tracer = trace(&shop, &mut tab)?;
        let done = tracer.stop()?;
        assert_eq!(done.trace.count("ShopList setup"), u64::from(maps == "header"), "{browser}");
        assert_eq!(done.stderr.contains("build it with source maps"), maps == "none", "{browser}");
    }
    Ok(())
}

#[test]
fn a_slow_click_ends_when_event_timing_says() -> Result<()> {
    let shop = Shop::start("vue", false)?;
    let mut tab = Tab::open("chromium")?;
    let tracer = trace(&shop, &mut tab)?;
    tab.run("first.addEventListener('click', () => document.body.insertAdjacentHTML('beforeend', '<p>a <b>b</b></p>'.repeat(5000)))")?;
    tab.run(OBSERVE)?;
    tab.click("first")?;
    tab.wait_for("window.timing")?;
    let waited = tab.run("timing")?.as_f64().unwrap();
    sleep(SETTLED);
    let done = tracer.stop()?;
    let actions = done.read(&["actions", "t.ajt", "--json", "--trigger=*#first"])?;
    let total =
        serde_json::from_str::<Value>(&actions)?["actions"][0]["total_ns"].as_f64().unwrap();
    // Event Timing rounds to 8 ms.
    assert!((total / 1e6 - waited).abs() <= 8.0, "{waited} {}", done.stdout);
    let flow = done.trace.only("addOne").flow;
    assert!(
        ["style", "layout", "paint"].iter().all(|name| count(flow_of(&done.trace, flow), name) > 0)
    );
    Ok(())
}

fn check_hot_reloading() -> Result<()> {
    let shop = Shop::start("vue", true)?;
    let file = shop.folder.join("src/ShopList.vue");
    let source = fs::read_to_string(paths::app("front-ends/vue/src/ShopList.vue"))?;
    for browser in BROWSERS {
        let mut tab = Tab::open(browser)?;
        let tracer = trace(&shop, &mut tab)?;
        tab.run("document.body.dataset.kept = 'yes'")?;
        fs::write(&file, source.replace(">Load<", &format!(">{browser}<")))?;
        let reloaded =
            tab.wait_for(&format!("document.getElementById('load').textContent === '{browser}'"));
        let loaded = reloaded.and_then(|()| load_rows(&mut tab));
        let is_same_page = tab.run("document.body.dataset.kept")? == "yes";
        fs::write(&file, &source)?;
        assert!(loaded.is_ok() && is_same_page, "{loaded:?}");
        let trace = tracer.stop()?.trace;
        assert_eq!(
            (trace.count("Row setup"), trace.only("GET /api/rows").link.is_some()),
            (304, true)
        );
    }
    Ok(())
}

#[test]
fn playwrights_tests_name_their_flows_and_keep_their_results() -> Result<()> {
    fixtures::browser("chromium");
    let shop = Shop::start("react", false)?;
    let modules = install::from_npm(&[&format!("@playwright/test@{}", releases("Playwright")[0])])?;
    let folder = paths::scratch()?;
    install::run(
        Command::new("cp").arg("-rT").arg(paths::app("front-ends/playwright")).arg(folder.path()),
    )?;
    std::os::unix::fs::symlink(&modules, folder.path().join("node_modules"))?;
    let verdicts = |command: &mut Command| -> Result<(Option<i32>, Vec<String>)> {
        command.arg(modules.join("@playwright/test/cli.js")).arg("test");
        let mut tests = Program::start(command.env("SHOP", &shop.url).current_dir(&folder))?;
        let (code, printed) = (tests.wait()?.code(), tests.stdout.text());
        println!("{printed}{}", tests.stderr.text());
        let lines = printed.lines().filter(|line| line.contains(['✓', '✘']));
        Ok((code, lines.map(|line| line.split(" (").next().unwrap().to_owned()).collect()))
    };
    let plain = verdicts(&mut Command::new(fixtures::node(24)))?;
    assert_eq!((plain.0, plain.1.len()), (Some(1), 3));
    let mut traced = ajaxtrace();
    traced.args(["record", &js(&shop.api), "-o", "t.ajt", "--json", "t.json", "--"]);
    assert_eq!(verdicts(traced.arg(fixtures::node(24)))?, plain);

    let trace = Trace::read(&folder.path().join("t.json"))?;
    let test_of = |call: &Call| flow_of(&trace, call.flow).find_map(|it| it.test.as_deref());
    assert_eq!(test_of(trace.only("listRows")), Some("shop.spec.mjs › lists the stock"));
    assert_eq!(test_of(trace.only("addTwo")), Some("shop.spec.mjs › fails"));
    assert_eq!(trace.count("Row"), 305);
    assert!(!Value::from(trace.skipped).to_string().contains("of the browsers that"));
    Ok(())
}
