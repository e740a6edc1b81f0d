//! Attaching at every moment of a process's life, from exec to exit.

use std::{
    collections::BTreeMap,
    fs,
    process::Command,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use testbed::{
    compat::{all_releases, pick},
    fixtures, install,
    namespace::offline,
    paths,
    program::{Program, Signal, eventually},
    tracer::{ajaxtrace, live},
};

use crate::comparison::{share, without_notices};

const ENDINGS: [&str; 3] = ["return", "exit", "throw"];
/// Rounds that run at once, each in a network of its own.
const LANES: usize = 3;

struct Target {
    words: Vec<String>,
    flags: &'static [&'static str],
}

/// Its exit status, stdout and stderr.
type Outcome = [String; 3];

impl Target {
    /// A shell that becomes the program once it is sent a line, so that the pid is known before.
    fn held(&self, ending: &str) -> Result<Program> {
        let script = ["-c", r#"read -r line; exec "$@""#, "sh"];
        Program::start(Command::new("sh").args(script).args(&self.words).arg(ending))
    }

    fn tracer(&self, program: &Program) -> Command {
        let mut command = ajaxtrace();
        command.arg(self.flags[0]).arg(program.pid().to_string()).args(&self.flags[1..]);
        command
    }

    /// How it ends untraced, and how long it takes to start and to be attached to.
    fn measure(&self) -> Result<(Vec<Outcome>, [Duration; 2])> {
        let mut outcomes = Vec::new();
        for ending in ENDINGS {
            let mut program = self.held(ending)?;
            program.send("")?;
            outcomes.push(outcome(&mut program)?);
        }
        let (mut program, began) = (self.held("return")?, Instant::now());
        program.send("")?;
        program.expect("began")?;
        let start = began.elapsed();
        let mut tracer = live(&mut self.tracer(&program))?;
        let attach = began.elapsed() - start;
        ensure!(outcome(&mut program)? == outcomes[0] && tracer.wait()?.success());
        Ok((outcomes, [start, attach]))
    }

    /// Returns how far ajaxtrace got.
    fn round(&self, round: usize, plain: &[Outcome], times: [Duration; 2]) -> Result<&'static str> {
        let [start, attach] = times;
        let mut program = self.held(ENDINGS[round % 3])?;
        let begin_tracer = || Program::start(&mut self.tracer(&program));
        // From a little before the exec until the program has settled.
        let offset = start.as_secs_f64() * (1.5 * share(round, 0) - 0.2);
        let mut early = (offset < 0.0).then(begin_tracer).transpose()?;
        sleep(Duration::from_secs_f64(-offset.min(0.0)));
        program.send("")?;
        sleep(Duration::from_secs_f64(offset.max(0.0)));
        let late = || Program::start(&mut self.tracer(&program));
        let mut tracer = early.take().map_or_else(late, Ok)?;

        // The exit meets each step of the attach, and in some rounds each step of the detach.
        sleep(attach.mul_f64(1.5 * share(round, 1)));
        match round / 3 % 4 {
            0 => {
                tracer.signal(Signal::KILL)?;
                eventually("the end of ajaxtrace", || (!tracer.is_running()).then_some(()))?;
                sleep(attach);
                eventually("every port to close", || (!has_listener()).then_some(()))?;
            }
            1 => {
                tracer.signal(Signal::INT)?;
                sleep(attach.mul_f64(0.2 * share(round, 2)));
            }
            _ => {}
        }
        let found = outcome(&mut program)?;
        tracer.wait()?;
        let said = tracer.stderr.text();
        ensure!(found == plain[round % 3], "{found:#?} is not {:#?}\n{said}", plain[round % 3]);
        ensure!(!has_listener() && !said.contains("panicked"), "{said}");
        Ok(match said {
            _ if said.contains("Tracing") => "traced",
            _ if said.contains("error") => "refused or too late",
            _ => "stopped while attaching",
        })
    }
}

fn outcome(program: &mut Program) -> Result<Outcome> {
    program.close_stdin();
    let status = program.wait().with_context(|| program.stderr.text())?;
    Ok([status.to_string(), program.stdout.text(), without_notices(&program.stderr.text())])
}

fn has_listener() -> bool {
    ["tcp", "tcp6"].iter().any(|table| {
        let sockets = fs::read_to_string(format!("/proc/thread-self/net/{table}")).unwrap();
        sockets.lines().any(|socket| socket.split_whitespace().nth(3) == Some("0A"))
    })
}

/// The rounds are shared among the targets.
fn at_every_moment(targets: &[Target]) -> Result<()> {
    let rounds = pick(24, 1000);
    let lane = |lane: usize| -> Result<Vec<&str>> {
        let measured: Vec<_> = targets.iter().map(Target::measure).collect::<Result<_>>()?;
        let round = |round: usize| {
            let which = round / 12 % targets.len();
            let (target, (plain, times)) = (&targets[which], &measured[which]);
            if round % 100 == 99 {
                eprintln!("round {}", round + 1);
            }
            let ended = target.round(round, plain, *times);
            ended.with_context(|| format!("round {round} of {}", target.words[0]))
        };
        // Each lane takes a stretch, so that it meets every ending.
        (rounds * lane / LANES..rounds * (lane + 1) / LANES).map(round).collect()
    };
    let mut tally = BTreeMap::<_, usize>::new();
    thread::scope(|scope| -> Result<()> {
        let lanes: [_; LANES] = std::array::from_fn(|it| scope.spawn(move || offline(|| lane(it))));
        for lane in lanes {
            lane.join().unwrap()?.into_iter().for_each(|end| *tally.entry(end).or_default() += 1);
        }
        Ok(())
    })?;
    eprintln!("{rounds} rounds: {tally:?}");
    ensure!(tally.len() > 1, "every round met the same moment");
    Ok(())
}

#[test]
fn of_a_node() -> Result<()> {
    let script = paths::app("compat/moments/life.js").display().to_string();
    let target = |&major: &u32| Target {
        words: vec![fixtures::node(major).display().to_string(), script.clone()],
        flags: &["--js-pid"],
    };
    at_every_moment(&pick(&[20, 24][..], &testbed::NODES).iter().map(target).collect::<Vec<_>>())
}

#[test]
fn of_a_jvm() -> Result<()> {
    let classes = install::compile("compat/moments", 8, &[], &[])?;
    let target = |&jdk: &u32| Target {
        words: [
            &fixtures::jdk_tool(jdk, "java").to_string_lossy(),
            "-cp",
            &classes,
            "moments.Life",
        ]
        .map(String::from)
        .into(),
        flags: &["--jvm-pid", "--java-root=moments.Life.tick"],
    };
    let claimed: Result<_, _> = all_releases("JDK").iter().map(|it| it.parse()).collect();
    at_every_moment(&pick(vec![17, 25], claimed?).iter().map(target).collect::<Vec<_>>())
}
