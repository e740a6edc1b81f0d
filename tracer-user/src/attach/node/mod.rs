//! A running Node, through the agent in `tracer-agents/js/node` and the stubs beside it.

mod attach;
mod entry;
mod library;
mod search;
mod sources;
mod symbols;
mod threads;
pub mod unfollowed;

pub use attach::{ExitedUntouched, binary, examine};
use tracer_common::protocol::control::{Message, Survey};
use tracer_core::model::{SkipCode, text::counted};
use tracer_decode::{Decoder, Emitter};

use super::{agent::Selection, scripts::Scripts};
use crate::{
    messages::{say, some_of},
    process::Process,
};

/// What is traced in a Node.
struct Chosen {
    process: Process,
    scripts: Scripts,
    has_includes: bool,
    wants_objects: bool,
    /// Whether `--all` finds its children.
    is_one_of_all: bool,
    has_handed_back: bool,
}

impl Chosen {
    /// A cluster's primary does next to nothing itself.
    fn mention_children(&self, out: &mut Emitter) {
        let is_child = |other: &Process| {
            other.parent() == Some(self.process.pid)
                && other.mapped_files().ok().and_then(binary).is_some()
        };
        let others = Process::all().take_while(|_| !self.is_one_of_all);
        let pids: Vec<String> = others.filter(is_child).map(|it| it.pid.to_string()).collect();
        if !pids.is_empty() {
            let reason = format!(
                "give each of {} with --js-pid, if you have not, or use --all",
                some_of(pids)
            );
            out.skip(SkipCode::NotAttached, format!("the children of {}", self.process), reason);
        }
    }
}

impl Selection for Chosen {
    fn hear(&mut self, message: &Message) {
        self.scripts.hear(message);
        if let Message::HandedBack { .. } = message
            && !std::mem::replace(&mut self.has_handed_back, true)
        {
            say(format!(
                "{} is busy, so its hottest functions go back to the compiler. They are named at the end.",
                self.process
            ));
        }
    }

    fn describe(&mut self, _: Survey, out: &mut Emitter) -> String {
        self.scripts.unmatched().into_iter().for_each(|skipped| out.add_skipped(skipped));
        let Scripts { selected: paths, hidden, .. } = std::mem::take(&mut self.scripts);
        if paths.is_empty() && !hidden.is_empty() && !self.has_includes {
            let reason = format!(
                "none that is loaded is the application's; use --js-include on {}",
                some_of(hidden)
            );
            out.skip(SkipCode::NoMatch, "scripts", reason);
        }
        if self.wants_objects {
            out.skip(SkipCode::Unsupported, "objects in Node", "an attached Node does not tell where it creates them; launch it: ajaxtrace --objects -- node …");
        }
        self.mention_children(out);
        let mut selected = counted(paths.len() as u64, "script", "scripts");
        if !paths.is_empty() {
            selected +=
                &format!(" ({})", some_of(paths.iter().filter_map(|path| path.rsplit('/').next())));
        }
        selected + "; Node shows no built-in calls"
    }

    fn finish(&mut self, decoder: &Decoder, out: &mut Emitter) {
        let names = decoder.handed_back();
        if !names.is_empty() {
            let functions = counted(names.len() as u64, "hot function", "hot functions");
            let reason = format!(
                "they were handed back to the compiler, to keep {} fast, so their time is their \
                 callers'; --mute off keeps every call",
                self.process
            );
            let name = format!("the later calls of {functions} ({})", some_of(names));
            out.skip(SkipCode::HandedBack, name, reason);
        }
    }
}
