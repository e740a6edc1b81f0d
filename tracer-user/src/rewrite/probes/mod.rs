//! Adds probes to JavaScript, by inserting text and never a line break. A function becomes:
//!
//! ```text
//! function f() { var call = enter(id), returned; try { … return (returned = 1, x) … } finally { exit(call, returned) } }
//! ```
//!
//! Only an async function gets a `catch`, so an uncaught error keeps its place. Every probe first
//! checks that the recorder is there, so a function's text also runs where it is not.

mod planner;
mod scope;
mod shapes;
mod snippets;
mod table;

use oxc_allocator::Allocator;
use oxc_parser::Parser;
use oxc_span::SourceType;
use serde::{Deserialize, Serialize};
use snippets::{GLOBAL, Snippet};
use table::Table;
pub use table::{Stretch, with_table};
pub use tracer_common::protocol::control::{Goal, RewriteOptions as Options};
use tracer_core::model::function::Kind;
use tracer_decode::source_map::Definition;

use super::libraries::Library;

/// A function, the top-level code, or else of the kind `Native`: a `throw`, or a `new` named for its class.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub offset: u32,
    pub definition: Definition,
}

#[derive(Serialize, Deserialize)]
struct Insertion {
    offset: u32,
    /// The entry of the function that it is in. It is left out if that is hidden.
    owner: u32,
    snippet: Snippet,
}

/// What to insert into one source. It holds no ids, so it serves every trace.
#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// By offset.
    insertions: Vec<Insertion>,
    pub entries: Vec<Entry>,
    /// Functions that stay as they are, each with the reason.
    pub skipped: Vec<(Definition, String)>,
    pub libraries: Vec<Library>,
    pub is_module: bool,
    /// With its probes, `await x` reads as a call, so a runtime could take it for CommonJS.
    must_say_so: bool,
    is_marked: bool,
}

/// With the space, it cannot make a line comment of a division before it.
const MARK_START: &str = " /*$aj*/";
const MARK_END: &str = "/**/";
const BODY_HEAD: &str = "(function anonymous(){";
const UNPARSED: &str = "it has a syntax error, or syntax that ajaxtrace does not know";

/// The error says why it must run as it is.
pub fn plan(source: &str, options: Options) -> Result<Plan, &'static str> {
    if source.contains(GLOBAL) {
        return Err("it uses the name __ajaxtrace, as rewritten code does");
    }
    let kinds: &[SourceType] = match options.goal {
        Goal::Module => &[SourceType::mjs()],
        Goal::Unknown => &[SourceType::cjs(), SourceType::mjs()],
        Goal::Script => &[SourceType::script(), SourceType::mjs()],
        Goal::Eval | Goal::Body => &[SourceType::script()],
    };
    let wrapped = (options.goal == Goal::Body).then(|| format!("{BODY_HEAD}{source}\n}})"));
    let attempt = |&kind: &SourceType| {
        let allocator = Allocator::default();
        let kind = kind.with_typescript(options.has_types).with_jsx(options.has_jsx);
        let parsed = Parser::new(&allocator, wrapped.as_deref().unwrap_or(source), kind).parse();
        let is_misread = !kind.is_module() && parsed.module_record.has_module_syntax;
        let is_valid = !parsed.panicked && parsed.diagnostics.is_empty() && !is_misread;
        is_valid.then(|| planner::plan(&parsed.program, options))?
    };
    let parse = || kinds.iter().find_map(attempt);
    let mut plan = super::bounded::parse(source, options.has_types, parse)?.ok_or(UNPARSED)?;
    plan.must_say_so = plan.is_module && options.goal == Goal::Unknown;
    plan.is_marked = options.is_marked && !source.contains(MARK_START);
    if wrapped.is_some() {
        // The end of the body comes after a line break, in case its last line is a comment.
        for Insertion { offset, .. } in &mut plan.insertions {
            *offset = offset.saturating_sub(BODY_HEAD.len() as u32);
        }
    }
    Ok(plan)
}

impl Plan {
    /// Leaves the arguments of all other entries unrecorded.
    pub fn keep_values(&mut self, entries: &[u32]) {
        self.insertions
            .retain(|it| !matches!(it.snippet, Snippet::Values(_)) || entries.contains(&it.owner));
    }

    /// With an id for each entry, or 0 for one that is not to be traced. The recorder is told where
    /// the `libraries` are, each of which lasts until the next.
    pub fn apply(&self, source: &str, ids: &[u32], libraries: &[Stretch]) -> String {
        let mut code = String::with_capacity(source.len() + source.len() / 2);
        let (mut copied, mut is_open) = (0, false);
        let (mut table, mut table_at) = (Table::new(libraries), None);
        let is_kept = |it: &&Insertion| ids.get(it.owner as usize) != Some(&0);
        for Insertion { offset, snippet, .. } in self.insertions.iter().filter(is_kept) {
            let until = source.len().min(*offset as usize);
            // A comment would split the name that a prefix is part of.
            let is_marked = self.is_marked && !matches!(snippet, Snippet::Prefix(_));
            if is_open && (until > copied || !is_marked) {
                is_open = false;
                code.push_str(MARK_END);
            }
            table.place_until(until, code.len() - copied);
            code.push_str(&source[copied..until]);
            copied = until;
            if is_marked && !std::mem::replace(&mut is_open, true) {
                code.push_str(MARK_START);
            }
            if *offset as usize > source.len() {
                code.push('\n');
            }
            if matches!(snippet, Snippet::Begin { .. }) && is_marked {
                table_at = Some(code.len());
            }
            snippet.write(&mut code, ids);
        }
        code.push_str(if is_open { MARK_END } else { "" });
        table.place_until(usize::MAX, code.len() - copied);
        table_at.into_iter().for_each(|at| code.insert_str(at, &table.code()));
        code + &source[copied..] + if self.must_say_so { "\nexport {};" } else { "" }
    }
}
