//! The scripts that the agents have come across, to say what is traced and what is not.

use std::collections::BTreeSet;

use tracer_core::view::text::{counted, place};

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

impl Scripts {
    pub fn new(includes: &[String]) -> Self {
        let unmatched = includes.iter().cloned().collect();
        Self { selected: BTreeSet::new(), hidden: BTreeSet::new(), unmatched }
    }

    pub fn add(&mut self, url: String, is_selected: bool, matched: &[String]) {
        self.unmatched.retain(|pattern| !matched.contains(pattern));
        let scripts = if is_selected { &mut self.selected } else { &mut self.hidden };
        if scripts.len() < MAX_SCRIPTS {
            scripts.insert(url);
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

    /// At the end, since a page that is opened later may match.
    pub fn mention_unmatched(&self, out: &mut Emitter) {
        let existing: Vec<String> = self.selected.iter().chain(&self.hidden).cloned().collect();
        for pattern in &self.unmatched {
            out.skipped(format!("the pattern {pattern}"), nothing_matches(pattern, &existing));
        }
    }
}
