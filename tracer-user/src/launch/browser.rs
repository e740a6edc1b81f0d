//! The browser of `--open`. A supervisor process runs it as the calling user, and ends it and removes
//! its profile when ajaxtrace ends, however that is.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    os::{
        fd::AsRawFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, Signal, pidfd_getfd, pidfd_open};
use tracer_core::model::event::Pid;

use super::Arrival;
use crate::{
    attach::{Candidate, Runtime, chromium, firefox},
    helper,
    messages::{refusal, warn},
    process::{Process, wait_for},
    settings::{BrowserName, Capture},
    user::User,
};

const PREFERENCES: &str = include_str!("../../../tracer-agents/js/firefox/profile.prefs");
const CHROMIUM_FLAGS: [&str; 4] = [
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
];
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Browser {
    supervisor: Child,
}

/// The first is also Debian's package.
fn programs(name: BrowserName) -> &'static [&'static str] {
    match name {
        BrowserName::Firefox => &["firefox-esr", "firefox"],
        BrowserName::Chromium => &["chromium", "chromium-browser", "google-chrome"],
    }
}

impl Browser {
    pub fn launch(url: &str, options: &Capture) -> Result<(Self, Arrival)> {
        let name = options.browser.unwrap_or(BrowserName::Firefox);
        Self::launch_named(name, url, options.headless)
            .with_context(|| format!("cannot start {name:?}"))
    }

    fn launch_named(name: BrowserName, url: &str, headless: bool) -> Result<(Self, Arrival)> {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        if !headless && !is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY") {
            let help = "add --headless, or keep your display under sudo: sudo -E ajaxtrace …";
            return Err(refusal("there is no display", help));
        }
        if name == BrowserName::Chromium
            && User::behind_sudo().map_or(rustix::process::geteuid(), |user| user.uid).is_root()
        {
            warn("Chromium runs as root only without its sandbox, so it gets --no-sandbox");
        }
        let word = name.to_possible_value().context("it has no name")?.get_name().to_owned();
        let arguments: Vec<String> =
            [word].into_iter().chain(headless.then(|| "--headless".into())).collect();
        let mut browser =
            Self { supervisor: helper::spawn_with("browser-supervisor", &arguments)? };
        let mut line = String::new();
        BufReader::new(browser.supervisor.stdout.take().context("no pipe")?)
            .read_line(&mut line)?;
        let numbers = line.trim().split_once(' ');
        let Some((Ok(pid), Ok(pipe))) = numbers.map(|(pid, pipe)| (pid.parse(), pipe.parse()))
        else {
            return Err(refusal(
                line.trim(),
                format!("on Debian: apt install {}", programs(name)[0]),
            ));
        };

        // The command may be a script that has yet to become the browser.
        let has_become = || {
            let process = Process::open(Pid(pid))
                .ok()
                .filter(|it| !it.has_exited())
                .context("it exited at once")?;
            let runtime = Runtime::detect(&process).ok().flatten();
            Ok(runtime.zip(Process::open(Pid(pid)).ok().filter(|it| it.words().len() > 1)))
        };
        let (runtime, process) =
            wait_for(TIMEOUT, has_become)?.context("that command is no browser")?;
        let url = url.to_owned();
        let candidate: Box<dyn Candidate> = match name {
            BrowserName::Firefox => Box::new(firefox::examine(&process)?.showing(Some(url))),
            BrowserName::Chromium => {
                let supervisor = pidfd_open(
                    rustix::process::Pid::from_child(&browser.supervisor),
                    PidfdFlags::empty(),
                )?;
                let pipe = pidfd_getfd(supervisor, pipe, PidfdGetfdFlags::empty())?.into();
                Box::new(chromium::Blink::Ours { pipe, url })
            }
        };
        Ok((browser, Arrival { process, runtime, candidate }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        let _ = self.supervisor.wait();
    }
}

/// The supervisor's whole life. It prints the browser's pid and its own descriptor of the DevTools
/// pipe, or why there is no browser.
pub fn keep(name: BrowserName, headless: bool) -> Result<()> {
    let (pipe, browsers_end) = UnixStream::pair()?;
    let begin = || {
        User::behind_sudo().iter().try_for_each(User::become_them)?;
        let profile = tempfile::Builder::new().prefix("ajaxtrace-profile-").tempdir()?;
        anyhow::Ok((start(name, profile.path(), headless, browsers_end)?, profile))
    };
    let (mut browser, profile) = begin().inspect_err(|error| println!("{error:#}"))?;
    println!("{} {}", browser.id(), pipe.as_raw_fd());
    let _ = io::copy(&mut io::stdin(), &mut io::sink());

    // It has not been waited for, so its pid and its group are still its own.
    let group = rustix::process::Pid::from_child(&browser);
    let process = Process::open(Pid(browser.id()));
    let _ = rustix::process::kill_process(group, Signal::TERM);
    let has_exited = || Ok(process.as_ref().map_or(true, Process::has_exited).then_some(()));
    wait_for(TIMEOUT, has_exited)?;
    let _ = rustix::process::kill_process_group(group, Signal::KILL);
    browser.wait()?;
    // A child that is still dying may write one more file.
    wait_for(TIMEOUT, || Ok(fs::remove_dir_all(profile.path()).ok())).map(drop)
}

/// Chromium reads commands from descriptor 3, and answers on 4.
fn give_pipe(command: &mut Command, pipe: &UnixStream) -> Result<()> {
    let pipe = rustix::io::fcntl_dupfd_cloexec(pipe, 5)?;
    // SAFETY: between fork and exec this calls only `dup2`, on a descriptor that it owns. The
    // supervisor's own end of the pipe is what 3 or 4 held, and the child has no use for that.
    unsafe {
        command.pre_exec(move || match [3, 4].map(|to| libc::dup2(pipe.as_raw_fd(), to)) {
            [3, 4] => Ok(()),
            _ => Err(io::Error::last_os_error()),
        })
    };
    Ok(())
}

fn start(name: BrowserName, profile: &Path, headless: bool, pipe: UnixStream) -> Result<Child> {
    let folder = profile.to_string_lossy();
    let data = format!("--user-data-dir={folder}");
    let mut flags = Vec::from_iter(headless.then_some("--headless"));
    if name == BrowserName::Firefox {
        fs::write(profile.join("user.js"), PREFERENCES)?;
        flags.extend(firefox::FLAGS.map(|(flag, _)| flag));
        flags.extend(["--no-remote", "--profile", &folder]);
    } else {
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        flags.extend(CHROMIUM_FLAGS);
        flags.extend(["--remote-debugging-pipe", chromium::CLOCK_FLAG, &data, "about:blank"]);
    }
    for program in programs(name) {
        let mut command = Command::new(program);
        if name == BrowserName::Chromium {
            give_pipe(&mut command, &pipe)?;
        }
        let started = command
            .args(&flags)
            // Under sudo, home is root's. This also keeps it from leaving anything in the user's.
            .env("HOME", profile)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn();
        match started {
            // A folder of root's in the path hides what is or is not there.
            Err(error)
                if [io::ErrorKind::NotFound, io::ErrorKind::PermissionDenied]
                    .contains(&error.kind()) => {}
            started => return started.with_context(|| format!("cannot run {program}")),
        }
    }
    bail!("none of {} is on the PATH", programs(name).join(", "))
}
