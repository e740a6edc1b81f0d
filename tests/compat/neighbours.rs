//! Tracing beside pm2 and the OpenTelemetry agents.

use std::{collections::BTreeMap, fs, os::unix::fs::symlink, process::Output};

use anyhow::Result;
use testbed::{compat::pick, fixtures, install, paths};

use crate::comparison::{Results, Run, Subject};

const OPENTELEMETRY: &[&str] = &[
    "@opentelemetry/api@1.10.0",
    "@opentelemetry/sdk-trace-node@2.12.2",
    "@opentelemetry/instrumentation@0.302.0",
    "@opentelemetry/instrumentation-http@0.302.0",
    "@opentelemetry/instrumentation-undici@0.35.1",
];

/// Each program prints one, as JSON.
fn tally(output: &Output) -> Result<Results> {
    let counts: BTreeMap<String, u64> = serde_json::from_slice(&output.stdout)?;
    Ok(counts.into_iter().map(|(name, count)| (name, count.to_string())).collect())
}

/// The program calls `price` once for each request that it serves.
fn assert_served(launched: &Run, attached: &[Run], requests: u64) {
    assert_eq!(launched.calls_of("price"), requests, "{}", launched.info);
    assert!(launched.calls_of("GET ") >= requests, "{}", launched.info);
    assert!(
        attached[0].calls_of("price") > 0 && attached[0].calls_of("GET ") > 0,
        "{}",
        attached[0].info
    );
}

fn beside_node(script: &str, packages: &[&str], requests: u64) -> Result<Results> {
    let (folder, home) = (paths::scratch()?, paths::scratch()?);
    for name in [script, "shop.js", "client.js"] {
        fs::copy(paths::app("compat/neighbours").join(name), folder.path().join(name))?;
    }
    symlink(install::from_npm(packages)?, folder.path().join("node_modules"))?;
    let mut results = Results::new();
    for major in pick(&[24][..], &testbed::NODES) {
        let (name, node) = (format!("{script} on Node {major}"), fixtures::node(*major));
        let mut subject = Subject::new(&name, folder.path(), &node, &[script], &tally)?;
        subject.variables.push(("PM2_HOME", home.path().into()));
        let (plain, launched, attached) = subject.compare(pick(0, 2))?;
        assert_served(&launched, &attached, requests);
        results = plain.results;
    }
    Ok(results)
}

#[test]
fn opentelemetry_in_node() -> Result<()> {
    let results = beside_node("opentelemetry.js", OPENTELEMETRY, 200)?;
    assert_eq!(results["200 10 with 1 parents"], "180");
    assert_eq!(results["span GET 1 200 under 2"], "180", "{results:#?}");
    Ok(())
}

#[test]
fn pm2() -> Result<()> {
    let results = beside_node("pm2.js", &["pm2@7.0.4"], 401)?;
    assert_eq!(results["200 10 with 0 parents"], "360");
    assert_eq!(results["restarts of 0, online"], "1", "{results:#?}");
    Ok(())
}

#[test]
fn opentelemetry_in_a_jvm() -> Result<()> {
    let tomcat = "org.apache.tomcat.embed:tomcat-embed-core:10.1.48";
    let (classes, folder) =
        (install::compile("compat/neighbours", 17, &[tomcat], &[])?, paths::scratch()?);
    let agent = fixtures::jars("agents").join("opentelemetry-javaagent-2.34.0.jar");
    let arguments = [
        &format!("-javaagent:{}", agent.display()),
        "-Dotel.traces.exporter=console",
        "-Dotel.metrics.exporter=none",
        "-Dotel.logs.exporter=none",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        &classes,
        "neighbours.Shop",
    ];
    let with_spans = |output: &Output| {
        let (mut results, stderr) = (tally(output)?, String::from_utf8_lossy(&output.stderr));
        for kind in ["SERVER", "CLIENT", "INTERNAL"] {
            let spans = stderr.matches(&format!(" {kind} [tracer: ")).count();
            results.insert(kind.into(), spans.to_string());
        }
        Ok(results)
    };
    for jdk in pick(vec![17], vec![17, 21, 25]) {
        let (name, java) = (format!("OpenTelemetry on JDK {jdk}"), fixtures::jdk_tool(jdk, "java"));
        let subject = Subject::new(&name, folder.path(), &java, &arguments, &with_spans)?;
        let (plain, launched, attached) = subject.compare(pick(0, 2))?;
        assert_eq!(plain.results["10 with 1 parents, then 10 with 1 parents"], "100");
        assert_eq!([&plain.results["SERVER"], &plain.results["CLIENT"]], ["200", "200"]);
        assert_served(&launched, &attached, 200);
    }
    Ok(())
}
