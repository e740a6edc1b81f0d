//! JavaScript as text, for every runtime: its functions' names, its source maps, and its rewriting.

pub mod agents;
mod cache;
pub mod functions;
pub mod libraries;
pub mod rewrite;
mod rewriter;
pub mod source_map;

pub use rewriter::{Place, Rewriter, Script};

/// The parser recurses as deeply as the source nests. Only the pages that it touches are used.
const PARSER_STACK: usize = 1 << 30;

/// `None` if there is no memory for the stack, or the parser panics.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, work);
        thread.ok()?.join().ok()
    })
}
