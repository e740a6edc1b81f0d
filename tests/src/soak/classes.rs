//! Every class of Spring Boot and its Tomcat, rewritten with verification on.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::{
    fixtures, paths,
    program::Program,
    server::Server,
    tracer::{Tracer, jvm},
};

const JDK: u32 = 21;
const TARGETS: [&str; 4] = ["/items?count=9", "/later?count=9", "/items?count=x", "/nowhere"];

/// Has the JVM load and verify them all, whether the application uses them or not.
fn verify_all(ajaxtrace: &Path) -> Result<String> {
    let folder = paths::scratch()?;
    let mut unpack = Command::new(fixtures::jdk_tool(JDK, "jar"));
    unpack.current_dir(&folder).arg("xf").arg(fixtures::spring_boot().join("shop.jar"));
    ensure!(unpack.status()?.success(), "cannot unpack the application");
    let jars = fs::read_dir(folder.path().join("BOOT-INF/lib"))?.flatten();
    let jars: Vec<String> = jars.map(|jar| jar.path().display().to_string()).collect();

    let mut java = Program::workloads(JDK, &[&format!("-Djars={}", jars.join(":"))])?;
    let selection = ["--java-include=*", "--java-exclude=workloads.*"];
    let tracer = Tracer::start_with(Command::new(ajaxtrace).arg(jvm(&java)).args(selection))?;
    let traced = java.ask("verify")?;
    let done = tracer.stop()?;
    let left = done.trace.skipped.iter().filter(|it| it["name"] != "Java flows").count();
    ensure!(left == 0, "some classes were not rewritten:\n{}", done.stderr);
    ensure!(traced == java.ask("verify")? && traced.parse::<u32>()? > 5000, "{traced}");
    Ok(traced)
}

/// Without what tells the time.
fn replies(server: &Server) -> Result<Vec<String>> {
    let timeless = |reply: String| {
        let lines = reply.lines().filter(|line| !line.starts_with("Date: "));
        lines.flat_map(|line| line.split(',')).filter(|it| !it.contains("timestamp")).collect()
    };
    TARGETS.iter().map(|target| server.get(target).map(timeless)).collect()
}

pub fn every_class(ajaxtrace: &Path) -> Result<String> {
    let verified = verify_all(ajaxtrace)?;
    let server = Server::spring_boot(&fixtures::jdk_tool(JDK, "java"), &["-Xverify:all"])?;
    let untraced = replies(&server)?;
    let tracer = Tracer::start_with(
        Command::new(ajaxtrace).args([&jvm(&server.program), "--java-include=*"]),
    )?;
    let traced = replies(&server)?;
    let done = tracer.stop()?;
    ensure!(traced == untraced, "it answers {traced:?} and not {untraced:?}");
    ensure!(replies(&server)? == untraced, "it answers differently afterwards");
    let errors = server.program.stdout.text() + &server.program.stderr.text() + &done.stderr;
    ensure!(!errors.contains("VerifyError") && !errors.contains("VERIFICATION"), "{errors}");
    let functions = done.trace.functions.len();
    ensure!(functions > 1500 && done.trace.lost_events == 0, "{functions}:\n{}", done.stderr);
    Ok(format!("{verified} classes verified, and {functions} functions ran with the same replies"))
}
