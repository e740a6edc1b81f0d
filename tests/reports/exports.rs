//! Each export, read by the program that it is for.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use testbed::program::eventually;

use crate::{saved::*, *};

pub const FORMATS: [&str; 8] =
    ["json", "html", "chrome", "firefox", "speedscope", "folded", "pprof", "otlp"];

#[test]
fn devtools_reads_every_call_with_its_duration_and_an_arrow_to_each_servlet() -> Result<()> {
    for saved in Saved::both()? {
        let seen = stdout_of(consumer("devtools.mjs").arg(saved.export("chrome")?))?;
        let (seen, trace): (Value, _) = (serde_json::from_str(&seen)?, &saved.trace);
        // The engine leaves out of its trees whatever overlaps without nesting.
        let slices: HashMap<u64, &Value> =
            list(&seen["slices"]).iter().map(|slice| (number(&slice["id"]), slice)).collect();
        assert_eq!(slices.len(), trace.calls.len());
        for call in &trace.calls {
            let slice = slices[&call.id];
            let nanos = (slice["micros"].as_f64().unwrap() * 1e3).round() as u64;
            assert_eq!((&slice["name"], nanos), (&json!(call.name), call.inclusive_ns));
            assert!(slice["within"].is_null() || slice["within"] == json!(call.parent), "{call:?}");
        }
        for request in trace.requests() {
            let servlet = trace.children(request).into_iter().find(|call| call.kind == "java");
            let arrow = json!([request.id, servlet.unwrap().id]);
            assert!(list(&seen["arrows"]).contains(&arrow), "{request:?}");
        }
    }
    Ok(())
}

#[test]
fn the_events_of_a_chrome_track_nest_strictly() -> Result<()> {
    let file: Value = serde_json::from_slice(&fs::read(Saved::real()?.export("chrome")?)?)?;
    let mut tracks: BTreeMap<_, Vec<(f64, f64)>> = BTreeMap::new();
    for event in list(&file["traceEvents"]).iter().filter(|event| event["ph"] == "X") {
        let [start, length] = ["ts", "dur"].map(|field| event[field].as_f64().unwrap());
        let track = tracks.entry((number(&event["pid"]), number(&event["tid"]))).or_default();
        track.push((start, start + length));
    }
    assert!(tracks.len() > 8, "the requests did not overlap");
    for mut slices in tracks.into_values() {
        slices.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));
        let mut open: Vec<f64> = Vec::new();
        for (start, end) in slices {
            open.retain(|&until| until > start);
            assert!(open.iter().all(|&until| end <= until), "{start} to {end} sticks out");
            open.push(end);
        }
    }
    Ok(())
}

/// The Firefox Profiler's daemon, with its sessions in this folder.
struct Profiler(PathBuf);

impl Profiler {
    fn ask(&self, words: &str) -> Result<String> {
        let mut command = consumer("node_modules/.bin/profiler-cli");
        command.env("PROFILER_CLI_SESSION_DIR", &self.0).env("PROFILER_CLI_NO_SYMBOLICATE", "1");
        stdout_of(command.args(words.split(' ')).arg("--session=test"))
    }

    /// The command gives its daemon half a second to start, which a busy machine may overrun.
    fn load(&self, file: &Path) -> Result<()> {
        match self.ask(&format!("load {}", file.display())) {
            Err(error) if error.to_string().contains("did not become ready") => {
                eventually("the profiler", || self.ask("thread list").ok().map(drop))
            }
            loaded => loaded.map(drop),
        }
    }

    fn json(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.ask(&format!("{words} --json"))?)?)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let _ = self.ask("stop");
    }
}

#[test]
fn the_firefox_profiler_gives_each_function_its_time_and_lists_the_requests() -> Result<()> {
    for saved in Saved::both()? {
        let profiler = Profiler(saved.path("sessions"));
        profiler.load(&saved.export("firefox")?)?;
        let threads = list(&profiler.json("thread list")?["threads"]).len();
        let lanes = (1..threads).map(|at| format!("t-{at}")).collect::<Vec<_>>().join(",");
        let functions = profiler.json("thread functions --limit 1000")?;
        assert_eq!(functions["friendlyThreadName"], "All calls");
        let nanos = |function: &Value| function["selfSamples"].as_f64().unwrap() * 1e6;
        let (functions, (name, _, exclusive)) =
            (list(&functions["functions"]), saved.busiest_method());
        let busiest = functions.iter().find(|function| function["name"] == name).unwrap();
        assert!((nanos(busiest) / exclusive as f64 - 1.0).abs() < 1e-3, "{busiest}");
        let whole: f64 = functions.iter().map(nanos).sum();
        assert!((whole / saved.exclusive_ns() as f64 - 1.0).abs() < 1e-3, "{whole}");
        let network = profiler.json(&format!("thread network --thread {lanes}"))?;
        assert_eq!(network["totalRequestCount"], saved.trace.requests().len());
    }
    Ok(())
}

