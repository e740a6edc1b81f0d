//! The Firefox of `--open`. A keeper process runs it as the calling user, and ends it and removes
//! its profile when ajaxtrace ends, however that is.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::{
    process::Signal,
    thread::{Gid, Uid},
};
use tracer_core::event::Pid;

use super::attach::{FLAGS, Gecko, examine};
use crate::{
    helper,
    messages::refusal,
    process::{Process, wait_for},
};

const PROGRAMS: [&str; 2] = ["firefox-esr", "firefox"];
const PREFERENCES: &str = include_str!("../../../../tracer-agents/js/firefox/profile.prefs");
const PATIENCE_TO_QUIT: Duration = Duration::from_secs(3);

pub struct Browser {
    keeper: Child,
}

impl Browser {
    pub fn launch(url: &str, headless: bool) -> Result<(Self, Process, Gecko)> {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        if !headless && !is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY") {
            let help = "add --headless, or keep your display under sudo: sudo -E ajaxtrace …";
            return Err(refusal("there is no display", help));
        }
        let flags = Vec::from_iter(headless.then(|| "--headless".to_owned()));
        let mut browser = Self { keeper: helper::spawn_with("browser-keeper", &flags)? };
        let mut line = String::new();
        BufReader::new(browser.keeper.stdout.take().context("no pipe")?).read_line(&mut line)?;
        let Ok(pid) = line.trim().parse() else {
            return Err(refusal(line.trim(), "on Debian: apt install firefox-esr"));
        };
        let process = Process::open(Pid(pid)).context("it exited at once")?;
        // The command may be a script that has yet to become Firefox.
        let is_firefox =
            || Ok(Process::open(Pid(pid)).ok().filter(|it| it.name.starts_with("firefox")));
        let process = wait_for(PATIENCE_TO_QUIT, is_firefox)?.unwrap_or(process);
        let mut candidate = examine(&process)?;
        candidate.url = Some(url.to_owned());
        Ok((browser, process, candidate))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        let _ = self.keeper.wait();
    }
}

/// The keeper's whole life. It prints Firefox's pid, or why there is none.
pub fn keep(headless: bool) -> Result<()> {
    let started = become_calling_user().and_then(|()| {
        let profile = tempfile::Builder::new().prefix("ajaxtrace-profile-").tempdir()?;
        fs::write(profile.path().join("user.js"), PREFERENCES)?;
        Ok((start(profile.path(), headless)?, profile))
    });
    let (mut firefox, profile) = started.inspect_err(|error| println!("{error:#}"))?;
    println!("{}", firefox.id());
    let _ = io::copy(&mut io::stdin(), &mut io::sink());

    // It has not been waited for, so its pid and its group are still its own.
    let group = rustix::process::Pid::from_child(&firefox);
    let process = Process::open(Pid(firefox.id()));
    let _ = rustix::process::kill_process(group, Signal::TERM);
    let has_exited = || Ok(process.as_ref().map_or(true, Process::has_exited).then_some(()));
    wait_for(PATIENCE_TO_QUIT, has_exited)?;
    let _ = rustix::process::kill_process_group(group, Signal::KILL);
    firefox.wait()?;
    // A child that is still dying may write one more file.
    wait_for(PATIENCE_TO_QUIT, || Ok(fs::remove_dir_all(profile.path()).ok())).map(drop)
}

/// The keeper has one thread, so this is the whole process.
fn become_calling_user() -> Result<()> {
    let id = |name| env::var(name).ok()?.parse().ok();
    if let Some((uid, gid)) = id("SUDO_UID").zip(id("SUDO_GID"))
        && rustix::process::geteuid().is_root()
    {
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        rustix::thread::set_thread_groups(&[gid])?;
        rustix::thread::set_thread_res_gid(gid, gid, gid)?;
        rustix::thread::set_thread_res_uid(uid, uid, uid)?;
    }
    Ok(())
}

fn start(profile: &std::path::Path, headless: bool) -> Result<Child> {
    for program in PROGRAMS {
        let started = Command::new(program)
            .args(FLAGS.map(|(flag, _)| flag))
            .args(headless.then_some("--headless"))
            .args(["--no-remote", "--profile"])
            .arg(profile)
            // Under sudo, home is root's. This also keeps it from leaving anything in the user's.
            .env("HOME", profile)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn();
        match started {
            // A folder of root's in the path hides what is or is not there.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                ) => {}
            started => return started.with_context(|| format!("cannot run {program}")),
        }
    }
    bail!("neither {} is on the PATH", PROGRAMS.join(" nor "))
}
