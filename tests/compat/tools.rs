//! Everyday tools do the same plain and traced.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use testbed::{compat::pick, fixtures, install, paths};

use crate::comparison::{Results, Run, Subject, without_notices};

const PACKAGES: &[&str] =
    &["tsx@4.23.16", "jest@30.5.2", "vitest@5.1.2", "vite@8.4.6", "@playwright/test@1.64.1"];

/// A copy of a folder of `tests/apps/compat`, since tools write into their projects.
fn project(name: &str) -> Result<TempDir> {
    let folder = paths::scratch()?;
    let source = paths::app("compat").join(name).join(".");
    install::run(Command::new("cp").arg("-R").arg(source).arg(folder.path()))?;
    Ok(folder)
}

fn printed(output: &Output) -> Result<Results> {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    // A launched command shares its stderr with ajaxtrace, so its own lines there are marked.
    let stderr = without_notices(&stderr);
    let marked = stderr.lines().filter(|line| line.starts_with("own:")).collect();
    Ok([("stdout".into(), stdout.into()), ("stderr".into(), marked)].into())
}

/// Jest's and Vitest's reports have one shape.
fn verdicts(output: &Output) -> Result<Results> {
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let files = list(&report["testResults"]);
    let tests = files.iter().flat_map(|file| list(&file["assertionResults"]));
    let verdict = |test: Value| format!("{} at {}", test["status"], test["location"]);
    Ok(tests.map(|test| (test["fullName"].to_string(), verdict(test))).collect())
}

/// Takes the files away, so that the next run must make them again.
fn take_files(folder: &Path, results: &mut Results) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            take_files(&path, results)?;
        } else {
            results.insert(path.display().to_string(), fs::read(&path)?.escape_ascii().to_string());
        }
    }
    Ok(fs::remove_dir_all(folder)?)
}

/// Runs a script of the project's `package.json`, and returns the plain and the launched run.
fn npm_script(
    script: &str,
    results: impl Fn(&Path, &Output) -> Result<Results> + Sync,
) -> Result<(Run, Run)> {
    let folder = project("scripts")?;
    symlink(install::from_npm(PACKAGES)?, folder.path().join("node_modules"))?;
    let results = |output: &Output| results(folder.path(), output);
    let mut runs = None;
    for major in pick(vec![24], vec![22, 24, 26]) {
        let (name, npm) =
            (format!("{script} on Node {major}"), fixtures::node(major).with_file_name("npm"));
        let arguments = ["run", "--silent", "--no-update-notifier", script];
        let subject = Subject::new(&name, folder.path(), &npm, &arguments, &results)?;
        let (plain, launched, _) = subject.compare(pick(0, 3))?;
        runs = Some((plain, launched));
    }
    Ok(runs.unwrap())
}

/// `total` is the project's function that each tool runs.
fn assert_traced_or_named(launched: &Run, named: &str) {
    assert!(launched.calls_of(" total") > 0 || launched.info.contains(named), "{}", launched.info);
}

#[test]
fn tsx() -> Result<()> {
    let (plain, launched) = npm_script("tsx", |_, output| printed(output))?;
    assert!(plain.results["stdout"].contains("total 30"), "{:?}", plain.results);
    assert_traced_or_named(&launched, "main.ts");
    Ok(())
}

#[test]
fn jest() -> Result<()> {
    let (plain, launched) = npm_script("jest", |_, output| verdicts(output))?;
    assert_eq!(plain.results.values().filter(|it| it.contains("passed")).count(), 4);
    assert_traced_or_named(&launched, "cart.cjs");
    Ok(())
}

#[test]
fn vitest() -> Result<()> {
    let (plain, launched) = npm_script("vitest", |_, output| verdicts(output))?;
    assert_eq!(plain.results.values().filter(|it| it.contains("passed")).count(), 3);
    assert_traced_or_named(&launched, "cart.ts");
    Ok(())
}

#[test]
fn vite() -> Result<()> {
    let (plain, _) = npm_script("vite", |folder, _| {
        let mut files = Results::new();
        take_files(&folder.join("dist"), &mut files).map(|()| files)
    })?;
    assert!(plain.results.values().any(|file| file.contains("cents")), "{:?}", plain.results);
    Ok(())
}

#[test]
fn playwright() -> Result<()> {
    let (plain, _) = npm_script("playwright", |_, output| printed(output))?;
    assert!(plain.results["stdout"].contains("Total: 1 test"), "{:?}", plain.results);
    Ok(())
}

#[test]
fn a_chain_of_npm_scripts() -> Result<()> {
    let (plain, launched) = npm_script("chain", |_, output| printed(output))?;
    assert_eq!(plain.results["stdout"], "before 30\npiped 30\nown options 30\n");
    assert_eq!(plain.results["(exit)"], "exit status: 3");
    assert!(launched.calls_of(" total") >= 2, "{}", launched.info);
    Ok(())
}

#[test]
fn maven() -> Result<()> {
    let (folder, mvn) = (project("maven")?, PathBuf::from("/usr/bin/mvn"));
    let options = ["--batch-mode", "--quiet", "test"];
    install::run(install::maven()?.current_dir(&folder).arg("test"))?;
    let built = folder.path().join("target");
    fs::remove_dir_all(&built)?;
    let results = |output: &Output| {
        let mut results = printed(output)?;
        take_files(&built.join("classes"), &mut results)?;
        ensure!(built.join("surefire-reports").exists(), "no test ran");
        fs::remove_dir_all(&built)?;
        Ok(results)
    };
    for jdk in pick(vec![17], vec![11, 17, 25]) {
        let (name, arguments) =
            (format!("Maven on JDK {jdk}"), [&["--offline"], &options[..]].concat());
        let mut subject = Subject::new(&name, folder.path(), &mvn, &arguments, &results)?;
        subject.variables.push(("JAVA_HOME", fixtures::jdk_home(jdk).into()));
        let (plain, launched, _) = subject.compare(pick(0, 3))?;
        assert!(plain.results["stdout"].contains("total 30"), "{:?}", plain.results["stdout"]);
        assert_traced_or_named(&launched, "java");
    }
    Ok(())
}
