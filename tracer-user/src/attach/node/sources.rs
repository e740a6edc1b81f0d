//! What ajaxtrace makes of a script's source: its functions' names, and the pieces to pin.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tracer_common::protocol::control::{Message, Named};
use tracer_core::model::{
    SkipCode,
    function::{ANONYMOUS, Function, Kind},
    text::counted,
};
use tracer_decode::{
    Emitter,
    source_map::{self, Definition, SourceMap},
};

use crate::{
    attach::scripts::left_out_of,
    process::Process,
    rewrite::{
        bundled,
        choice::Choice,
        functions::{self, Functions},
        handlers::Handlers,
        map_file,
        parts::Parts,
    },
};

/// V8 may walk its heap for each function of a piece, and searches the script for each piece.
const FUNCTIONS_A_PIECE: usize = 8;

/// The starts of functions, as `Command::Pin` has them.
type Piece = Vec<(u32, u32, u32)>;

/// What the stubs have given an id to.
#[derive(Clone, Copy)]
pub enum Place {
    Function { start: u32 },
    Throw { line: u32, column: u32 },
}

pub struct Source {
    path: String,
    /// By where V8 says that they start, each with its name in this source.
    functions: FxHashMap<u32, (String, Function)>,
    handlers: Handlers,
    /// For the lines of throws.
    map: Option<SourceMap>,
    is_parsed: bool,
    /// The files within it that a pattern has asked for.
    pub included: BTreeSet<String>,
}

impl Source {
    /// Also returns the pieces to pin.
    pub fn read(
        path: String,
        text: &str,
        is_pinned: bool,
        (process, choice, said): (&Process, &Choice, &mut BTreeSet<String>),
        out: &mut Emitter,
    ) -> (Self, Vec<Piece>) {
        bundled::unfollowed(&path, text).for_each(|skipped| out.add_skipped(skipped));
        let found = functions::find(text);
        let is_parsed = found.is_some();
        if !is_parsed {
            let reason = "it has syntax that ajaxtrace cannot parse";
            out.skip(SkipCode::NoNames, format!("the names in {path}"), reason);
        }
        let Functions { by_position, starts, handlers } = found.unwrap_or_default();
        let read = |path: &str| process.as_its_user(|| map_file::read(path));
        let map = source_map::url_in(text).map(|url| SourceMap::load(&path, url, read));
        let map = map.and_then(|map| map.map_err(|skipped| out.add_skipped(skipped)).ok());

        // What is pinned whole is traced whole.
        let whole = choice.of_server(&path);
        let parts =
            if is_pinned { Parts::default() } else { Parts::of(text, map.as_ref(), choice, whole) };
        let (mut functions, mut left_out) = (FxHashMap::default(), (0, BTreeSet::new()));
        for (start, definition) in by_position {
            if let Some(part) = parts.hiding(&definition) {
                left_out.0 += u64::from(part.library.is_some());
                left_out.1.extend(part.library.clone());
                continue;
            }
            let function = source_map::function(Kind::Js, &definition, &path, map.as_ref());
            functions.insert(start, (definition.name, function));
        }
        let (count, libraries) = left_out;
        // Next.js has dozens of bundles, of the same few libraries.
        if whole.is_wanted && !libraries.is_subset(said) {
            said.extend(libraries.iter().cloned());
            let name = format!("{} of libraries", counted(count, "function", "functions"));
            out.add_skipped(left_out_of(&path, &name, libraries));
        }
        let runs = starts.split(|start| !functions.contains_key(&start.0));
        let top_level = (is_parsed || !whole.is_wanted).then(|| vec![(0, 0, 0)]);
        let pieces = runs.flat_map(|run| run.chunks(FUNCTIONS_A_PIECE)).map(Piece::from);
        let pieces = top_level.into_iter().chain(pieces).collect();
        let map = map.filter(|_| !functions.is_empty());
        (Self { path, functions, handlers, map, is_parsed, included: parts.included }, pieces)
    }

    /// The starts of the functions that `--values` names.
    pub fn valued(&self, choice: &Choice) -> Vec<u32> {
        self.functions
            .iter()
            .filter(|(_, it)| choice.has_values_of(&it.1.name))
            .map(|it| *it.0)
            .collect()
    }

    pub fn name(&self, track: u32, id: u32, script: u32, place: Place) -> Message {
        let (line, column) = match place {
            Place::Function { start } => return self.define(track, id, (script, start)),
            Place::Throw { line, column } => (line.saturating_add(1), column.saturating_add(1)),
        };
        let definition = Definition { name: "throw".into(), line, column, ..Definition::default() };
        let Function { kind, name, file, line, column, .. } =
            source_map::function(Kind::Native, &definition, &self.path, self.map.as_ref());
        let functions = vec![Named { line, column, ..Named::new(id, kind, name) }];
        Message::Functions { track: Some(track), class: None, file, functions }
    }

    fn define(&self, track: u32, id: u32, (script, start): (u32, u32)) -> Message {
        let (own_name, function) = self.functions.get(&start).cloned().unwrap_or_else(|| {
            let (kind, name) = match start {
                0 if self.is_parsed => (Kind::Script, "(top level)".to_owned()),
                _ => (Kind::Js, format!("{ANONYMOUS} at {start}")),
            };
            let line = (kind == Kind::Script).into();
            let definition = Definition { name, line, column: 1, ..Definition::default() };
            (String::new(), source_map::function(kind, &definition, &self.path, None))
        });
        let Function { kind, name, file, line, column, .. } = function;
        let handling = Some(self.handlers.handling(script, start, &own_name));
        let functions = vec![Named { line, column, handling, ..Named::new(id, kind, name) }];
        Message::Functions { track: Some(track), class: None, file, functions }
    }
}
