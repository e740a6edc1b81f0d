//! What the agent holds on a server's heap, as the requests go by.

use anyhow::{Context, Result};
use testbed::fixtures;

use super::{
    tracer::{Tracer, Way},
    wrk::{App, Jvm},
};
use crate::{bench::Row, shell};

const STEPS: [u64; 3] = [250_000, 500_000, 1_000_000];

/// After a full collection.
fn live_megabytes(jvm: &Jvm) -> Result<f64> {
    let mut jcmd = jvm.machine.command(fixtures::jdk_tool(25, "jcmd"));
    let histogram =
        shell::output(jcmd.arg(jvm.inner_pid()?.to_string()).arg("GC.class_histogram"))?;
    let total = histogram.split_whitespace().last().context("jcmd said nothing")?;
    Ok(total.parse::<f64>()? / 1e6)
}

fn row(app: App) -> Result<Row> {
    let mut jvm = Jvm::hot(app, 25, &[])?;
    let untraced = live_megabytes(&jvm)?;
    let mut tracer = Tracer::start(&mut jvm, Way::Record)?;
    let (mut served, mut added) = (0, Vec::new());
    for step in STEPS {
        while served < step {
            served += jvm.round()?.0;
        }
        added.push(live_megabytes(&jvm)? - untraced);
    }
    tracer.stop()?;
    let work = format!("Live heap added to {}, after {STEPS:?} requests", app.name());
    Ok(Row::new(work, format!("{added:.1?} MB")).against("flat", added[2] < added[0] + 1.0))
}

pub fn heap() -> Result<Vec<Row>> {
    ["webflux", "vertx"].into_iter().map(|name| row(App::Stack(name))).collect()
}
