//! Cuts a bundle into the parts that are traced and those that are not, by the files that it was made of.

use std::collections::BTreeSet;

use tracer_common::protocol::control::Part;
use tracer_decode::source_map::{Definition, SourceMap};

use super::{choice::Choice, libraries, modules, probes::Stretch};

#[derive(Default)]
pub struct Parts {
    /// In order. With none, all is traced.
    pub all: Vec<Part>,
    /// The files that a pattern has asked for.
    pub included: BTreeSet<String>,
}

/// What a script is to the patterns, apart from its sources.
#[derive(Clone, Copy)]
pub struct Whole {
    /// Whether its application's sources are wanted without being named.
    pub is_wanted: bool,
    /// The same of its libraries.
    pub with_libraries: bool,
}

impl Parts {
    /// By its map, or else by its bundler's comments.
    pub fn of(text: &str, map: Option<&SourceMap>, choice: &Choice, whole: Whole) -> Self {
        let mut parts = Self::default();
        let mut judge = |file: &str, is_ignored: bool| {
            let library = libraries::package_of_source(file)
                .or_else(|| is_ignored.then(|| file.rsplit('/').next().unwrap_or(file).to_owned()));
            let is_named = choice.includes(file);
            parts.included.extend(is_named.then(|| file.to_owned()));
            let is_wanted = if library.is_some() { whole.with_libraries } else { whole.is_wanted };
            let is_traced = (is_named || is_wanted) && !choice.excludes(file);
            Part { line: 1, column: 1, is_traced, library: library.filter(|_| !is_traced) }
        };
        let mut all: Vec<Part> = match map {
            Some(map) => {
                let files = map.sources.iter();
                let files: Vec<Part> = files
                    .map(|it| judge(it.file.as_deref().unwrap_or(""), it.is_ignored))
                    .collect();
                let part =
                    |((line, column), at): (_, usize)| Part { line, column, ..files[at].clone() };
                map.stretches().into_iter().map(part).collect()
            }
            None => {
                let found = modules::in_bundle(text).into_iter();
                found.map(|(line, file)| Part { line, ..judge(file, false) }).collect()
            }
        };
        let unmapped = |line, is_traced| Part { line, column: 1, is_traced, library: None };
        if !all.is_empty() {
            // What lies around the sources is the bundler's own.
            all.insert(0, unmapped(1, whole.with_libraries));
            all.extend(
                map.map(|map| unmapped(map.last_line().saturating_add(1), whole.with_libraries)),
            );
        } else if !whole.is_wanted {
            all.push(unmapped(1, false));
        }
        all.dedup_by(|next, last| {
            (next.is_traced, &next.library) == (last.is_traced, &last.library)
        });
        Self { all, ..parts }
    }

    fn at(&self, place: (u32, u32)) -> Option<&Part> {
        self.all[..self.all.partition_point(|it| (it.line, it.column) <= place)].last()
    }

    /// The part that hides a function. The first source may start within one, so there its end counts too.
    pub fn hiding(&self, function: &Definition) -> Option<&Part> {
        let start = self.at((function.line, function.column)).filter(|it| !it.is_traced);
        start.filter(|it| {
            it.library.is_some() || self.at(function.end).is_some_and(|it| !it.is_traced)
        })
    }

    pub fn libraries(&self) -> BTreeSet<&str> {
        self.all.iter().filter_map(|part| part.library.as_deref()).collect()
    }

    /// Where they start in the text. Nothing, if none is a library's.
    pub fn stretches(&self, text: &str) -> Vec<Stretch> {
        let (mut stretches, mut rest) = (Vec::new(), self.all.iter().peekable());
        let mut characters = text.char_indices();
        let (mut unit, mut line, mut line_start) = (0, 1, 0);
        let has_library = self.all.iter().any(|part| part.library.is_some());
        while let Some((byte, character)) = characters.next().filter(|_| has_library) {
            let place = (line, (unit - line_start + 1) as u32);
            while let Some(part) = rest.next_if(|it| (it.line, it.column) <= place) {
                stretches.push(Stretch {
                    byte,
                    unit,
                    package: part.library.clone().unwrap_or_default(),
                });
            }
            unit += character.len_utf16();
            if character == '\n' {
                (line, line_start) = (line + 1, unit);
            }
        }
        stretches
    }
}

#[cfg(test)]
mod tests {
    use tracer_common::protocol::control::Settings;

    use super::*;
    use crate::rewrite::choice::Glob;

    /// The lines of a bundle of five sources, one on each from the second on, whose functions are traced.
    fn traced(list: &str, include: &[&str], exclude: &[&str], is_wanted: bool) -> Vec<u32> {
        let sources = [
            "../node_modules/@a/b/c.js",
            "vendor/listed.js",
            "../../k8-fastbuild-ST-1f/bin/packages/common/http/client.ts",
            "src/axios.js",
            "src/cart.ts",
        ];
        let map = serde_json::json!({
            "version": 3, "names": [], "sources": sources, list: [1], "mappings": ";AAAA;ACAA;ACAA;ACAA;ACAA",
        });
        let map = SourceMap::load("/a/b/c/d.js", "d.map", |_| Ok(map.to_string().into())).unwrap();
        let sources = |globs: &[&str]| globs.iter().map(|it| Glob::new(it).source()).collect();
        let settings = Settings {
            include: sources(include),
            exclude: sources(exclude),
            ..Settings::default()
        };
        let whole = Whole { is_wanted, with_libraries: false };
        let parts = Parts::of("", Some(&map), &Choice::new(&settings), whole);
        let is_traced = |&line: &u32| {
            parts
                .hiding(&Definition { line, column: 1, end: (line, 9), ..Definition::default() })
                .is_none()
        };
        (1..=6).filter(is_traced).collect()
    }

    #[test]
    fn only_the_applications_sources_are_traced_unless_patterns_say_otherwise() {
        for list in ["ignoreList", "x_google_ignoreList"] {
            assert_eq!(traced(list, &[], &[], true), [5, 6]);
        }
        assert_eq!(traced("ignoreList", &["@a/b/*"], &["cart.ts"], true), [2, 5]);
        assert_eq!(traced("ignoreList", &["src/cart*"], &[], false), [6]);
    }
}
