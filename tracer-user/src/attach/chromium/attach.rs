//! Checks that a Chromium has a debugging port, and connects to it.

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    os::unix::net::UnixStream,
    path::Path,
    sync::{Arc, mpsc},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tracer_common::protocol::control::Command;
use tracer_core::model::SkipCode;

use super::{
    Chromium,
    driver::Driver,
    propagation::Propagator,
    protocol::{BROWSER, Protocol, TIMEOUT, text},
    reports,
    requests::Requests,
    responses::Responses,
    rewriting::ReplyRewriter,
    targets::Agent,
    transport::Transport,
    watchdog::Watchdog,
};
use crate::{
    attach::{
        Candidate, Session, Setup, agent as session,
        agent::Profile,
        bundle,
        lease::random_name,
        scripts::{self, Scripts},
    },
    clock,
    messages::{command_line, refusal, say},
    process::{Process, wait_for},
    rewrite::{Rewriter, choice::Choice, map_file},
};

const PORT_FLAG: &str = "--remote-debugging-port=";
pub const CLOCK_FLAG: &str = "--enable-benchmarking-api";
/// Of Chromium's, beyond which the rest wait on its side.
const MAX_QUEUED_MESSAGES: usize = 64;

pub enum Blink {
    Listening(SocketAddr),
    /// One that we started, with the page to show.
    Ours {
        pipe: UnixStream,
        url: String,
    },
    /// One that a launched program has just started, and whose pipe its agent shares with us.
    Relayed(UnixStream),
}

pub fn is_child(process: &Process) -> bool {
    process.words().iter().any(|word| word.starts_with("--type="))
}

pub fn examine(process: &Process) -> Result<Blink> {
    if is_child(process) {
        return Err(refusal(
            "it is one of Chromium's children",
            "use the browser's own pid, which `ajaxtrace list` shows",
        ));
    }
    let words = process.words();
    let value_of = |flag: &str| words.iter().rev().find_map(|word| word.strip_prefix(flag));
    let Some(port) = value_of(PORT_FLAG) else {
        let flags =
            [format!("{PORT_FLAG}0"), CLOCK_FLAG.into(), "--user-data-dir=/tmp/traced".into()];
        let command = command_line(&[&words[..words.len().min(1)], &flags].concat());
        let help = format!(
            "let ajaxtrace start one with --open URL --browser chromium, or run: {command}"
        );
        return Err(refusal("Chromium was started without a debugging port", help));
    };
    // Given port 0, it writes the one that it got into its profile.
    let written = || {
        let file = Path::new(value_of("--user-data-dir=")?).join("DevToolsActivePort");
        let content = process.as_its_user(|| map_file::read(&file.to_string_lossy())).ok()?;
        String::from_utf8_lossy(&content).lines().next()?.parse().ok()
    };
    let listening = || {
        ensure!(!process.has_exited(), "it has exited");
        let port = port.parse().ok().filter(|&port: &u16| port != 0).or_else(written);
        let own = process.listeners()?.into_iter().filter(|(_, is_own)| *is_own);
        Ok(own.map(|(listener, _)| listener.address).find(|address| Some(address.port()) == port))
    };
    let address = wait_for(if process.is_young() { TIMEOUT } else { Duration::ZERO }, listening)?;
    let help = "give it a free port, and an absolute --user-data-dir that is not its default";
    address.map(Blink::Listening).ok_or_else(|| refusal("its debugging port is not open", help))
}

/// Only a script that is loaded while we watch can be rewritten.
fn may_reload(protocol: &Protocol, is_allowed: bool) -> Result<bool> {
    let targets = protocol.call(BROWSER, "Target.getTargets", json!({}), TIMEOUT)?;
    let mut targets = targets["targetInfos"].as_array().into_iter().flatten();
    if is_allowed
        || !targets
            .any(|target| target["type"] == "page" && text(&target["url"]).starts_with("http"))
    {
        return Ok(is_allowed);
    }
    if !io::stdin().is_terminal() {
        return Err(refusal("its open pages must be reloaded to be traced", "add --reload"));
    }
    say("Chromium's open pages are traced only once they are reloaded. Reload them now? [y/N]");
    Ok(io::stdin()
        .lines()
        .next()
        .transpose()?
        .is_some_and(|answer| answer.trim().starts_with(['y', 'Y'])))
}

fn agent(mute: bool) -> Result<Agent> {
    let name = random_name()?.replace('.', "__");
    let (binding, renewal) = (format!("{name}send"), format!("{name}renew"));
    let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let difference = unix * 1e3 - clock::now() as f64 / 1e6;
    let settings = json!({ "binding": binding, "renewal": renewal, "unixLessMonotonic": difference, "mute": mute, "clockFlag": CLOCK_FLAG });
    let script = format!(
        "{}('chromium/page.js')({settings})",
        bundle::bundle(&["chromium/", "page/", "rewritten/"])
    );
    Ok(Agent { binding, renewal, script })
}

impl Candidate for Blink {
    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let Setup { options, listeners, .. } = setup;
        let (is_relayed, settings) =
            (matches!(*self, Self::Relayed(_)), scripts::settings(options));
        let (transport, url) = match *self {
            Self::Relayed(pipe) => (Transport::pipe(pipe), None),
            Self::Listening(address) => (Transport::connect(process, address)?, None),
            Self::Ours { pipe, url } => (Transport::pipe(pipe), Some(url)),
        };
        let (watchdog, is_ours) = (Watchdog::start(&transport)?, url.is_some());
        let (sender, inbox) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
        let protocol = Protocol::start(transport, sender.clone())?;
        // Other targets are being traced already, and must not wait for a browser to start.
        if !is_relayed {
            let about = protocol.call(BROWSER, "Browser.getVersion", json!({}), TIMEOUT);
            about.context("it does not answer")?;
        }
        let then = match url {
            Some(url) => Some(Command::Show { url }),
            None if is_relayed => None,
            None => may_reload(&protocol, options.reload)?.then_some(Command::Reload),
        };
        let rewriter = Arc::new(Rewriter::new(Choice::new(&settings), None));
        let (reporter, reports) = reports::channel();
        let replies = ReplyRewriter {
            protocol: protocol.clone(),
            reporter: reporter.clone(),
            scripts: rewriter.clone(),
            hashes: Default::default(),
            documents: Default::default(),
            counts_objects: options.objects,
            bytes_in_work: 0.into(),
        };
        let propagate = options.propagate.clone();
        let propagator = Propagator::new(propagate, listeners.clone(), sender, reporter.clone());
        if options.syscalls {
            let reason = "a page cannot show the kernel where it is";
            reporter.skip(SkipCode::Unsupported, "Chromium's syscalls", reason);
        }
        let driver = Driver {
            protocol,
            inbox,
            watchdog,
            agent: agent(options.mute)?,
            requests: Requests::new(reporter.clone()),
            propagator,
            responses: Responses::new(replies, is_ours),
            reporter,
            state: Default::default(),
        };
        let remark = "; Chromium shows no built-in calls or collections";
        let profile = Profile {
            agent: tracer_decode::Agent::Rewritten,
            probes: "rewritten",
            settings,
            selection: Box::new(Scripts::new(&options.js_include.globs, remark)),
            rewriter: Some(rewriter),
            then,
        };
        let (commands, round, complete, is_closed) = Default::default();
        let transport =
            Chromium { driver: Some(driver), commands, reports, round, complete, is_closed };
        Ok(session::session(transport, profile, process, &setup))
    }
}
