//! The agents' own tests, which run in a plain Node and a plain JVM. They install nothing.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use regex_lite::{Captures, Regex};
use testbed::{install, paths};

use crate::shell::{on_path, run};

pub const NAMES: [&str; 2] = ["agents::js", "agents::jvm"];

pub fn test(filter: &str) -> Result<()> {
    let chosen = NAMES.iter().zip([javascript, java]).filter(|(name, _)| name.contains(filter));
    super::all_passed(chosen.map(|(name, test)| test().context(*name)).collect())
}

/// From a folder of the tools' cache if that is installed, and else from the path.
fn tool(cached: &str, name: &str, remedy: &str) -> Result<PathBuf> {
    let own = Some(paths::tools().join(cached).join("bin").join(name)).filter(|it| it.exists());
    own.or_else(|| on_path(name))
        .with_context(|| format!("there is no `{name}` on the path; install {remedy}"))
}

fn javascript() -> Result<()> {
    let mut files = install::files_in(Path::new("tracer-agents/js/test"))?;
    files.retain(|file| file.to_string_lossy().ends_with(".test.js"));
    let mut node = Command::new(tool("node-24", "node", "Node 20 or later")?);
    run(node.args(["--test", "--test-reporter=spec"]).args(files))
}

/// The source with `StandIns` in place of its native methods, and of the clock that `Clock` reads.
fn with_stand_ins(file: &Path) -> Result<String> {
    let native = Regex::new(r"\bnative (\S+) (\w+)\(([^)]*)\)[^;]*;")?;
    let source = fs::read_to_string(file)?;
    let source = native.replace_all(&source, |found: &Captures| {
        let (result, name, parameters) = (&found[1], &found[2], &found[3]);
        let names = parameters.split(',').filter_map(|it| it.split_whitespace().last());
        let arguments = names.collect::<Vec<_>>().join(", ");
        let cast = if result == "void" { String::new() } else { format!("return ({result})") };
        let call = format!("java.ajaxtrace.StandIns.call({name:?}, new Object[] {{{arguments}}})");
        format!("{result} {name}({parameters}) {{ {cast} {call}; }}")
    });
    Ok(match file.ends_with("Clock.java") {
        true => source.replace("System.nanoTime()", "StandIns.now"),
        false => source.into_owned(),
    })
}

fn java() -> Result<()> {
    let [javac, java] = ["javac", "java"].map(|name| tool("jdk-17", name, "a JDK"));
    let folder = tempfile::tempdir()?;
    let mut compiler = Command::new(javac?);
    compiler.args("-source 8 -target 8 -Xlint:-options -encoding UTF-8 -d".split(' '));
    compiler.arg(folder.path());
    let mut sources = install::java_sources(Path::new("tracer-agents/jvm"))?;
    // Those are what the Rust tests rewrite.
    sources.retain(|file| !file.starts_with("tracer-agents/jvm/src"));
    for file in sources {
        let copy = folder.path().join(&file);
        fs::create_dir_all(copy.with_file_name(""))?;
        fs::write(&copy, with_stand_ins(&file)?)?;
        compiler.arg(copy);
    }
    run(&mut compiler)?;
    // Only the boot loader may define a class in `java.ajaxtrace`.
    let classes = format!("-Xbootclasspath/a:{}", folder.path().display());
    run(Command::new(java?).args([&classes, "-Xverify:all", "java.ajaxtrace.Tests"]))
}
