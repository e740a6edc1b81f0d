//! What one traced call costs a page.

use std::thread::sleep;

use anyhow::{Context, Result};
use serde_json::json;
use testbed::{
    browser::Firefox,
    server::{Container, Server},
    tracer::{js, live},
};

use super::{
    Row, Samples, ajaxtrace,
    calls::{REST, ROUNDS, WARM_UPS, finish},
};

/// A page's clock moves in whole milliseconds.
const CALLS: u64 = 100_000;

pub fn firefox_call() -> Result<Vec<Row>> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let start = || Firefox::showing(&server.page("calls.html"));
    let browsers @ [timed, muted, hooked] = &[start()?, start()?, start()?];
    let trace = |firefox: &Firefox, mute| live(ajaxtrace().arg(js(&firefox.program)).arg(mute));
    let tracers = [trace(timed, "--mute=off")?, trace(muted, "--mute=auto")?];
    hooked.session()?.run_in_parent(include_str!("debugger.js"), json!([]))?;

    let mut nanos = [(); 3].map(|()| Samples::new("ns"));
    for round in 0..WARM_UPS + ROUNDS {
        for (firefox, nanos) in browsers.iter().zip(&mut nanos) {
            let picos = firefox.run(&format!("jobs.time({CALLS})"))?.as_f64().context("no time")?;
            if round >= WARM_UPS {
                nanos.add(picos / 1000.0);
            }
            sleep(REST);
        }
    }
    for tracer in tracers {
        finish(tracer, CALLS * (WARM_UPS + ROUNDS))?;
    }

    let [timed, muted, hooked] = &nanos;
    let ratio = |work: &str, ours: &Samples| {
        let ratio = ours.median() / hooked.median();
        Row::new(work, format!("{ratio:.2}")).against("≤ 1.3", ratio <= 1.3)
    };
    Ok(vec![
        Row::new("A call in Firefox, `--mute off`", timed),
        Row::new("A muted call in Firefox", muted),
        Row::new("The Debugger's empty hooks", hooked),
        ratio("`--mute off` ÷ the empty hooks", timed),
        ratio("Muted ÷ the empty hooks", muted),
    ])
}
