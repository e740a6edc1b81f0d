//! Finds the functions that a script itself gives to a promise or to a request.
//!
//! Only those are known to be callbacks of the call that gave them. A library may run any other
//! on behalf of anybody. Functions are known by where V8 says that they start, in UTF-16 units.

use oxc_ast::ast::{ArrowFunctionExpression, CallExpression, Expression, Function, Program};
use oxc_ast_visit::{Visit, walk};
use oxc_syntax::scope::ScopeFlags;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tracer_common::protocol::control::{Handler, Handling, Receiver};

/// Those of a request, a reply and an HTTP/2 stream.
const EVENTS: &[&str] = &[
    "abort",
    "aborted",
    "close",
    "connect",
    "continue",
    "data",
    "drain",
    "end",
    "error",
    "finish",
    "information",
    "readable",
    "response",
    "socket",
    "timeout",
    "trailers",
    "upgrade",
];

#[derive(Default, Serialize, Deserialize)]
pub struct Handlers {
    /// By the function that gives them. Top-level code is at 0.
    pub given: FxHashMap<u32, Vec<(Receiver, Handler)>>,
    pub listeners: FxHashSet<Handler>,
}

impl Handlers {
    /// Of the function that starts there.
    pub fn handling(&self, script: u32, start: u32, name: &str) -> Handling {
        let forms = [Handler::At(start), Handler::Named(name.to_owned())];
        let is_listener = forms.iter().any(|form| self.listeners.contains(form));
        let gives = self.given.get(&start).cloned().unwrap_or_default();
        Handling { script, forms, gives, is_listener }
    }
}

struct Finder {
    /// The byte offset after each character that is longer in bytes than in units, and by how much
    /// all up to there are.
    surplus: Vec<(u32, u32)>,
    within: u32,
    found: Handlers,
}

pub fn find(program: &Program) -> Handlers {
    let wide = program.source_text.char_indices().filter(|(_, it)| !it.is_ascii());
    let surplus = wide.scan(0, |sum, (at, it)| {
        *sum += (it.len_utf8() - it.len_utf16()) as u32;
        Some(((at + it.len_utf8()) as u32, *sum))
    });
    let mut finder = Finder { surplus: surplus.collect(), within: 0, found: Handlers::default() };
    finder.visit_program(program);
    for given in super::callbacks::find(program) {
        let (giver, handler) =
            (finder.units(given.giver), Handler::At(finder.units(given.function)));
        finder.found.given.entry(giver).or_default().push((Receiver::BuiltIn, handler));
    }
    finder.found
}

pub(super) fn last_name<'a>(expression: &'a Expression) -> Option<&'a str> {
    match expression.without_parentheses() {
        Expression::Identifier(name) => Some(name.name.as_str()),
        // Compilers call an import as `(0, module.name)(…)`.
        Expression::SequenceExpression(list) => last_name(list.expressions.last()?),
        other => other.as_member_expression()?.static_property_name(),
    }
}

impl Finder {
    fn units(&self, offset: u32) -> u32 {
        let before = self.surplus.partition_point(|&(end, _)| end <= offset);
        offset - self.surplus[..before].last().map_or(0, |&(_, sum)| sum)
    }

    fn handler(&self, value: &Expression) -> Option<Handler> {
        match value.without_parentheses() {
            Expression::FunctionExpression(it) => {
                Some(Handler::At(self.units(it.params.span.start)))
            }
            Expression::ArrowFunctionExpression(it) => Some(Handler::At(self.units(it.span.start))),
            Expression::CallExpression(call) if last_name(&call.callee) == Some("bind") => {
                self.handler(call.callee.as_member_expression()?.object())
            }
            other => last_name(other).map(|name| Handler::Named(name.to_owned())),
        }
    }

    fn inside(&mut self, start: u32, walk: impl FnOnce(&mut Self)) {
        let position = self.units(start);
        let outer = std::mem::replace(&mut self.within, position);
        walk(self);
        self.within = outer;
    }
}

impl<'a> Visit<'a> for Finder {
    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        self.inside(it.params.span.start, |finder| walk::walk_function(finder, it, flags));
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        self.inside(it.span.start, |finder| walk::walk_arrow_function_expression(finder, it));
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        let arguments = || it.arguments.iter().filter_map(|argument| argument.as_expression());
        let mut give = |receiver, skipped| {
            let handlers = arguments().skip(skipped).filter_map(|value| self.handler(value));
            let handlers: Vec<_> = handlers.map(|handler| (receiver, handler)).collect();
            if !handlers.is_empty() {
                self.found.given.entry(self.within).or_default().extend(handlers);
            }
        };
        match (last_name(&it.callee), arguments().next()) {
            (Some("then" | "catch" | "finally"), _) => give(Receiver::Promise, 0),
            (Some("get" | "request" | "query" | "execute"), _) => give(Receiver::Request, 1),
            (Some("on" | "once" | "addListener"), Some(Expression::StringLiteral(event)))
                if EVENTS.contains(&event.value.as_str()) =>
            {
                let listener = arguments().nth(1).and_then(|value| self.handler(value));
                self.found.listeners.extend(listener);
            }
            _ => {}
        }
        walk::walk_call_expression(self, it);
    }
}

#[cfg(test)]
mod tests {
    use super::{super::functions, *};

    #[test]
    fn only_what_is_given_to_a_promise_or_a_request_is_a_handler() {
        let source = "'😀é'; function f() { queue.add(() => 1); p.then(() => 2, this.g.bind(this));
            reply.on('end', h); cache.once(key, i); }";
        let found = functions::find(source).unwrap();
        let mut starts: Vec<u32> = found.by_position.keys().copied().collect();
        starts.sort_unstable();
        let given = [Handler::At(starts[2]), Handler::Named("g".into())];
        assert_eq!(found.handlers.given[&starts[0]], given.map(|it| (Receiver::Promise, it)));
        assert_eq!(Vec::from_iter(found.handlers.listeners), [Handler::Named("h".into())]);
    }
}