#[test]
fn speedscope_gives_each_function_its_time() -> Result<()> {
    for saved in Saved::both()? {
        let rows = stdout_of(consumer("speedscope.mjs").arg(saved.export("speedscope")?))?;
        let rows: Vec<[String; 3]> = serde_json::from_str(&rows)?;
        let (name, _, exclusive) = saved.busiest_method();
        let [_, own, _] = rows.iter().find(|row| row[2] == name).unwrap();
        let (figure, unit) = own.split_at(own.find(char::is_alphabetic).unwrap());
        let unit =
            [("s", 1e9), ("ms", 1e6), ("µs", 1e3)].into_iter().find(|it| unit.starts_with(it.0));
        let nanos = figure.parse::<f64>()? * unit.unwrap().1;
        assert!((nanos / exclusive as f64 - 1.0).abs() < 0.01, "{own} for {exclusive} ns");
    }
    Ok(())
}

#[test]
fn flamegraph_pl_draws_the_folded_stacks() -> Result<()> {
    fixtures::debian(&["libdevel-nytprof-perl"]);
    for saved in Saved::both()? {
        let mut perl = Command::new("perl");
        perl.args(["/usr/share/perl5/Devel/NYTProf/flamegraph.pl", "--minwidth=0"]);
        let (status, svg, complaints) = outcome(perl.arg(saved.export("folded")?))?;
        assert_eq!((status, &*complaints), (Some(0), ""));
        let svg = svg.replace(',', "");
        assert_has(&svg, &format!("<title>all ({} samples", saved.exclusive_ns()));
        assert_has(&svg, &format!("<title>{} (", saved.busiest_method().0));
        assert!(!svg.contains("<img"));
    }
    let folded = Saved::odd()?.text("export --format folded")?;
    let line = folded.lines().find(|line| line.contains("Stock.count")).unwrap();
    let frames: Vec<&str> = line.split(';').skip(1).collect();
    let expected = "GET /cart|com.acme.Cart.doGet|POST /stock|com.acme.Stock.doPost";
    assert_eq!(frames.join("|"), format!("{expected}|com.acme.Stock.count 1000000"));
    Ok(())
}

#[test]
fn pprof_gives_each_function_its_time_and_its_calls() -> Result<()> {
    for saved in Saved::both()? {
        let (file, (name, calls, exclusive)) = (saved.export("pprof")?, saved.busiest_method());
        for (flag, expected) in
            [("-unit=ns", format!("{exclusive}ns")), ("-sample_index=calls", calls.to_string())]
        {
            let flags = ["-top", "-symbolize=none", "-nodefraction=0", flag];
            let top = stdout_of(built_consumer("pprof").args(flags).arg(&file))?;
            let row = top.lines().find(|row| row.ends_with(name)).unwrap();
            assert_eq!(row.split_whitespace().next(), Some(&*expected), "{top}");
            assert!(!top.contains('\x1b'));
            if flag == "-unit=ns" {
                assert_has(&top, &format!("of {}ns total", saved.exclusive_ns()));
            }
        }
    }
    Ok(())
}

pub fn assert_meets_schema(file: PathBuf) -> Result<()> {
    stdout_of(consumer("schema.mjs").args([paths::root().join("docs/schema-1.json"), file]))
        .map(drop)
}

#[test]
fn the_json_export_meets_its_schema_and_a_broken_one_does_not() -> Result<()> {
    let saved = Saved::real()?;
    assert_meets_schema(saved.path("t.json"))?;
    assert_meets_schema(Saved::odd()?.path("t.json"))?;
    assert_meets_schema(paths::root().join("tracer-core/tests/formats/schema-1.json"))?;
    let broken = fs::read_to_string(saved.path("t.json"))?.replace("\"return\"", "\"done\"");
    fs::write(saved.path("broken.json"), broken)?;
    assert!(assert_meets_schema(saved.path("broken.json")).is_err());
    Ok(())
}

#[test]
fn the_manuals_jq_recipes_do_what_they_say() -> Result<()> {
    fixtures::debian(&["jq"]);
    let manual = fs::read_to_string(paths::root().join("docs/formats.md"))?;
    let block = manual.split("```sh\n").find(|block| block.contains("jq ")).unwrap();
    let saved = Saved::real()?;
    let binaries = paths::ajaxtrace("debug").with_file_name("");
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH")?);
    let run = |recipe: &str| {
        let mut shell = Command::new("bash");
        stdout_of(
            shell
                .current_dir(saved.path(""))
                .env("PATH", &path)
                .args(["-eo", "pipefail", "-c", recipe]),
        )
    };
    let recipes = block.split("```").next().unwrap().split("\n\n");
    let results: Vec<String> = recipes.map(run).collect::<Result<_>>()?;
    let most = saved.trace.functions.iter().max_by_key(|function| function.exclusive_ns).unwrap();
    let expected = [
        "GET /sleep?n=900",
        "500\tGET /throw",
        &format!("{}\t{}\n", most.exclusive_ns, most.name),
        "stock.txt",
        "truth.TruthServlet.service\nGET /sleep?n=900\n(anonymous)\nsend\n",
        "truth.TruthServlet.step",
    ];
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    assert!(!results[5].contains("syscall"));
    Ok(())
}

#[test]
fn every_export_takes_recursion_100_000_deep_and_says_what_it_cannot_hold() -> Result<()> {
    let saved = Saved::deep(100_000)?;
    for format in FORMATS {
        let (status, _, stderr) =
            outcome(&mut saved.command(&format!("export --format {format} -o out")))?;
        let has_limit = ["html", "firefox", "folded", "pprof"].contains(&format);
        assert_eq!(
            (status, stderr.contains("a stack holds 512 calls")),
            (Some(0), has_limit),
            "{format}"
        );
    }
    Ok(())
}
