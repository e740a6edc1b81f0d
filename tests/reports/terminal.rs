//! What a person sees, in a terminal that `script` provides.

use testbed::{
    program::{Program, eventually},
    server::{Container, Server},
    tracer::{ajaxtrace, jvm, live},
};

use crate::{saved::*, *};

/// The line may name the program as `$A`.
fn in_terminal(columns: usize, line: &str) -> Command {
    let mut script = Command::new("script");
    script.env("A", ajaxtrace().get_program());
    script.envs([("SHELL", "/bin/sh"), ("TERM", "xterm"), ("NO_COLOR", "1"), ("PAGER", "")]);
    script.args(["-qec", &format!("stty cols {columns} rows 24 -onlcr; {line}"), "/dev/null"]);
    script
}

fn shown(saved: &Saved, columns: usize, line: &str) -> Result<String> {
    let mut program = Program::start(in_terminal(columns, line).current_dir(saved.path("")))?;
    ensure!(program.wait()?.success(), "{line} failed: {}", program.stdout.text());
    Ok(program.stdout.text())
}

#[test]
fn every_view_fits_the_width_and_keeps_the_ends_of_names() -> Result<()> {
    let saved = Saved::real()?;
    for (view, part) in [
        ("requests", "GET /sleep?n=900"),
        ("flow", "TruthServlet.pause"),
        ("flow --arrows", "TruthServlet.pause"),
        ("report", "TruthServlet.service"),
        ("report --diff t", "exclusive time changed"),
        ("graph", "TruthServlet.service"),
        ("hist", "█"),
        ("stat", "SYSCALLS/s"),
        ("info", "Tomcat"),
    ] {
        let text = shown(&saved, 80, &format!("$A {view} t 2>/dev/null"))?;
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
        assert_has(&text, part);
    }
    for whole in ["flow --full", "report --json"] {
        assert_eq!(shown(&saved, 40, &format!("$A {whole} t 2>/dev/null"))?, saved.text(whole)?);
    }
    Ok(())
}

#[test]
fn a_terminal_gets_the_pager_and_the_warnings_after_it() -> Result<()> {
    let saved = Saved::odd()?;
    let paged = shown(&saved, 200, "PAGER='sleep 0.2; sed s/^/paged:/' $A stat t")?;
    assert!(paged.find("paged:    UNTIL").unwrap() < paged.find("warning: lost 3").unwrap());
    for line in [
        "PAGER=false $A stat --no-pager t",
        "PAGER=false $A stat t | cat",
        "PAGER=no-such-pager $A stat t",
    ] {
        assert_has(&shown(&saved, 200, line)?, "    UNTIL");
    }
    Ok(())
}

#[test]
fn a_long_read_shows_progress_on_a_terminal_only() -> Result<()> {
    let saved = Saved::real()?;
    let slowly = "(head -c 100 t; sleep 1; tail -c +101 t) | $A report /dev/stdin";
    let text = shown(&saved, 200, slowly)?;
    assert!(text.rfind("Reading: ").unwrap() < text.find("CALLS").unwrap(), "{text}");
    assert!(!shown(&saved, 200, &format!("{slowly} 2>&1 | cat"))?.contains("Reading"));
    Ok(())
}

#[test]
fn live_stat_is_a_screen_like_tops_or_else_a_line_for_each_interval() -> Result<()> {
    // With so much room there is no collection, which would be one more call.
    let server = Server::truth(Container::Tomcat10, 21, &["-Xmn256m", "-XX:MetaspaceSize=256m"])?;
    server.get("/many?n=1")?;
    let flags = format!("stat {} --interval 200ms", jvm(&server.program));
    let mut tracer = live(ajaxtrace().args(flags.split(' ')).arg("--json"))?;
    for _ in 0..3 {
        server.get("/many?n=1000")?;
        tracer.expect("{")?;
    }
    tracer.signal(testbed::program::Signal::INT)?;
    assert!(tracer.wait()?.success());
    let intervals: Vec<serde_json::Value> =
        tracer.stdout.text().lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let sum = |field| intervals.iter().map(|interval| number(&interval[field])).sum::<u64>();
    assert_eq!((sum("requests"), sum("calls")), (3, 3 * 1003));

    let mut screen = Program::start(&mut in_terminal(100, &format!("exec $A {flags}")))?;
    screen.expect("Tracing")?;
    server.get("/many?n=1000")?;
    eventually("a screen", || screen.stdout.text().contains("TruthServlet.step").then_some(()))?;
    screen.send("\x03")?;
    assert!(screen.wait()?.success());
    let text = screen.stdout.text();
    ["\x1b[H\x1b[J    UNTIL", "In the last ", "1,004 calls of "]
        .iter()
        .for_each(|it| assert_has(&text, it));
    Ok(())
}
