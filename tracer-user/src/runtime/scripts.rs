//! The scripts that the agents have come across, to say what is traced and what is not.

use std::collections::BTreeSet;

use tracer_core::{
    catalog::Skipped,
    event::Record,
    view::text::{counted, place},
};
use wildmatch::WildMatch;

use crate::{
    messages::{nothing_matches, some_of},
    runtime::Emitter,
};

const MAX_SCRIPTS: usize = 5000;

pub struct Scripts {
    selected: BTreeSet<String>,
    hidden: BTreeSet<String>,
    unmatched: BTreeSet<String>,
}

/// As in the agents, a pattern matches the end of a path, from a slash on.
pub fn matching(globs: &[String], path: &str) -> Vec<String> {
    let matches = |glob: &&String| {
        let glob = glob.trim_start_matches('/');
        WildMatch::new(glob).matches(path) || WildMatch::new(&format!("*/{glob}")).matches(path)
    };
    globs.iter().filter(matches).cloned().collect()
}

impl Scripts {
    pub fn new(includes: &[String]) -> Self {
        let unmatched = includes.iter().cloned().collect();
        Self { selected: BTreeSet::new(), hidden: BTreeSet::new(), unmatched }
    }

    pub fn add(&mut self, url: String, is_selected: bool, matched: &[String]) {
        self.unmatched.retain(|pattern| !matched.contains(pattern));
        let scripts = if is_selected { &mut self.selected } else { &mut self.hidden };
        if scripts.len() < MAX_SCRIPTS {
            scripts.insert(tracer_core::url::within(&url).into_owned());
        }
    }

    pub fn describe(&self) -> String {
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
        let skipped = |pattern: &String| Skipped {
            name: format!("the pattern {pattern}"),
            reason: nothing_matches(pattern, &existing),
        };
        self.unmatched.iter().map(skipped).collect()
    }

    /// Why there are no calls, if scripts ran and none was selected, and no pattern is to blame.
    pub fn all_hidden(&self) -> Option<Skipped> {
        let is_so =
            self.selected.is_empty() && self.unmatched.is_empty() && !self.hidden.is_empty();
        is_so.then(|| Skipped {
            name: "the scripts in node_modules, and any that are excluded".into(),
            reason: "no other script was traced; choose some with --js-include".into(),
        })
    }

    /// At the end, since a script that is loaded later may match.
    pub fn finish(&self, out: &mut Emitter) {
        self.unmatched().into_iter().for_each(|it| out.skipped(it.name, it.reason));
        out.records.push(Record::Selected { process: out.process(), what: self.describe() });
    }
}
