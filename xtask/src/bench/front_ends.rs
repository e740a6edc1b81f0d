//! What a page's user waits for, traced and not.

use std::{thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use testbed::{
    fixtures::Shop,
    program::{Program, Signal},
    tab::{BROWSERS, Tab},
    tracer::{js, live},
};

use super::{Row, Samples, ajaxtrace};

const CLICKS: usize = 15;
const LOADS: usize = 5;
/// For the page and ajaxtrace to finish what came before.
const REST: Duration = Duration::from_millis(500);
/// Gives the milliseconds from the click to the first task after the frame that has the rows.
const WATCH: &str = "void document.addEventListener('click', ({ timeStamp }) => {
    const done = () => (document.title = performance.now() - timeStamp);
    new MutationObserver((_, observer) => {
        if (document.querySelectorAll('li').length === 0) return;
        observer.disconnect();
        requestAnimationFrame(() => scheduler.postTask(done, { priority: 'user-blocking' }));
    }).observe(document.body, { childList: true, subtree: true });
}, true)";

fn trace(tab: &Tab, shop: &Shop) -> Result<Program> {
    live(ajaxtrace().args([js(tab.browser()), js(&shop.api)]))
}

fn finish(mut tracer: Program, function: &str) -> Result<()> {
    tracer.signal(Signal::INT)?;
    tracer.wait()?;
    ensure!(tracer.stdout.text().contains(function), "{function} was not traced");
    Ok(())
}

fn time_click(tab: &mut Tab, shop: &Shop) -> Result<f64> {
    tab.navigate(&shop.url)?;
    tab.wait_for("document.title === 'Shop' && document.getElementById('load')")?;
    tab.run(WATCH)?;
    sleep(REST);
    tab.click("load")?;
    sleep(REST);
    tab.wait_for("document.title !== 'Shop'")?;
    tab.run("Number(document.title)")?.as_f64().context("no time")
}

pub fn click() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for name in ["react", "vue", "angular-zone"] {
        let shops = [Shop::start(name, false)?, Shop::start(name, false)?];
        for browser in BROWSERS {
            let mut tabs = [Tab::open(browser)?, Tab::open(browser)?];
            let tracer = trace(&tabs[1], &shops[1])?;
            let mut times = [(); 2].map(|()| Samples::new("ms"));
            for _ in 0..CLICKS {
                for at in 0..2 {
                    times[at].add(time_click(&mut tabs[at], &shops[at])?);
                }
            }
            finish(tracer, "formatPrice")?;
            let ratio = times[1].ratio_to(&times[0]);
            let figure = format!("{ratio:.2}, of {}", times[0]);
            let row = Row::new(format!("Click to paint ÷ untraced: {name}, {browser}"), figure);
            rows.push(if browser == "chromium" {
                row.against("≤ 1.15", ratio <= 1.15)
            } else {
                row
            });
        }
    }
    Ok(rows)
}

fn time_load(tab: &mut Tab, shop: &Shop, round: usize) -> Result<f64> {
    let started = "(window.wrappedJSObject ?? window).started?.at";
    tab.navigate(&format!("{}/?{round}", shop.url))?;
    sleep(3 * REST);
    tab.wait_for(&format!("location.search === '?{round}' && {started}"))?;
    tab.run(started)?.as_f64().context("no time")
}

pub fn load() -> Result<Vec<Row>> {
    let (shop, mut rows) = (Shop::heavy()?, Vec::new());
    for browser in BROWSERS {
        let mut later = [(); 2].map(|()| Samples::new("ms"));
        for _ in 0..LOADS {
            let mut tabs = [Tab::open(browser)?, Tab::open(browser)?];
            let tracer = trace(&tabs[1], &shop)?;
            sleep(4 * REST);
            for (round, later) in later.iter_mut().enumerate() {
                let plain = time_load(&mut tabs[0], &shop, round)?;
                later.add(time_load(&mut tabs[1], &shop, round)? - plain);
            }
            finish(tracer, "main.mjs")?;
        }
        let targets =
            [("the first time", "≤ 500 ms", 500.0), ("from the cache", "≤ 100 ms", 100.0)];
        for (later, (when, target, most)) in later.iter().zip(targets) {
            let row = Row::new(format!("A 5 MB bundle loads later by, {when}: {browser}"), later);
            let is_met = later.median() <= most;
            rows.push(if browser == "chromium" { row.against(target, is_met) } else { row });
        }
    }
    Ok(rows)
}
