//! Says which of a JVM's classes are traced, and which of their calls are not.

use std::collections::BTreeSet;

use tracer_common::protocol::control::{Message, Settings, Survey};
use tracer_core::model::{SkipCode, text::counted};
use tracer_decode::{Decoder, Emitter};

use super::unfollowed;
use crate::{
    attach::agent::Selection,
    messages::{nothing_matches, some_of},
};

#[derive(Default)]
pub struct Classes {
    pub settings: Settings,
    /// The server that its threads show, which may not have loaded the classes that get hooks yet.
    pub listening: Option<&'static str>,
    /// Before tracing began.
    pub rewritten: BTreeSet<String>,
    /// Calls whose probes found the stack or the heap full.
    pub dropped: u64,
    /// Functions that ran outside any flow. `None` until the agent has stopped.
    pub outside_flows: Option<Vec<u32>>,
}

fn top_packages(packages: &[String]) -> BTreeSet<String> {
    let named = packages.iter().filter(|package| !package.is_empty());
    let top = named.map(|package| package.split('.').take(2).collect::<Vec<_>>().join(".") + ".*");
    top.filter(|top| !is_of_jdk(top)).collect()
}

fn is_of_jdk(name: &str) -> bool {
    ["java.", "jdk.", "sun."].iter().any(|package| name.starts_with(package))
}

impl Selection for Classes {
    fn hear(&mut self, message: &Message) {
        match message {
            Message::Functions { class, .. } => self.rewritten.extend(class.clone()),
            Message::Dropped { count } => self.dropped = self.dropped.saturating_add(*count),
            Message::Stopped { outside_flows } => self.outside_flows = Some(outside_flows.clone()),
            _ => {}
        }
    }

    fn describe(&mut self, survey: Survey, out: &mut Emitter) -> String {
        if self.settings.from_start {
            return "classes as they load, beneath main and requests".into();
        }
        for pattern in &survey.unmatched {
            let reason = match is_of_jdk(pattern) {
                true => "the JDK's own classes cannot be traced, since the probes use them".into(),
                false => nothing_matches(pattern, &survey.packages),
            };
            out.skip(SkipCode::NoMatch, format!("the pattern {pattern}"), reason);
        }
        if let [first, ..] = &survey.unpicked[..] {
            let reason = format!(
                "they look like the application's, and lie in jars; add one with --java-include '+{first}.*'"
            );
            out.skip(
                SkipCode::NoMatch,
                format!("the classes in {}", some_of(&survey.unpicked)),
                reason,
            );
        }
        for library in unfollowed::among_packages(&survey.packages) {
            let reason =
                "ajaxtrace does not follow it, so what it sends or serves is no call of its own";
            out.skip(SkipCode::Unsupported, format!("the requests of {library}"), reason);
        }
        let classes = std::mem::take(&mut self.rewritten);
        if classes.is_empty() && self.settings.include.is_empty() {
            let packages = some_of(top_packages(&survey.packages));
            let reason = format!(
                "none that is loaded looks like the application's; use --java-include on {packages}"
            );
            out.skip(SkipCode::NoMatch, "Java classes", reason);
        }
        let package = |class: &String| {
            class.rsplit_once('.').map_or("(no package)", |split| split.0).to_owned()
        };
        let packages: BTreeSet<String> = classes.iter().map(package).collect();
        let mut selected = counted(classes.len() as u64, "class", "classes");
        if !packages.is_empty() {
            selected += &format!(" in {}", some_of(packages));
        }

        let listening = self.listening.filter(|_| survey.servers.is_empty());
        let servers = survey.servers.iter().map(String::as_str).chain(listening);
        let requests = servers.map(|name| format!("requests to {name}"));
        let roots: Vec<String> = requests.chain(self.settings.roots.iter().cloned()).collect();
        if !roots.is_empty() {
            selected += &format!(", beneath {}", some_of(roots));
        } else if !self.settings.opens_own_flows() {
            let reason =
                "--one-in picks among requests, and no server that ajaxtrace follows is running";
            out.skip(SkipCode::OutsideFlows, "Java flows", reason);
        }
        if self.settings.opens_own_flows() {
            selected += "; work that no request brings is printed only if it is slow";
        }
        selected
    }

    fn finish(&mut self, decoder: &Decoder, out: &mut Emitter) {
        // Methods that ran, but never within a flow, would otherwise be missing in silence.
        let outside = self.outside_flows.iter().flatten();
        let names: BTreeSet<&str> =
            outside.filter_map(|&id| decoder.name_if_uncalled(id)).collect();
        if !names.is_empty() {
            let (code, reason) = match self.settings.one_in {
                1 => (
                    SkipCode::OutsideFlows,
                    "these ran outside any request or root; name one with --java-root too, or give no root",
                ),
                _ => (
                    SkipCode::NotPicked,
                    "these ran only outside the requests that --one-in picked",
                ),
            };
            out.skip(code, some_of(names), reason);
        }
        if self.dropped > 0 {
            let reason = "the JVM's stack or heap had no room for their probes; raise -Xss or -Xmx";
            out.skip(SkipCode::NoRoom, counted(self.dropped, "Java call", "Java calls"), reason);
        }
        if self.outside_flows.is_none() {
            let reason = "it was killed, or did not answer, before it could send them";
            out.skip(SkipCode::Exited, "the JVM's calls of its last 20 ms", reason);
        }
    }
}
