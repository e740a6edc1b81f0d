//! Other people's test suites give the same results plain, launched and attached.

use std::{
    fs,
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Output},
};

use anyhow::{Result, ensure};
use testbed::{compat::pick, fixtures, install, paths};

use crate::comparison::{Results, Subject};

/// Tests of one name are told apart by their order.
fn insert(results: &mut Results, name: &str, verdict: &str) {
    *results.entry(name.into()).or_default() += &format!("{verdict};");
}

/// `own` is in the name or file of each of the library's functions.
fn check(subject: &Subject, own: &str, passed: &str) -> Result<()> {
    let (plain, launched, attached) = subject.compare(1)?;
    let passes = plain.results.values().filter(|verdict| verdict.starts_with(passed)).count();
    eprintln!("{}: {passes} of {} pass", subject.name, plain.results.len());
    ensure!(passes > 20 && passes * 10 > plain.results.len() * 8, "{:#?}", plain.results);
    ensure!(launched.calls_of(own) > 0, "nothing was traced:\n{}", launched.info);
    ensure!(attached.iter().any(|run| run.calls_of(own) > 0), "no attach:\n{}", attached[0].info);
    Ok(())
}

fn tap_verdicts(output: &Output) -> Result<Results> {
    let mut results = Results::new();
    for line in String::from_utf8_lossy(&output.stdout).lines().map(str::trim_start) {
        let verdict = ["ok", "not ok"].into_iter().find(|it| line.starts_with(&format!("{it} ")));
        if let Some((verdict, (_, name))) = verdict.zip(line.split_once(" - ")) {
            insert(&mut results, name, verdict);
        }
    }
    Ok(results)
}

/// The first of `packages` is the one under test, and the rest are what its tests need.
fn node_suite(packages: &str, files: &[&str]) -> Result<()> {
    let packages: &[&str] = &packages.split_whitespace().collect::<Vec<_>>();
    let name = packages[0].split('@').next().unwrap();
    let (modules, folder) = (install::from_npm(packages)?, paths::scratch()?);
    // Outside of node_modules it is the application, and so is traced by default.
    let copy = folder.path().join(name);
    install::run(Command::new("cp").arg("-R").arg(modules.join(name)).arg(&copy))?;
    symlink(modules, folder.path().join("node_modules"))?;
    let runner = ["--test", "--test-reporter=tap", "--test-concurrency=2", "--test-timeout=120000"];
    let arguments = [&runner, files].concat();
    let subject = Subject::new(packages[0], &copy, &fixtures::node(24), &arguments, &tap_verdicts)?;
    check(&subject, &format!("{name}/lib/"), "ok")
}

#[test]
fn fastify() -> Result<()> {
    let packages = "fastify@5.12.10 ajv-errors@3.0.0 ajv-formats@3.0.1 ajv-i18n@4.2.0 \
        ajv-merge-patch@5.0.1 fast-json-body@1.1.0 fastify-plugin@6.0.0 fluent-json-schema@6.0.0 \
        h2url@0.2.0 http-errors@2.0.0 joi@18.0.1 JSONStream@1.3.5 node-forge@1.3.1 \
        proxyquire@2.1.3 split2@4.2.0 undici@7.16.0 vary@1.1.2 yup@1.7.1";
    let files: &[&str] = pick(&["test/hooks.test.js"], &["test/**/*.test.{js,mjs}"]);
    node_suite(packages, files)
}

#[test]
fn pino() -> Result<()> {
    let packages = "pino@10.4.0 @matteo.collina/tspl@0.2.0 execa@5.1.1 flush-write-stream@2.0.0 \
        import-fresh@3.3.1 pino-pretty@13.1.2 proxyquire@2.1.3 pump@3.0.3 rimraf@6.0.1 \
        semver@7.7.3 split2@4.2.0 strip-ansi@6.0.1";
    let files: &[&str] = pick(
        &["test/basic.test.js", "test/transport/pipeline.test.js"],
        &["test/*.test.js", "test/{transport,esm,internals}/*.test.js"],
    );
    let idle = format!("--import={}", paths::app("compat/idle.mjs").display());
    node_suite(packages, &[&[idle.as_str()], files].concat())
}

