//! What ajaxtrace makes of a script's source: its functions' names, and the pieces to pin.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tracer_common::protocol::control::{Message, Named, Piece};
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
        functions::{self, Extent, Functions},
        handlers::Handlers,
        map_file,
        modules::{self, Modules},
    },
};

/// V8 may walk its heap for each function of a piece, and searches the script for each piece.
const FUNCTIONS_A_PIECE: usize = 8;

pub struct Source {
    path: String,
    /// By where V8 says that they start, each with its name in this source.
    functions: FxHashMap<u32, (String, Function)>,
    handlers: Handlers,
    is_parsed: bool,
}

impl Source {
    /// Also returns the pieces to pin, unless the script is pinned whole.
    pub fn read(
        path: String,
        text: &str,
        is_pinned: bool,
        (process, includes): (&Process, &[Glob]),
        out: &mut Emitter,
    ) -> (Self, Vec<Piece>) {
        let found = functions::find(text);
        let is_parsed = found.is_some();
        if !is_parsed {
            let reason = "it has syntax that ajaxtrace cannot parse";
            out.skip(SkipCode::NoNames, format!("the names in {path}"), reason);
        }
        let Functions { by_position, extents, handlers } = found.unwrap_or_default();
        let read = |path: &str| process.as_its_user(|| map_file::read(path));
        let map = source_map::url_in(text).map(|url| SourceMap::load(&path, url, read));
        let map = map.and_then(|map| map.map_err(|skipped| out.add_skipped(skipped)).ok());

        // A script in `node_modules` is traced only if it was asked for.
        let may_be_bundle = !is_pinned && modules::package_of(&path).is_none();
        let modules = if may_be_bundle { Modules::in_bundle(text) } else { Modules::default() };
        let (mut functions, mut left_out) = (FxHashMap::default(), (0, BTreeSet::new()));
        for (start, definition) in by_position {
            let function = source_map::function(Kind::Js, &definition, &path, map.as_ref());
            let origin = modules.at(definition.line).or(function.file.as_deref()).unwrap_or(&path);
            let is_ignored = || map.as_ref().is_some_and(|map| map.ignores(&definition));
            let library = modules::package_of(origin).or_else(|| is_ignored().then_some(origin));
            match library.filter(|_| may_be_bundle) {
                Some(name) if !includes.iter().any(|glob| glob.matches(origin)) => {
                    left_out.0 += 1;
                    left_out.1.insert(name.to_owned());
                }
                _ => _ = functions.insert(start, (definition.name, function)),
            }
        }
        if let (count @ 1.., libraries) = left_out {
            let name = format!("{} of libraries in {path}", counted(count, "function", "functions"));
            let reason = format!(
                "their time is their callers'; to trace {}, give both it and the bundle with --js-include",
                some_of(libraries)
            );
            out.skip(SkipCode::NoMatch, name, reason);
        }
        let pieces = match is_parsed {
            true => pieces(&extents, |start| functions.contains_key(&start)),
            false => vec![Piece { from: (0, 0, 0), to: (i32::MAX as u32, i32::MAX as u32 / 2, 0) }],
        };
        (Self { path, functions, handlers, is_parsed }, pieces)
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

/// Each lies within one outermost function, since V8 may have collected the script's top level.
fn pieces(extents: &[Extent], is_traced: impl Fn(u32) -> bool) -> Vec<Piece> {
    let top_level = Piece { from: (0, 0, 0), to: (1, 0, 1) };
    let mut pieces = vec![top_level];
    let (mut outermost_end, mut room) = (0, 0);
    for &Extent { start: from @ (offset, line, column), end } in extents {
        if offset >= outermost_end {
            (outermost_end, room) = (end, 0);
        }
        let to = (offset + 1, line, column + 1);
        match pieces.last_mut() {
            _ if !is_traced(offset) => room = 0,
            Some(piece) if room > 0 => (piece.to, room) = (to, room - 1),
            _ => {
                pieces.push(Piece { from, to });
                room = FUNCTIONS_A_PIECE - 1;
            }
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_small_keep_to_one_outermost_function_and_step_over_libraries() {
        let nested = "function n() {}\n".repeat(9);
        let source = format!("f(function a() {{\n{nested}}});\nfunction b() {{ () => 1; x => 2; () => 3 }}");
        let found = functions::find(&source).unwrap();
        let library = source.find("x =>").unwrap() as u32;
        let pieces = pieces(&found.extents, |start| start != library);
        let lines: Vec<_> = pieces.iter().map(|it| (it.from.1, it.to.1)).collect();
        assert_eq!(lines, [(0, 0), (0, 7), (8, 9), (11, 11), (11, 11)]);
        for start in found.by_position.into_keys() {
            let covering = pieces.iter().filter(|it| (it.from.0..it.to.0).contains(&start));
            assert_eq!(covering.count(), usize::from(start != library), "{start}");
        }
    }
}
