//! Which scripts are chosen, and which the agents have come across.

use std::collections::BTreeSet;

use tracer_common::protocol::control::{Message, Settings, Survey};
use tracer_core::{
    model::{SkipCode, Skipped, event::Record, text::counted, url},
    view::text::place,
};
use tracer_decode::{Decoder, Emitter};

use super::agent::Selection;
use crate::{
    messages::{nothing_matches, some_of},
    rewrite::choice::Glob,
    settings::Capture,
};

const MAX_SCRIPTS: usize = 20_000;

/// What a JavaScript agent is started with.
pub fn settings(options: &Capture) -> Settings {
    let sources = |globs| Glob::all(globs).iter().map(Glob::source).collect();
    Settings {
        include: sources(&options.js_include.globs),
        replaces_default: options.js_include.replace_default,
        exclude: sources(&options.js_exclude),
        propagate: options.propagate.clone(),
        mute: options.mute,
        syscalls: options.watches_threads(),
        objects: options.objects,
        values: sources(&options.values),
        ..Settings::default()
    }
}

/// What a library in a page's bundle is listed as. A slash would make a path of it.
pub fn in_bundle(library: &str) -> String {
    format!("{} in a bundle", library.split('/').next().unwrap_or(library))
}

/// Says which libraries in a server's bundle are not traced.
pub fn left_out_of(bundle: &str, what: &str, libraries: BTreeSet<String>) -> Skipped {
    let reason = format!(
        "their time is their callers'; to trace {}, give its files with --js-include +GLOB",
        some_of(libraries)
    );
    Skipped::new(SkipCode::NoMatch, format!("{what} in {bundle}"), reason)
}

#[derive(Default)]
pub struct Scripts {
    pub selected: BTreeSet<String>,
    pub hidden: BTreeSet<String>,
    unmatched: Vec<Glob>,
    /// What its runtime does not show, to say when tracing begins.
    remark: &'static str,
}

impl Scripts {
    pub fn new(includes: &[String], remark: &'static str) -> Self {
        Self { unmatched: Glob::all(includes), remark, ..Self::default() }
    }

    pub fn add(&mut self, path: &str, is_selected: bool) {
        self.unmatched.retain(|glob| !glob.matches(path));
        let scripts = if is_selected { &mut self.selected } else { &mut self.hidden };
        if scripts.len() < MAX_SCRIPTS {
            scripts.insert(url::within(path).into_owned());
        }
    }

    fn summary(&self) -> String {
        let names = |urls: &BTreeSet<String>| {
            some_of(urls.iter().map(|url| place(url, None)).collect::<BTreeSet<_>>())
        };
        let mut words = match self.selected.len() as u64 {
            0 => "scripts as they load".to_owned(),
            count => format!("{} ({})", counted(count, "script", "scripts"), names(&self.selected)),
        };
        if !self.hidden.is_empty() {
            words += &format!(", but not {}", names(&self.hidden));
        }
        words
    }

    pub fn unmatched(&self) -> Vec<Skipped> {
        let existing: Vec<String> = self.selected.iter().chain(&self.hidden).cloned().collect();
        let skipped = |Glob { text, .. }: &Glob| {
            Skipped::new(
                SkipCode::NoMatch,
                format!("the pattern {text}"),
                nothing_matches(text, &existing),
            )
        };
        self.unmatched.iter().map(skipped).collect()
    }

    /// Why there are no calls, if scripts ran and none was selected, and no pattern is to blame.
    pub fn all_hidden(&self) -> Option<Skipped> {
        let name = "the scripts in node_modules, and any that are excluded";
        let reason = "no other script was traced; choose some with --js-include";
        (self.selected.is_empty() && self.unmatched.is_empty() && !self.hidden.is_empty())
            .then(|| Skipped::new(SkipCode::NoMatch, name, reason))
    }
}

impl Selection for Scripts {
    fn hear(&mut self, message: &Message) {
        if let Message::Scripts { selected, hidden } = message {
            selected.iter().for_each(|path| self.add(path, true));
            hidden.iter().for_each(|path| self.add(path, false));
        }
    }

    fn describe(&mut self, _: Survey, _: &mut Emitter) -> String {
        self.summary() + self.remark
    }

    /// Only now is a pattern unmatched, since a script that is loaded later may match.
    fn finish(&mut self, _: &Decoder, out: &mut Emitter) {
        self.unmatched().into_iter().for_each(|skipped| out.add_skipped(skipped));
        out.records.push(Record::Selected { process: out.process(), what: self.summary() });
    }
}