/// The first of `artifacts` has a jar of tests. `classes` is a regular expression.
fn java_suite(artifacts: &[&str], package: &str, classes: &str, jdk: u32) -> Result<()> {
    let runner = install::compile("compat/junit", 17, &[JUNIT], &[])?;
    let tests = format!("{}:tests", artifacts[0]);
    let jars = install::from_maven(&[artifacts, &[&tests]].concat())?;
    let jar = artifacts[0].split_once(':').unwrap().1.replace(':', "-") + "-tests.jar";
    let (jar, folder) = (jars.with_file_name(jar), paths::scratch()?);
    let class_path = format!("{runner}:{}", jars.display());
    let opens = ["lang", "lang.reflect", "util", "time", "time.chrono"]
        .map(|name| format!("--add-opens=java.base/java.{name}=ALL-UNNAMED"));
    let arguments = ["-Xmx1g", "-cp", &class_path, "runner.Runner", jar.to_str().unwrap(), classes];
    let arguments = [&opens.each_ref().map(String::as_str)[..], &arguments].concat();
    let verdicts = |_: &Output| junit_verdicts(&folder.path().join("verdicts"));
    let (name, java) = (format!("{} on JDK {jdk}", artifacts[0]), fixtures::jdk_tool(jdk, "java"));
    let mut subject = Subject::new(&name, folder.path(), &java, &arguments, &verdicts)?;
    // A library in a jar is not traced by default, nor is a JVM that serves no request.
    subject.flags = vec![
        format!("--java-include={package}.*"),
        "--java-include=runner.*".into(),
        "--java-root=runner.Runner.runClass".into(),
    ];
    check(&subject, package, "SUCCESSFUL")
}

const JUNIT: &str = "org.junit.platform:junit-platform-console-standalone:1.13.4";

fn junit_verdicts(file: &Path) -> Result<Results> {
    let mut results = Results::new();
    for (verdict, name) in fs::read_to_string(file)?.lines().filter_map(|it| it.split_once('\t')) {
        insert(&mut results, name, verdict);
    }
    fs::remove_file(file)?;
    Ok(results)
}

#[test]
fn commons_lang() -> Result<()> {
    let artifacts = [
        "org.apache.commons:commons-lang3:3.19.0",
        "org.apache.commons:commons-text:1.14.0",
        "org.easymock:easymock:5.6.0",
        "org.junit-pioneer:junit-pioneer:1.9.1",
    ];
    // The parser of dates is tried in every zone and locale, which takes minutes.
    let classes = pick(r".*\.(reflect|exception|event)\..*", "(?!.*FastDateParser).*");
    java_suite(&artifacts, "org.apache.commons.lang3", classes, 17)
}

#[test]
fn commons_collections() -> Result<()> {
    let artifacts = [
        "org.apache.commons:commons-collections4:4.5.0",
        "org.apache.commons:commons-lang3:3.17.0",
        "org.easymock:easymock:5.6.0",
        "com.google.guava:guava-testlib:33.3.1-jre",
        "commons-codec:commons-codec:1.18.0",
        "commons-io:commons-io:2.19.0",
    ];
    let classes = pick(r".*\.(queue|bag)\..*", ".*");
    java_suite(&artifacts, "org.apache.commons.collections4", classes, 25)
}

/// Later releases of Guava publish no jar of their tests.
#[test]
fn guava() -> Result<()> {
    let artifacts = [
        "com.google.guava:guava-tests:23.0",
        "com.google.guava:guava:23.0",
        "com.google.guava:guava-testlib:23.0",
        "com.google.truth:truth:0.34",
        "org.easymock:easymock:3.0",
        "org.mockito:mockito-core:2.7.19",
    ];
    let classes = pick(
        r".*\.concurrent\.(SettableFuture|SerializingExecutor|ListenableFutureTask|ExecutionList|Callables)Test",
        r".*\.(base|cache|eventbus|reflect|concurrent|primitives)\..*",
    );
    java_suite(&artifacts, "com.google.common", classes, 21)
}
