//! Each JavaScript runtime tells an exception's type and line, and with `--values` its arguments.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::json;
use testbed::{
    NODES, fixtures, paths,
    program::Program,
    tab::{BROWSERS, Tab},
    tracer::{Finished, Tracer, ajaxtrace, js},
};

const SCRIPT: &str = "throws/throws.js";
const VALUES: &str = "--values=order";
const OUTCOME: &str = "Refusal,RangeError,SyntaxError,TypeError,URIError,Object,TypeError 0";

/// Rewritten code does not know the line of an error that no `throw` has made, nor what
/// only passes through a plain function. Returns whether there were values.
fn check(done: &Finished, is_rewritten: bool) -> Result<bool> {
    let source = fs::read_to_string(paths::app(SCRIPT))?;
    for (function, name, thrower) in [
        ("refuse", "Refusal", "refuse"),
        ("passOn", "Refusal", "refuse"),
        ("cleanUp", "RangeError", "cleanUp"),
        ("later", "SyntaxError", "later"),
        ("stumble", "TypeError", "stumble"),
        ("deny", "URIError", "deny"),
    ] {
        let call = done.trace.named(function)[0];
        let exception = call.exception.as_ref().unwrap_or_else(|| panic!("{call:?}"));
        let line = source.lines().position(|it| it.ends_with(&format!("// {thrower}")));
        let line = line.map(|at| at + 1).filter(|_| !(is_rewritten && function == "stumble"));
        assert_eq!(
            [&exception["type"], &exception["line"]],
            [&json!(name), &json!(line)],
            "{function}"
        );
        assert!(line.is_none() || exception["file"].as_str().unwrap().ends_with("/throws.js"));
    }
    let order = done.trace.only("order");
    for (call, name) in [(order, "URIError"), (done.trace.only("mislead"), "TypeError")] {
        let told = call.exception.as_ref().map(|it| it["type"].clone());
        assert_eq!(told, (!is_rewritten).then(|| json!(name)), "{call:?}");
    }
    if order.values.is_none() {
        assert!(!fs::read_to_string(done.folder().join("t.json"))?.contains("message"));
        return Ok(false);
    }
    assert_eq!(order.values, Some(json!([7.5, "the order number 4, é", true, null, null])));
    assert_eq!(done.trace.only("deny").exception.as_ref().unwrap()["message"], "no such order");
    assert_eq!(done.trace.calls.iter().filter(|it| it.values.is_some()).count(), 1);
    assert!(!fs::read_to_string(done.folder().join("t.json"))?.contains("secret"));
    Ok(true)
}

#[test]
fn an_attached_node_tells_its_exceptions_and_values() -> Result<()> {
    for mut node in NODES
        .map(|it| Command::new(fixtures::node(it)))
        .into_iter()
        .chain([fixtures::debian_node()])
    {
        let mut program =
            Program::ready(node.arg("--max-semi-space-size=1").arg(paths::app(SCRIPT)))?;
        let tracer = Tracer::start(&[&js(&program), VALUES])?;
        assert_eq!(program.ask("run")?, OUTCOME);
        assert!(check(&tracer.stop()?, false)?);

        let untraced = program.ask("storm")?;
        let tracer = Tracer::start(&[&js(&program), VALUES, "--mute=off"])?;
        assert_eq!(program.ask("storm")?, untraced);
        let trace = tracer.stop()?.trace;
        assert!(
            trace
                .named("deny")
                .iter()
                .all(|it| it.exception.as_ref().unwrap()["type"] == "URIError")
        );
    }
    Ok(())
}

#[test]
fn a_launched_program_tells_its_exceptions_and_values() -> Result<()> {
    let text = |path: std::path::PathBuf| path.display().to_string();
    for words in [
        vec![text(fixtures::node(24))],
        vec![text(fixtures::launched("bun"))],
        vec![text(fixtures::launched("deno")), "run".into(), "-A".into()],
    ] {
        for values in [None, Some(VALUES)] {
            let mut tracer =
                Tracer::launch(ajaxtrace().args(values), &words, &[&text(paths::app(SCRIPT))])?;
            assert_eq!(tracer.program.ask("run")?, OUTCOME);
            tracer.program.close_stdin();
            assert_eq!(check(&tracer.wait()?, true)?, values.is_some());
        }
    }
    Ok(())
}

#[test]
fn a_page_tells_its_exceptions_and_values() -> Result<()> {
    let mut server = Program::start(
        Command::new(fixtures::node(24)).args(["front-ends/api.mjs", "throws"].map(paths::app)),
    )?;
    let url = format!("http://127.0.0.1:{}/", server.expect("ready")?);
    for browser in BROWSERS {
        let mut tab = Tab::open(browser)?;
        let tracer = Tracer::start(&[&js(tab.browser()), VALUES])?;
        tab.navigate(&url)?;
        tab.wait_for("window.run")?;
        assert_eq!(tab.run("run()")?, OUTCOME);
        assert!(check(&tracer.stop()?, browser == "chromium")?);
    }
    Ok(())
}

#[test]
fn values_that_nothing_had_are_missed_aloud() -> Result<()> {
    let mut program = Program::ready(Command::new(fixtures::node(24)).arg(paths::app(SCRIPT)))?;
    let tracer = Tracer::start(&[&js(&program), "--values=nobody"])?;
    program.ask("run")?;
    assert!(tracer.stop()?.stderr.contains("--values"));
    Ok(())
}

#[test]
fn a_launched_node_quotes_an_uncaught_error_as_it_was_written() -> Result<()> {
    for (major, ending) in NODES.into_iter().flat_map(|it| [(it, "throw"), (it, "reject")]) {
        let (node, script) = (fixtures::node(major), paths::app("throws/crash.js"));
        let folder = paths::scratch()?;
        let plain = Command::new(&node).arg(&script).arg(ending).output()?;
        let mut tracer = ajaxtrace();
        let traced = tracer
            .current_dir(&folder)
            .args(["record", "-ot.ajt", "--"])
            .args([node, script])
            .arg(ending)
            .output()?;
        let [plain, traced] = [plain, traced].map(|it| String::from_utf8(it.stderr).unwrap());
        let quote = Vec::from_iter(plain.lines().take(6)).join("\n");
        assert!(quote.contains('^') && traced.contains(&quote), "{quote}\n{traced}");
    }
    Ok(())
}
