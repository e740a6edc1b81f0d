//! `ajaxtrace -- COMMAND`, in Node, Bun, Deno and a JVM.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::Value;
use testbed::{
    NODES, fixtures, paths,
    program::{Program, Signal, workloads_on},
    server::{Container, Server},
    tracer::{Finished, Tracer, ajaxtrace, js, jvm, live},
};

use crate::{firefox_requests::assert_linked_rightly, *};

/// The words that run a script.
pub fn runtime(name: &str) -> Vec<String> {
    let word = |path: std::path::PathBuf| path.display().to_string();
    match name.strip_prefix("node") {
        Some(major) => vec![word(fixtures::node(major.parse().unwrap_or(24)))],
        None if name == "deno" => vec![word(fixtures::launched(name)), "run".into(), "-A".into()],
        None => vec![word(fixtures::launched(name))],
    }
}

pub fn app(path: &str) -> String {
    paths::app(path).display().to_string()
}

/// Its stdout is the program's alone.
pub fn launched(flags: &[&str], name: &str, arguments: &[&str]) -> Result<Finished> {
    Tracer::launch(ajaxtrace().arg("record").args(flags), &runtime(name), arguments)?.wait()
}

fn plain(name: &str, arguments: &[&str]) -> Command {
    let words = runtime(name);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(arguments);
    command
}

fn stdout_of(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8(command.output()?.stdout)?)
}

/// What `counts.mjs` prints, and each function's count by V8's precise coverage.
pub fn coverage() -> Result<(String, BTreeMap<String, u64>)> {
    let folder = paths::scratch()?;
    let printed = stdout_of(
        plain("node", &[&app("pages/counts.mjs")]).env("NODE_V8_COVERAGE", folder.path()),
    )?;
    let file = fs::read_dir(folder.path())?.next().unwrap()?.path();
    let coverage: Value = serde_json::from_slice(&fs::read(file)?)?;
    let mut scripts = coverage["result"].as_array().unwrap().iter();
    let script =
        scripts.find(|script| script["url"].as_str().unwrap().ends_with("counts.mjs")).unwrap();
    let count = |function: &Value| {
        (
            function["functionName"].as_str().unwrap().to_owned(),
            function["ranges"][0]["count"].as_u64().unwrap(),
        )
    };
    Ok((
        printed,
        script["functions"]
            .as_array()
            .unwrap()
            .iter()
            .map(count)
            .filter(|(name, _)| !name.is_empty())
            .collect(),
    ))
}

pub fn function_counts(trace: &Trace) -> BTreeMap<String, u64> {
    assert_eq!(trace.lost_events, 0);
    let names = trace.calls.iter().filter(|call| call.kind == "js").map(|call| &call.name);
    let names: std::collections::BTreeSet<_> = names.collect();
    names.into_iter().map(|name| (name.clone(), trace.count(name))).collect()
}

