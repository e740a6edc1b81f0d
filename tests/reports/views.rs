//! The terminal's views, and what every reading command does with odd input and failing output.

use std::{
    fs::{self, File},
    io::Write,
    process::Stdio,
};

use serde_json::{Value, json};
use testbed::tracer::ajaxtrace;

use crate::{exports::FORMATS, saved::*, *};

const TABLES: [&str; 9] =
    ["requests", "routes", "why", "report", "report --diff t", "graph", "hist", "stat", "info"];

/// Those that print text.
fn commands() -> Vec<String> {
    let flows = ["flow", "flow --arrows", "flow --full"].map(String::from);
    let tables = TABLES.into_iter().flat_map(|table| [table.into(), format!("{table} --json")]);
    let exports = FORMATS.into_iter().filter(|&format| format != "pprof");
    flows
        .into_iter()
        .chain(tables)
        .chain(exports.map(|it| format!("export --format {it}")))
        .collect()
}

fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = list(rows).iter().find(|row| row["name"].as_str().unwrap().ends_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {rows}"))
}

fn sum(rows: &Value, field: &str) -> u64 {
    list(rows).iter().map(|row| number(&row[field])).sum()
}

fn words(text: &str) -> String {
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[test]
fn graph_gives_each_function_its_callers_and_callees() -> Result<()> {
    let saved = Saved::real()?;
    let graph = saved.json("graph --json")?;
    for function in list(&graph["functions"]) {
        assert_eq!(sum(&function["callers"], "calls"), function["calls"], "{function}");
    }
    let service = row(&graph["functions"], "TruthServlet.service");
    assert_eq!(row(&service["callers"], "GET /jitter")["calls"], 28);
    assert_eq!(row(&service["callers"], "POST /jitter")["calls"], 4);
    assert_eq!(row(&service["callees"], "TruthServlet.pause")["calls"], 33);
    assert_has(
        &words(&Saved::odd()?.text("graph")?),
        "1/1 29.00 ms 30.00 ms ┌─ POST /stock [3]\n\
         1 29.00 ms 30.00 ms [5] com.acme.Stock.doPost\n\
         700/700 ~1.00 ms ~1.00 ms └─ com.acme.Stock.count [12]"
            .replace('\n', "\n ")
            .as_str(),
    );
    Ok(())
}

#[test]
fn hist_puts_each_timed_call_into_the_bucket_of_its_power_of_two() -> Result<()> {
    let saved = Saved::real()?;
    for function in list(&saved.json("hist --json")?["functions"]) {
        let timed = number(&function["calls"]) - number(&function["muted_calls"]);
        assert_eq!(sum(&function["buckets"], "count"), timed, "{function}");
        for bucket in list(&function["buckets"]) {
            let times = number(&bucket["from_ns"])..number(&bucket["to_ns"]);
            let calls = saved.trace.calls.iter().filter(|call| function["id"] == call.function);
            let within =
                calls.filter(|it| !it.muted && !it.partial && times.contains(&it.inclusive_ns));
            assert!(times.end.is_power_of_two() && bucket["count"] == within.count(), "{bucket}");
        }
    }
    assert_has(&words(&saved.text("hist -F pause")?), "536.87 ms to 1.07 s 1 █");
    Ok(())
}

#[test]
fn stat_counts_each_call_in_the_interval_in_which_it_ended() -> Result<()> {
    let odd = Saved::odd()?;
    assert_eq!(
        words(&odd.text("stat")?),
        "UNTIL CALLS/s REQUESTS/s OBJECTS/s THROWN/s GCs/s SYSCALLS/s\n \
         1.00 s 706 2.0 - 1.0 0 1.0\n 2.00 s 1.0 0 - 0 1.0 0\n"
    );
    let saved = Saved::real()?;
    let intervals = &saved.json("stat --json --interval 100ms")?["intervals"];
    let syscalls = saved.trace.calls.iter().filter(|call| call.kind == "syscall").count() as u64;
    let created = saved.trace.objects.iter().map(|site| number(&site["created"])).sum();
    assert_eq!(
        ["requests", "syscalls", "objects"].map(|it| sum(intervals, it)),
        [36, syscalls, created]
    );
    Ok(())
}

#[test]
fn a_diff_follows_a_function_that_moved_and_marks_the_new_and_the_gone() -> Result<()> {
    let saved = Saved::odd()?;
    let old = include_str!("odd.json")
        .replace("\"line\": 3", "\"line\": 30")
        .replace("\"count\": 700", "\"count\": 200")
        .replace(
            "\"inclusive_ns\": 20000000, \"exclusive_ns\": 20000000",
            "\"inclusive_ns\": 5000000, \"exclusive_ns\": 5000000",
        )
        .replace("showCart", "drawCart");
    fs::write(saved.path("old"), old)?;
    let functions = &saved.json("report --diff old --json")?["functions"];
    assert_eq!(functions[0]["exclusive_change_ns"], 15 * MILLISECOND);
    assert_eq!(row(functions, "Stock.count")["calls_change"], 500);
    let moved = row(functions, &format!("buy{HOSTILE}"));
    assert_eq!((&moved["old"]["line"], &moved["new"]["line"]), (&json!(30), &json!(3)));
    let text = words(&saved.text("report --diff old")?);
    for line in ["20.00 ms +15.00 ms 20.00 ms +300% js tick", "new js showCart", "gone js drawCart"]
    {
        assert_has(&text, line);
    }
    Ok(())
}

#[test]
fn requests_end_with_where_the_time_went_for_each_url() -> Result<()> {
    let odd = Saved::odd()?;
    let split = &odd.json("requests --json")?["urls"][1]["split"];
    let shares =
        ["network_ns", "server_ns", "disk_ns"].map(|share| number(&split[share]) / MILLISECOND);
    assert_eq!(shares, [8, 32, 0]);
    assert_has(&words(&odd.text("requests")?), "1 40.00 ms 40.00 ms - 20% 80% - - POST /stock\n");

    let saved = Saved::real()?;
    let requests = saved.json("requests --json")?;
    for request in list(&requests["requests"]) {
        let shares = request["split"].as_object().unwrap().iter().filter(|it| it.0 != "client_ns");
        assert_eq!(shares.map(|it| number(it.1)).sum::<u64>(), request["total_ns"], "{request}");
    }
    assert!(number(&row(&requests["urls"], "GET /read")["split"]["disk_ns"]) > 0);
    let slow = saved.json("requests --json --slower-than 890ms")?;
    assert_eq!(row(&slow["urls"], "GET /sleep")["requests"], 1);
    assert!(list(&slow["requests"]).iter().all(|it| number(&it["total_ns"]) > 890 * MILLISECOND));
    Ok(())
}

#[test]
fn routes_and_statuses_pick_requests_and_check_exits_by_what_it_finds() -> Result<()> {
    let saved = Saved::real()?;
    let routes = |flags: &str| -> Result<Vec<Value>> {
        let table = saved.json(&format!("routes --json {flags}"))?;
        Ok(list(&table["routes"]).iter().map(|it| it["route"].clone()).collect())
    };
    assert_eq!(routes("--route /sl*p")?, ["GET /sleep"]);
    assert_eq!(routes("--route /sleep --status 2xx")?, ["GET /sleep"]);
    assert!(routes("--route /sleep --status 5xx")?.is_empty());
    let status = |words: &str| saved.command(words).output().map(|done| done.status.code());
    assert_eq!(status("routes --status x04")?, Some(2));
    assert_has(&saved.text("check --baseline t")?, "Nothing got worse");
    assert_eq!(status("check --baseline t --route /none")?, Some(1));

    let mut failing = saved.json("export --format json")?;
    let calls = failing["calls"].as_array_mut().unwrap().iter_mut();
    calls.filter(|call| call["route"] == "/sleep").for_each(|call| call["status"] = 503.into());
    fs::write(saved.path("failing"), failing.to_string())?;
    let mut check = ajaxtrace();
    let done = check
        .args(["check", "--baseline"])
        .args(["t", "failing"].map(|it| saved.path(it)))
        .output()?;
    assert_eq!(done.status.code(), Some(3));
    assert_has(&words(&String::from_utf8(done.stdout)?), "errors 0 ");
    Ok(())
}

#[test]
fn hostile_names_stay_text_in_every_view_and_export() -> Result<()> {
    let saved = Saved::odd()?;
    for command in commands() {
        let (status, stdout, stderr) = outcome(&mut saved.command(&command))?;
        assert_eq!(status, Some(0), "{command}: {stderr}");
        let is_acted_on = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        assert!(!(stdout.clone() + &stderr).contains(is_acted_on), "{command}");
        assert!(!stdout.contains("[31m\n"), "{command} breaks a line in a name");
        let is_nameless = ["stat", "routes", "why"].iter().any(|it| command.starts_with(it));
        let has_names = !is_nameless && !command.ends_with("html");
        assert_eq!(stdout.contains("<img src=x") && stdout.contains('😀'), has_names, "{command}");
    }
    assert_eq!(saved.trace.calls[0].name, format!("buy{HOSTILE}"));
    Ok(())
}

#[test]
fn every_view_reads_the_export_as_it_does_the_recording_however_that_was_saved() -> Result<()> {
    let saved = Saved::real()?;
    let reordered = stdout_of(
        fixtures::command("jq").args(["-S", ".calls |= reverse"]).arg(saved.path("t.json")),
    )?;
    let windows = format!("\u{feff}{}", reordered.replace('\n', "\r\n"));
    fs::write(
        saved.path("windows"),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )?;
    stdout_of(Command::new("gzip").arg(saved.path("windows")))?;
    let resaved = Saved::of(&fs::read(saved.path("windows.gz"))?)?;
    for view in ["report", "graph", "hist", "stat", "export --format folded"] {
        let [one, other] = [&saved, &resaved].map(|saved| {
            let mut lines: Vec<String> =
                saved.text(view).unwrap().lines().map(String::from).collect();
            lines.sort();
            lines
        });
        assert_eq!(one, other, "{view}");
    }
    Ok(())
}

#[test]
fn a_closed_pipe_is_a_quiet_end_and_a_full_disk_a_clear_error() -> Result<()> {
    let saved = Saved::real()?;
    for command in commands().into_iter().chain(["export --format pprof".into()]) {
        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let (status, _, stderr) = outcome(saved.command(&command).stdout(writer))?;
        assert_eq!((status, &*stderr), (Some(0), ""), "{command}");
        let (status, _, stderr) =
            outcome(saved.command(&command).stdout(File::create("/dev/full")?))?;
        assert_eq!(status, Some(1), "{command}");
        assert_has(&stderr, "error: cannot write to stdout: No space left on device");
    }
    Ok(())
}

#[test]
fn an_export_that_fills_the_disk_leaves_the_old_file_and_nothing_else() -> Result<()> {
    let saved = Saved::real()?;
    let script = "mkdir small; mount -t tmpfs -o size=16k tmpfs small; echo old > small/r.html
        \"$0\" export --format html t -o small/r.html; echo $?; ls -A small; cat small/r.html";
    let mut shell = Command::new("unshare");
    shell.current_dir(saved.path("")).args(["--mount", "sh", "-c", script]);
    let (_, stdout, stderr) = outcome(shell.arg(ajaxtrace().get_program()))?;
    assert_eq!(stdout, "1\nr.html\nold\n");
    assert_has(&stderr, "error: cannot write small/r.html: No space left on device");
    Ok(())
}

#[test]
fn wrong_usage_names_its_cause() -> Result<()> {
    let saved = Saved::odd()?;
    for (command, status, cause) in [
        ("export --format svg", 2, "possible values: json, html"),
        ("export --format json --endpoint http://localhost:1", 2, "needs --format otlp"),
        ("export --format otlp --endpoint localhost:1", 2, "with its scheme"),
        ("export --format html -o ./t", 1, "is also a file to read"),
        ("report --diff missing", 1, "cannot read missing"),
        ("stat --interval 0s", 2, "above zero"),
        ("stat --syscalls", 2, "cannot be used with"),
        ("record -o x --max-size 1K --", 2, "at least 64K"),
        ("--max-size 1M --", 2, "--output"),
        ("record -o /dev/null --max-size 1M --", 1, "no plain file"),
    ] {
        let (found, _, stderr) = outcome(&mut saved.command(command))?;
        assert_eq!(found, Some(status), "{command}");
        assert_has(&stderr, cause);
    }
    Ok(())
}

#[test]
fn bash_completes_commands_flags_and_values() -> Result<()> {
    let complete = |line: &str| {
        let mut bash = Command::new("bash").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let script = stdout_of(ajaxtrace().args(["completions", "bash"]))?;
        let asking = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _ajaxtrace ajaxtrace \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"; echo \"${COMPREPLY[@]}\"";
        writeln!(bash.stdin.take().unwrap(), "{script}\nCOMP_WORDS=({line}); {asking}")?;
        anyhow::Ok(String::from_utf8(bash.wait_with_output()?.stdout)?)
    };
    assert_eq!(complete("ajaxtrace gr")?, "graph\n");
    assert_eq!(complete("ajaxtrace in")?, "info\n");
    assert_eq!(complete("ajaxtrace report --di")?, "--diff\n");
    assert_eq!(complete("ajaxtrace export --format f")?, "firefox folded\n");
    for shell in ["zsh", "fish"] {
        assert_has(&stdout_of(ajaxtrace().args(["completions", shell]))?, "slower-than");
    }
    Ok(())
}
