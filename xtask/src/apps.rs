//! Builds the applications in `tests/apps` that the tests, the demo and the benchmark trace.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use testbed::{paths, server::Container};

use crate::{prebuilt, shell::run, tools};

/// Maven, the JDK that has HotSpot's USDT probes, and Firefox with a font.
pub const PACKAGES: &[&str] =
    &["default-jdk-headless", "maven", "firefox-esr", "fonts-dejavu-core"];

fn maven(project: &str) -> Command {
    let mut maven = Command::new("mvn");
    maven
        .env("JAVA_HOME", paths::SYSTEM_JDK)
        .args(["--batch-mode", "--quiet", "--file"])
        .arg(paths::app(project));
    maven
}

/// Runs `build` unless `folder` was last built from these very sources.
fn unless_current(
    folder: &Path,
    sources: &[&str],
    build: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (stamp, fingerprint) =
        (folder.join(".sources"), prebuilt::fingerprint(&paths::app(""), sources)?);
    if !fs::read_to_string(&stamp).is_ok_and(|old| old == fingerprint) {
        eprintln!("Building {}", folder.display());
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder)?;
        build()?;
        fs::write(stamp, fingerprint)?;
    }
    Ok(())
}

/// Fetches the jars of one profile of `tests/apps/jars/pom.xml`.
pub fn jars(profile: &str) -> Result<()> {
    let folder = paths::jars(profile);
    unless_current(&folder, &["jars"], || {
        let output = format!("-DoutputDirectory={}", folder.display());
        run(maven("jars").args([
            "--activate-profiles",
            profile,
            "dependency:copy-dependencies",
            &output,
        ]))
    })
}

fn java_sources(path: &str) -> Result<Vec<PathBuf>> {
    let mut files = prebuilt::files_in(&paths::app(path))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "java"));
    Ok(files)
}

fn compile(sources: &[PathBuf], release: u32, jars: Option<&str>, into: &Path) -> Result<()> {
    let mut javac = Command::new(Path::new(paths::SYSTEM_JDK).join("bin/javac"));
    javac
        .args([
            "-g",
            "-Xlint:-options",
            "-encoding",
            "UTF-8",
            "--release",
            &release.to_string(),
            "-d",
        ])
        .arg(into);
    if let Some(profile) = jars {
        javac.arg("-cp").arg(paths::jars(profile).join("*"));
    }
    run(javac.args(sources))
}

/// The demo's servlet.
pub fn usercheck() -> Result<()> {
    let (folder, profile) = (paths::built("usercheck"), Container::Tomcat10.name());
    jars(profile)?;
    unless_current(&folder, &["usercheck"], || {
        compile(&java_sources("usercheck")?, 17, Some(profile), &folder)
    })
}

pub fn workloads() -> Result<()> {
    let folder = paths::built("workloads");
    unless_current(&folder, &["workloads"], || {
        // Just under the JVM's limit of 65,535 bytes of code, at 3 bytes a statement.
        let body = "n++;".repeat(21_842);
        let huge = folder.join("Huge.java");
        fs::write(
            &huge,
            format!(
                "package workloads; class Huge {{ static int count(int n) {{ {body} return n; }} }}"
            ),
        )?;
        compile(&[java_sources("workloads")?, vec![huge]].concat(), 8, None, &folder)
    })
}

/// Optimised and without frame pointers. The C program and its library have separate debug files.
pub fn sampling() -> Result<()> {
    tools::packages(&["build-essential", "linux-perf"])?;
    let folder = paths::built("sampling");
    unless_current(&folder, &["sampling"], || {
        let source = |name: &str| paths::app("sampling").join(name);
        let tool = |words: &str| {
            let mut words = words.split(' ');
            let mut command = Command::new(words.next().unwrap_or_default());
            command.current_dir(&folder).args(words);
            command
        };
        let flags = "-O2 -fomit-frame-pointer -Wall -Werror";
        run(tool(&format!("cc {flags} -pthread -o split")).arg(source("split.c")).arg("-ldl"))?;
        let shared = "-shared -fPIC -Wl,-Bsymbolic,--build-id=none";
        run(tool(&format!("c++ {flags} {shared} -o libshop.so")).arg(source("library.cc")))?;
        for file in ["split", "libshop.so"] {
            run(&mut tool(&format!("objcopy --only-keep-debug {file} {file}.debug")))?;
            run(&mut tool(&format!(
                "objcopy --strip-all --add-gnu-debuglink={file}.debug {file}"
            )))?;
        }
        run(tool("rustc -O -o busy").arg(source("busy.rs")))?;
        compile(&java_sources("sampling")?, 8, None, &folder)
    })
}

/// The tests' servlet in a container. Older ones get the same source with `javax` for `jakarta`.
pub fn server(container: Container) -> Result<()> {
    jars(container.name())?;
    let folder = paths::built(container.name());
    unless_current(&folder, &["server", "jars"], || {
        let copies = tempfile::tempdir()?;
        let launcher = paths::app(&format!("server/launch/{}.java", container.launcher()));
        let modern =
            java_sources("server/modern")?.into_iter().filter(|_| container.oldest_jdk() >= 11);
        for file in java_sources("server/truth")?.into_iter().chain(modern).chain([launcher]) {
            let mut source = fs::read_to_string(&file)?;
            if container.uses_javax() {
                source = source.replace("jakarta.servlet", "javax.servlet");
            }
            if container != Container::Jetty12 {
                source = source.replace("jetty.ee10.", "jetty.");
            }
            fs::write(copies.path().join(file.file_name().unwrap_or_default()), source)?;
        }
        compile(
            &prebuilt::files_in(copies.path())?,
            container.oldest_jdk(),
            Some(container.name()),
            &folder,
        )
    })
}

pub fn spring_boot() -> Result<()> {
    let folder = paths::built("spring");
    unless_current(&folder, &["spring"], || {
        run(maven("spring").arg(format!("-Doutput={}", folder.display())).arg("package"))
    })
}

/// Everything that the tests trace.
pub fn all() -> Result<()> {
    tools::packages(
        &[
            PACKAGES,
            &["tomcat10-examples", "libjs-jquery", "chromium", "util-linux", "iproute2", "openssl"],
        ]
        .concat(),
    )?;
    testbed::NODES.into_iter().try_for_each(|major| tools::node(major).map(drop))?;
    testbed::JDKS.into_iter().try_for_each(tools::jdk)?;
    tools::launched()?;
    tools::npm_packages(&["express@5", "prettier@3", "terser@5", "typescript@5.9"])?;
    Container::ALL.into_iter().try_for_each(server)?;
    jars("agents")?;
    jars("databases")?;
    tools::servers()?;
    usercheck()?;
    workloads()?;
    sampling()?;
    spring_boot()
}
