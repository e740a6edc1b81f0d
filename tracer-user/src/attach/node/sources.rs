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
    attach::scripts::Glob,
    messages::some_of,
    process::Process,
    rewrite::{
        bundled,
        functions::{self, Functions},
        handlers::Handlers,
        map_file,
        modules::{self, Modules},
    },
};

/// V8 may walk its heap for each function of a piece, and searches the script for each piece.
const FUNCTIONS_A_PIECE: usize = 8;

/// The starts of functions, as `Command::Pin` has them.
type Piece = Vec<(u32, u32, u32)>;

pub struct Source {
    path: String,
    /// By where V8 says that they start, each with its name in this source.
    functions: FxHashMap<u32, (String, Function)>,
    handlers: Handlers,
    is_parsed: bool,
    /// The files of its libraries that a pattern has asked for.
    pub included: BTreeSet<String>,
}

impl Source {
    /// Also returns the pieces to pin.
    pub fn read(
        path: String,
        text: &str,
        is_pinned: bool,
        (process, includes): (&Process, &[Glob]),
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

        // A script in `node_modules` is traced only if it was asked for.
        let may_be_bundle = !is_pinned && modules::package_of(&path).is_none();
        let modules = if may_be_bundle { Modules::in_bundle(text) } else { Modules::default() };
        let (mut functions, mut left_out) = (FxHashMap::default(), (0, BTreeSet::new()));
        let mut included = BTreeSet::new();
        for (start, definition) in by_position {
            let function = source_map::function(Kind::Js, &definition, &path, map.as_ref());
            let origin = modules.at(definition.line).or(function.file.as_deref()).unwrap_or(&path);
            let is_ignored = || map.as_ref().is_some_and(|map| map.ignores(&definition));
            let library = modules::package_of(origin).or_else(|| is_ignored().then_some(origin));
            if let Some(name) = library.filter(|_| may_be_bundle) {
                if !includes.iter().any(|glob| glob.matches(origin)) {
                    left_out.0 += 1;
                    left_out.1.insert(name.to_owned());
                    continue;
                }
                included.insert(origin.to_owned());
            }
            functions.insert(start, (definition.name, function));
        }
        if let (count @ 1.., libraries) = left_out {
            let name =
                format!("{} of libraries in {path}", counted(count, "function", "functions"));
            let reason = format!(
                "their time is their callers'; to trace {}, give both it and the bundle with --js-include",
                some_of(libraries)
            );
            out.skip(SkipCode::NoMatch, name, reason);
        }
        let runs = starts.split(|start| !functions.contains_key(&start.0));
        let top_level = is_parsed.then(|| vec![(0, 0, 0)]);
        let pieces = runs.flat_map(|run| run.chunks(FUNCTIONS_A_PIECE)).map(Piece::from);
        let pieces = top_level.into_iter().chain(pieces).collect();
        (Self { path, functions, handlers, is_parsed, included }, pieces)
    }

    /// Names the function that starts there.
    pub fn define(&self, track: u32, id: u32, (script, start): (u32, u32)) -> Message {
        let (own_name, function) = self.functions.get(&start).cloned().unwrap_or_else(|| {
            let (kind, name) = match start {
                0 if self.is_parsed => (Kind::Script, "(top level)".to_owned()),
                _ => (Kind::Js, format!("{ANONYMOUS} at {start}")),
            };
            let line = (kind == Kind::Script).into();
            let definition = Definition { name, line, column: 1, name_at: None };
            (String::new(), source_map::function(kind, &definition, &self.path, None))
        });
        let Function { kind, name, file, line, column, .. } = function;
        let handling = Some(self.handlers.handling(script, start, &own_name));
        let functions = vec![Named { line, column, handling, ..Named::new(id, kind, name) }];
        Message::Functions { track: Some(track), class: None, file, functions }
    }
}
