//! All that reflection shows is the same before, during and after a trace.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use testbed::{
    JDKS,
    compat::pick,
    fixtures, install,
    program::{Program, Signal, eventually},
    server::Server,
    tracer::{Tracer, jvm},
};

/// It is compiled with `-parameters`, and some of its classes need Kotlin, which is not there.
const LIBRARY: &str = "org.junit.jupiter:junit-jupiter-api:5.13.4";

fn mirror(jdk: u32) -> Result<Program> {
    let own = install::compile("reflection/any", 8, &[], &["-parameters"])?;
    let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &own, "mirror.Mirror", "3", &own]);
    if jdk >= 17 {
        java.arg(install::compile("reflection/modern", 17, &[], &["-parameters"])?);
    }
    let jars = fs::read_dir(install::from_maven(&[LIBRARY])?.with_file_name(""))?;
    let files = jars.flatten().map(|entry| entry.path());
    let mut java =
        Program::start(java.args(files.filter(|it| it.extension() == Some("jar".as_ref()))))?;
    let named_parameters: u32 = java.expect("ready")?.parse()?;
    assert!(named_parameters > 2000, "{named_parameters}");
    Ok(java)
}

fn has_agent_thread(java: &Program) -> bool {
    let threads = fs::read_dir(Path::new("/proc").join(java.pid().to_string()).join("task"));
    let mut names = threads.unwrap().flatten().flat_map(|it| fs::read(it.path().join("comm")));
    names.any(|name| name == b"ajaxtrace\n")
}

#[test]
fn reflection_shows_the_same_before_during_and_after() -> Result<()> {
    for jdk in pick(&[17][..], &JDKS) {
        let mut java = mirror(*jdk)?;
        let arguments = [
            &jvm(&java),
            "--java-include=subjects.*",
            "--java-include=org.*",
            "--java-exclude=*Hooked*",
            "--java-root=Plain.find",
        ];
        let mut tracer = Tracer::start(&arguments)?;
        assert_eq!(java.ask("load")?, "a2");
        assert_eq!(java.ask("compare")?, "same", "JDK {jdk}, traced");
        assert!(has_agent_thread(&java));
        tracer.program.signal(Signal::KILL)?;
        tracer.program.wait()?;
        eventually("the restoring", || (!has_agent_thread(&java)).then_some(()))?;
        assert_eq!(java.ask("compare")?, "same", "JDK {jdk}, after a kill");

        let tracer = Tracer::start(&arguments)?;
        assert_eq!(java.ask("load")?, "a2");
        assert_eq!(java.ask("compare")?, "same", "JDK {jdk}, traced again");
        let trace = tracer.stop()?.trace;
        assert_eq!(java.ask("compare")?, "same", "JDK {jdk}, afterwards");
        assert_eq!(trace.count("Plain.find"), 1);
        let mut skipped = trace.skipped.iter().map(|it| it["name"].as_str().unwrap());
        assert!(skipped.all(|name| !name.starts_with("subjects.")), "{:?}", trace.skipped);
    }
    Ok(())
}

#[test]
fn spring_boot_on_17_binds_parameters_in_handlers_that_it_had_not_used() -> Result<()> {
    let server =
        Server::spring_boot(&fixtures::jdk_tool(17, "java"), &["-XX:TieredStopAtLevel=1"])?;
    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    assert!(server.get("/items?count=3")?.starts_with("HTTP/1.1 200"));
    assert_eq!(tracer.stop()?.trace.count("Shop$Prices.price"), 3);
    assert!(server.get("/later?count=3")?.starts_with("HTTP/1.1 200"));
    Ok(())
}
