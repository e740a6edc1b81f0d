//! How much less a saturated Tomcat serves while its methods are compiled anew, after an attach.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use testbed::fixtures;

use super::{
    JVMS,
    tracer::{Tracer, Way},
    wrk::{App, Jvm},
};
use crate::{
    bench::{Row, Samples},
    shell,
};

const BEFORE: Duration = Duration::from_secs(2);
/// From when the tool says that it is tracing.
const AFTER: Duration = Duration::from_secs(4);

fn requests_a_second(jvm: &mut Jvm, spell: Duration) -> Result<f64> {
    let (served, began) = (jvm.served()?, Instant::now());
    sleep(spell);
    Ok((jvm.served()? - served) as f64 / began.elapsed().as_secs_f64())
}

/// The throughput in each of the two spells after `attach`, as percentages of that before it.
fn dip<T>(jvm: &mut Jvm, attach: impl FnOnce(&mut Jvm) -> Result<T>) -> Result<([f64; 2], T)> {
    let load = jvm.load()?;
    let before = requests_a_second(jvm, BEFORE)?;
    let tool = attach(jvm)?;
    let after = [requests_a_second(jvm, AFTER)?, requests_a_second(jvm, AFTER)?];
    load.stop()?;
    Ok((after.map(|rate| 100.0 * rate / before), tool))
}

fn ours(jdk: u32) -> Result<[f64; 2]> {
    let mut jvm = Jvm::hot(App::Tomcat, jdk, &[])?;
    let (shares, mut tracer) = dip(&mut jvm, |jvm| Tracer::start(jvm, Way::Record))?;
    tracer.stop()?;
    Ok(shares)
}

/// It traces the same 20 calls, and knows nothing of requests or hand-offs.
fn jfr() -> Result<[f64; 2]> {
    let mut jvm = Jvm::hot(App::Tomcat, 25, &[])?;
    let jcmd = |jvm: &Jvm, words: &str| {
        let mut jcmd = jvm.machine.command(fixtures::jdk_tool(25, "jcmd"));
        shell::output(jcmd.arg(jvm.inner_pid()?.to_string()).args(words.split(' ')))
    };
    let event = ["enabled=true", "filter=truth.TruthServlet", "stackTrace=false", "threshold=0ms"];
    let event = event.map(|setting| format!("+jdk.MethodTrace#{setting}")).join(" ");
    let start = format!("JFR.start name=calls settings=none {event}");
    let (shares, _) = dip(&mut jvm, |jvm| jcmd(jvm, &start))?;
    let file = jvm.server.folder.path().join("calls.jfr");
    jcmd(&jvm, &format!("JFR.stop name=calls filename={}", file.display()))?;
    let mut summary = std::process::Command::new(fixtures::jdk_tool(25, "jfr"));
    let summary = shell::output(summary.arg("summary").arg(file))?;
    let events = summary.lines().find_map(|line| {
        line.trim().strip_prefix("jdk.MethodTrace ")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    ensure!(events > Some(0), "JFR traced nothing");
    Ok(shares)
}

pub fn throughput() -> Result<Vec<Row>> {
    let names = ["ajaxtrace on JDK 17", "ajaxtrace on JDK 25", "JFR's method tracing on JDK 25"];
    let mut shares = names.map(|_| [Samples::new("%"), Samples::new("%")]);
    for _ in 0..JVMS {
        for (samples, spells) in shares.iter_mut().zip([ours(17)?, ours(25)?, jfr()?]) {
            samples.iter_mut().zip(spells).for_each(|(samples, share)| samples.add(share));
        }
    }
    let row = |(name, [first, next]): (_, [Samples; 2])| {
        let work = format!("A saturated Tomcat's throughput after an attach, {name}");
        Row::new(work, format!("{first} for 4 s, then {next} for 4 s"))
    };
    Ok(names.into_iter().zip(shares).map(row).collect())
}
