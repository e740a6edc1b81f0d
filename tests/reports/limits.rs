//! Input that never ends, or is no trace: each is refused in words, under caps on memory and time.

use std::process::Command;

use crate::*;

const CALL: &str = r#"{"id":1,"flow":1,"kind":"js","name":"f","end":"return","start_ns":0,"inclusive_ns":1,"exclusive_ns":1},"#;

/// Its exit status and stderr, for what a shell's commands write. The cap on time is of CPU time.
fn report_on(source: &str) -> Result<(Option<i32>, String)> {
    let capped = "prlimit --as=300000000 --cpu=30 \"$0\" report /dev/stdin";
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("({source}) 2>/dev/null | {capped}")])
        .arg(paths::ajaxtrace("debug"));
    let (status, _, stderr) = outcome(shell.current_dir(paths::root()))?;
    Ok((status, stderr))
}

#[test]
fn endless_json_is_refused_with_its_cause() -> Result<()> {
    let endless =
        |start: &str, part: &str| format!("printf %s '{start}'; yes '{part}' | tr -d '\\n'");
    for (source, cause) in [
        (r#"yes '{"level":"info","msg":"served"}' | gzip -1"#.into(), "not an ajaxtrace export"),
        ("cat /dev/zero".into(), "not an ajaxtrace recording"),
        (endless(r#"{"traceEvents":["#, r#""an event of some other tool","#), "have no `schema`"),
        (endless(r#"{"schema":1,"more":"#, "["), "nests over 64 deep"),
        (endless(r#"{"schema":1,"started":""#, "a"), "a value of over 1 MB"),
        (endless(r#"{"schema":1,"#, " "), "a value of over 1 MB"),
        (endless(r#"{"schema":1,"calls":["#, CALL), "more calls than fit in memory"),
    ] {
        let (status, stderr) = report_on(&source)?;
        assert_eq!(status, Some(1), "{source}: {stderr}");
        assert_has(&stderr, cause);
    }
    Ok(())
}

#[test]
fn a_recording_that_goes_on_with_endless_false_chunks_gives_its_whole_ones() -> Result<()> {
    // Each header claims 48 MB, with a wrong checksum.
    let source =
        r"head -c -12 tracer-core/tests/formats/version-1.ajt; yes AJTcaaabsum | tr ab '\000\003'";
    let (status, stderr) = report_on(source)?;
    assert_eq!(status, Some(0), "{stderr}");
    assert_has(&stderr, "it was read up to its last whole chunk");
    Ok(())
}
