//! Runs one command plain, launched and attached, and compares what it did.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Output},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{
    install,
    namespace::{Namespace, offline},
    paths,
    program::{Program, Signal},
    tracer::ajaxtrace,
};

/// What a run did, as named results: a test's name and its verdict, or a file and its content.
pub type Results = BTreeMap<String, String>;

pub struct Subject<'a> {
    pub name: String,
    pub folder: PathBuf,
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    /// For ajaxtrace, which otherwise has its defaults.
    pub flags: Vec<String>,
    pub results: &'a (dyn Fn(&Output) -> Result<Results> + Sync),
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Plain,
    Launched,
    /// By `--all`, which starts this long after the command, or before it.
    Attached(Option<Duration>),
}

pub struct Run {
    pub results: Results,
    pub took: Duration,
    /// The calls of each function, by its file and name.
    pub calls: BTreeMap<String, u64>,
    /// What `ajaxtrace info` says.
    pub info: String,
}

impl Run {
    pub fn calls_of(&self, part: &str) -> u64 {
        self.calls.iter().filter(|(name, _)| name.contains(part)).map(|(_, calls)| calls).sum()
    }
}

/// Spread evenly over 0 to 1, however many are taken, and the same each time.
pub fn share(round: usize, of_which: usize) -> f64 {
    const STEPS: [f64; 3] = [0.819_172_513, 0.671_043_607, 0.549_700_478];
    (0.5 + round as f64 * STEPS[of_which]).fract()
}

/// Without the lines in which JDK 21 and later tell of any agent.
pub fn without_notices(stderr: &str) -> String {
    const NOTICES: [&str; 3] = [
        "WARNING: A JVM TI agent has been loaded dynamically",
        "WARNING: If a serviceability tool is",
        "WARNING: Dynamic loading of agents will be disallowed",
    ];
    let is_own = |line: &&str| !NOTICES.iter().any(|notice| line.starts_with(notice));
    stderr.split_inclusive('\n').filter(is_own).collect()
}

impl<'a> Subject<'a> {
    /// The program's own folder comes first on its path.
    pub fn new(
        name: &str,
        folder: &Path,
        program: &Path,
        arguments: &[&str],
        results: &'a (dyn Fn(&Output) -> Result<Results> + Sync),
    ) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            folder: folder.into(),
            words: [program.into()].into_iter().chain(arguments.iter().map(Into::into)).collect(),
            variables: vec![("PATH", install::path_with(program)?), ("NO_COLOR", "1".into())],
            flags: Vec::new(),
            results,
        })
    }

    pub fn run(&self, way: Way) -> Result<Run> {
        offline(|| self.run_here(way)).with_context(|| format!("{}, {way:?}", self.name))
    }

    fn run_here(&self, way: Way) -> Result<Run> {
        let (namespace, folder) = (Namespace::new(&[])?, paths::scratch()?);
        let recording = folder.path().join("t.ajt");
        let recorder = || {
            let mut command = namespace.command(paths::ajaxtrace("debug"));
            command.arg("record").args(&self.flags).arg("-o").arg(&recording);
            command
        };
        let mut command = match way {
            Way::Launched => with_words(recorder(), ["--".into()].iter().chain(&self.words)),
            _ => with_words(namespace.command(&self.words[0]), &self.words[1..]),
        };
        command.current_dir(&self.folder).envs(self.variables.clone());
        let attach = |delay| -> Result<Program> {
            thread::sleep(delay);
            testbed::tracer::live(recorder().arg("--all"))
        };

        let early = matches!(way, Way::Attached(None)).then(|| attach(Duration::ZERO));
        let began = Instant::now();
        let (output, took, late) = thread::scope(|scope| {
            let late = match way {
                Way::Attached(Some(delay)) => Some(scope.spawn(move || attach(delay))),
                _ => None,
            };
            (command.output(), began.elapsed(), late.map(|it| it.join().unwrap()))
        });
        if let Some(mut tracer) = early.or(late).transpose()? {
            tracer.signal_child(Signal::INT)?;
            ensure!(tracer.wait()?.success(), "ajaxtrace failed:\n{}", tracer.stderr.text());
        }

        let output = output?;
        let mut results = (self.results)(&output).with_context(|| {
            let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| ending(it));
            format!("it ended with {}:\n{stdout}\n{stderr}", output.status)
        })?;
        results.insert("(exit)".into(), output.status.to_string());
        let (calls, info) =
            if matches!(way, Way::Plain) { Default::default() } else { summary(&recording)? };
        Ok(Run { results, took, calls, info })
    }

    /// Runs it each way, and returns the plain run, the launched one and those that were attached.
    /// A traced result may differ only if a plain run can be seen to give it too.
    pub fn compare(&self, moments: usize) -> Result<(Run, Run, Vec<Run>)> {
        let plain = self.run(Way::Plain)?;
        let late = (0..moments).map(|round| Some(plain.took.mul_f64(0.7 * share(round, 0))));
        let ways = [Way::Launched, Way::Attached(None)].into_iter().chain(late.map(Way::Attached));
        let (mut seen, mut runs) = (vec![plain.results.clone()], Vec::new());
        for way in ways {
            let run = self.run(way)?;
            while !differences(&seen, &run.results).is_empty() && seen.len() < 3 {
                seen.push(self.run(Way::Plain)?.results);
            }
            let (name, faults) = (&self.name, differences(&seen, &run.results));
            ensure!(faults.is_empty(), "{name}, {way:?}, differs:\n{}", faults.join("\n"));
            eprintln!("{name}, {way:?}: {} results, {} calls", run.results.len(), run.calls_of(""));
            runs.push(run);
        }
        Ok((plain, runs.remove(0), runs))
    }
}

fn with_words<'a>(mut command: Command, words: impl IntoIterator<Item = &'a OsString>) -> Command {
    command.args(words);
    command
}

fn ending(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(4000)..]).into_owned()
}

fn differences(plain: &[Results], traced: &Results) -> Vec<String> {
    let missing = plain[0].keys().filter(|name| !traced.contains_key(*name));
    let names = traced.keys().chain(missing);
    names
        .filter(|name| plain.iter().all(|plain| plain.get(*name) != traced.get(*name)))
        .map(|name| format!("{name}: {:?} became {:?}", plain[0].get(name), traced.get(name)))
        .collect()
}

fn summary(recording: &Path) -> Result<(BTreeMap<String, u64>, String)> {
    let read = |arguments: &[&str]| -> Result<String> {
        let output = ajaxtrace().args(arguments).arg(recording).output()?;
        ensure!(output.status.success(), "{arguments:?}: {}", ending(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let mut calls = BTreeMap::new();
    let report: Value = serde_json::from_str(&read(&["report", "--json"])?)?;
    for row in report["functions"].as_array().context("no functions")? {
        let [file, name] = ["file", "name"].map(|field| row[field].as_str().unwrap_or_default());
        *calls.entry(format!("{file} {name}")).or_default() += row["calls"].as_u64().unwrap();
    }
    Ok((calls, read(&["info"])?))
}