#[test]
fn counts_equal_v8s_precise_coverage_in_every_runtime() -> Result<()> {
    let (printed, counts) = coverage()?;
    assert_eq!((counts["add"], counts.len()), (2_000_000, 13));
    for name in
        NODES.map(|major| format!("node{major}")).into_iter().chain(["bun".into(), "deno".into()])
    {
        let done = launched(&[], &name, &[&app("pages/counts.mjs")])?;
        assert_eq!((&done.stdout, &function_counts(&done.trace)), (&printed, &counts), "{name}");
        assert_times_add_up(&done.trace, done.trace.named("round")[1]);
        assert!(
            done.trace
                .calls
                .iter()
                .all(|call| call.muted || (call.end == "return") != call.is("fail")),
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn generated_programs_behave_the_same_rewritten() -> Result<()> {
    let folder = paths::scratch()?;
    let arguments = [&*app("launch/generated.js"), &*folder.path().to_string_lossy(), "400"];
    let untraced = stdout_of(&mut plain("node", &arguments))?;
    assert!(untraced.lines().count() == 400 && untraced.len() > 20_000);
    let done = launched(&["--objects", "--js-include=program-*"], "node", &arguments)?;
    untraced.lines().zip(done.stdout.lines()).for_each(|(plain, traced)| assert_eq!(plain, traced));
    assert_eq!(done.stdout.len(), untraced.len());
    assert!(done.trace.count("(top level)") > 300 && done.trace.lost_events == 0);
    assert!(done.trace.calls.iter().all(|call| !call.partial && call.end != "lost"));
    Ok(())
}

#[test]
fn typescript_and_prettier_give_the_same_output_traced() -> Result<()> {
    let folder = paths::scratch()?;
    let [compiler, prettier] = ["typescript/bin/tsc", "prettier/bin/prettier.cjs"]
        .map(|it| fixtures::packages().join(it).display().to_string());
    let (source, script) = (app("launch/shop.ts"), app("pages/calls.js"));
    let compile = [
        &*compiler,
        "--lib",
        "es5",
        "--typeRoots",
        "/nonexistent",
        "--declaration",
        "--outDir",
        &folder.path().to_string_lossy(),
        &source,
    ]
    .map(str::to_owned);
    let emitted =
        || ["shop.js", "shop.d.ts"].map(|name| fs::read(folder.path().join(name)).unwrap());
    let mut outputs = Vec::new();
    for (arguments, busy) in [
        (&compile.each_ref().map(|it| &**it)[..], "checkSourceFile"),
        (&[&*prettier, &*script][..], ""),
    ] {
        let untraced = stdout_of(&mut plain("node", arguments))?;
        outputs.push(emitted());
        let recording = folder.path().join("t.ajt");
        let mut traced = ajaxtrace();
        traced
            .args(["record", "--js-include=*", "--buffer-size=256M", "-o"])
            .arg(&recording)
            .arg("--")
            .args(runtime("node"));
        assert_eq!(stdout_of(traced.args(arguments))?, untraced);
        outputs.push(emitted());
        let report: Value = serde_json::from_str(&stdout_of(
            ajaxtrace().args(["report", "--json"]).arg(&recording),
        )?)?;
        let functions = report["functions"].as_array().unwrap();
        assert!(functions.len() > 500 && report["lost_events"] == 0, "{}", functions.len());
        assert!(busy.is_empty() || functions.iter().any(|it| it["name"] == busy));
    }
    assert!(outputs.iter().all(|files| *files == outputs[0] && !files[0].is_empty()));
    Ok(())
}

#[test]
fn requests_are_linked_with_no_further_flag() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let url = format!("{}/jitter", server.origin());
    for name in ["node20", "node26", "bun", "deno"] {
        for way in ["viaFetch", "viaAwait", "viaHttp"] {
            let done = launched(
                &[&jvm(&server.program), "--mute=off"],
                name,
                &[&app("launch/client.mjs"), way, &url, "100"],
            )?;
            println!("{name} {way}");
            assert_linked_rightly(&done.trace, way, 100, way != "viaAwait");
        }
    }
    Ok(())
}

#[test]
fn a_command_keeps_its_streams_signals_and_status() -> Result<()> {
    let folder = paths::scratch()?;
    let script = folder.path().join("echo.js");
    fs::write(&script, "process.on('SIGUSR2', () => console.log('signalled')); process.on('SIGTERM', () => process.exit(7));
        process.stdin.on('data', function echo(line) { console.log('done', `${line}`.trim(), process.getuid()); }); console.log('ready');")?;
    fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let start = |flags: &[&str]| {
        let mut command = ajaxtrace();
        let mut tracer = live(command.args(flags).arg("--").args(runtime("node")).arg(&script))?;
        tracer.expect("ready")?;
        anyhow::Ok(tracer)
    };

    let mut tracer = start(&[])?;
    assert_eq!(tracer.ask("hello")?, "hello 0");
    tracer.signal(Signal::USR2)?;
    tracer.expect("signalled")?;
    tracer.signal(Signal::TERM)?;
    assert_eq!(tracer.wait()?.code(), Some(7));
    assert_has(&tracer.stdout.text(), "js     echo");

    // It outlives the trace, and a kill of ajaxtrace.
    let mut tracer = start(&["--duration=1s"])?;
    tracer.expect("CALLS")?;
    assert_eq!(tracer.ask("later")?, "later 0");
    tracer.signal(Signal::INT)?;
    assert_eq!(tracer.wait()?.code(), Some(130));
    let mut tracer = start(&[])?;
    tracer.signal(Signal::KILL)?;
    assert_eq!([tracer.ask("a")?, tracer.ask("b")?], ["a 0", "b 0"]);

    let missing = ajaxtrace().args(["--", "no-such-program"]).output()?;
    assert_eq!(missing.status.code(), Some(1));
    assert_has(&String::from_utf8(missing.stderr)?, "there is no program no-such-program");
    Ok(())
}

#[test]
fn npm_runs_traced_children_as_the_calling_user() -> Result<()> {
    let folder = paths::scratch()?;
    // The tools may be in a home that no other user can enter.
    let home = folder.path().join("node");
    assert!(
        Command::new("cp").arg("-a").arg(fixtures::node_home(24)).arg(&home).status()?.success()
    );
    fs::write(
        folder.path().join("package.json"),
        r#"{"scripts": {"both": "node job.js && node job.js; exit 3"}}"#,
    )?;
    fs::write(
        folder.path().join("job.js"),
        "(function job() { console.log('user', process.getuid()); })()",
    )?;
    fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777))?;
    let path = format!("{}:/usr/bin:/bin", home.join("bin").display());
    let mut command = ajaxtrace();
    command
        .current_dir(&folder)
        .env("PATH", path)
        .env("OPENSSL_CONF", "/dev/null")
        .env("SUDO_UID", "65534")
        .env("SUDO_GID", "65534");
    let output = command
        .args([
            "--json",
            "t.json",
            "--",
            "npm",
            "run",
            "--cache=cache",
            "--no-update-notifier",
            "both",
        ])
        .output()?;
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    assert_eq!(String::from_utf8(output.stdout)?.matches("user 65534").count(), 2);
    let trace = Trace::read(&folder.path().join("t.json"))?;
    let [first, second] = trace.named("job")[..] else { panic!("{:?}", trace.calls) };
    assert_ne!(first.pid, second.pid);
    Ok(())
}

#[test]
fn what_cannot_be_rewritten_runs_as_it_is_and_a_functions_text_runs_elsewhere() -> Result<()> {
    let folder = paths::scratch()?;
    let script = folder.path().join("odd.js");
    let source = "function scoped(o) { with (o) return x; }
        async function* travels(n) { function f() {} var f; for await (const x of [new Number(n)]) yield eval('x + 1'); }
        require('vm').runInNewContext(`(${travels})(4).next()`).then(({ value }) => console.log(value, scoped({ x: 2 })));";
    fs::write(&script, source)?;
    let done = launched(&["--objects"], "node", &[&script.to_string_lossy()])?;
    assert_eq!((&*done.stdout, &*fs::read_to_string(&script)?), ("5 2\n", source));
    assert_has(&done.read(&["info", "t.ajt"])?, "scoped in ");

    let done = launched(&["--js-include=od.js"], "node", &[&script.to_string_lossy()])?;
    assert_has(&done.stderr, "skipped the pattern od.js: it matches nothing");
    assert_has(&done.stderr, "/odd.js");
    Ok(())
}

#[test]
fn a_script_that_does_not_say_what_kind_it_is_runs_as_it_would() -> Result<()> {
    let folder = paths::scratch()?;
    let script = folder.path().join("kind.js").display().to_string();
    let beginnings = [
        "",
        "// First.\n'use strict';",
        "require('os');",
        "console.log(__dirname);",
        "console.log(require.main === module);",
        "if (!require('os')) return;",
        "with (Math) console.log(PI);",
        "await 0; console.log(typeof require);",
        "console.log(import.meta.main);",
    ];
    for name in ["node", "bun"] {
        for beginning in beginnings {
            let report = "(function report() { console.log('strict', !this); })()";
            fs::write(&script, format!("{beginning}\n{report}"))?;
            let done = launched(&[], name, &[&script])?;
            let expected = stdout_of(&mut plain(name, &[&script]))?;
            assert_eq!((done.stdout, done.trace.count("report")), (expected, 1), "{beginning}");
        }
    }
    Ok(())
}

#[test]
fn typescript_is_traced_where_the_runtime_takes_it() -> Result<()> {
    for name in ["node", "bun", "deno"] {
        let trace = launched(&[], name, &[&app("launch/shop.ts")])?.trace;
        assert_counts(&trace, &[("totalOf", 2), ("addPrice", 2)], name);
        let call = trace.named("addPrice")[0];
        assert_eq!(
            (call.file.as_deref().map(Path::new), call.line),
            (Some(&*paths::app("launch/shop.ts")), Some(6)),
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn a_jvm_is_traced_from_its_start() -> Result<()> {
    for jdk in [8, 25] {
        let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
        let words: Vec<_> = workloads_on(&mut java)
            .get_args()
            .map(|it| it.to_string_lossy().into_owned())
            .collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let mut tracer = Tracer::launch(
            ajaxtrace().arg("record"),
            &[fixtures::jdk_tool(jdk, "java").display().to_string()],
            &words,
        )?;
        assert_eq!(tracer.program.ask("counts 1")?, "499555");
        tracer.program.close_stdin();
        let trace = tracer.wait()?.trace;
        assert_counts(&trace, &[("add", 1000), ("fib", 177)], jdk);
        assert_eq!(names(trace.lineage(trace.only("counts"))), ["counts", "main"]);
        assert_eq!((&*trace.only("main").end, trace.skipped.len()), ("return", 0));
    }
    Ok(())
}

#[test]
fn a_running_bun_or_deno_is_refused_with_the_command_that_launches_it() -> Result<()> {
    for name in ["bun", "deno"] {
        let mut program = Program::ready(&mut plain(name, &[&app("launch/cost.mjs")]))?;
        let output = ajaxtrace().arg(js(&program)).output()?;
        assert_eq!(output.status.code(), Some(1));
        assert_has(
            &String::from_utf8(output.stderr)?,
            &format!("ajaxtrace -- {} {}", runtime(name).join(" "), app("launch/cost.mjs")),
        );
        assert!(program.ask("calls 1000")?.parse::<f64>().is_ok());
    }
    Ok(())
}
