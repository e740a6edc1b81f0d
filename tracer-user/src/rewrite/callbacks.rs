//! Finds the callbacks that a function gives to a timer, or to another of Node's own functions.
//!
//! One counts only if it is that call's own. A queue passes on a function that another request
//! made, and a batch's function does everybody's work. A batch shows in its timer: that is set for
//! the first caller only or is kept to be cleared, or its function has nothing of the call's.

use std::{collections::BTreeMap, sync::LazyLock};

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};
use oxc_syntax::scope::ScopeFlags;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::handlers::last_name;

#[derive(Deserialize)]
struct Takers {
    /// These take their callback first, and the others last.
    timers: Vec<String>,
    pools: Vec<String>,
    modules: BTreeMap<String, Vec<String>>,
}

static TAKERS: LazyLock<Takers> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../tracer-agents/js/shared/callbacks.json"))
        .expect("it is tested")
});

/// In byte offsets. A function is known by where V8 says that it starts.
#[derive(Debug, PartialEq)]
pub struct Given {
    pub giver: u32,
    pub argument: u32,
    pub function: u32,
}

/// Where V8 says that a function starts, and all of its text.
type Written = (u32, Span);
type Declared<'a> = FxHashMap<&'a str, Written>;

/// The function that is being walked.
#[derive(Default)]
struct Giver<'a> {
    start: u32,
    declared: Declared<'a>,
    parameters: FxHashSet<&'a str>,
    /// Its parameters too.
    variables: FxHashSet<&'a str>,
    /// Whether the code here runs, or is undone, as state decides that other calls may share.
    is_shared: bool,
    /// Each with the text that must use one of its variables, unless it is passed its work.
    candidates: Vec<(Given, Option<Span>)>,
}

#[derive(Default)]
struct Finder<'a> {
    top_level: Declared<'a>,
    within: Option<Giver<'a>>,
    /// The names that have been used so far, `this` among them, by their offsets.
    uses: Vec<(u32, &'a str)>,
    returns: usize,
    found: Vec<Given>,
}

/// Reads the list, so that a forked child need not.
pub fn prepare() {
    LazyLock::force(&TAKERS);
}

pub fn find(program: &Program) -> Vec<Given> {
    let mut finder = Finder { top_level: declared(&program.body), ..Finder::default() };
    finder.visit_program(program);
    finder.found
}

fn written(value: &Expression) -> Option<Written> {
    match value.without_parentheses() {
        Expression::FunctionExpression(it) => Some((it.params.span.start, it.span)),
        Expression::ArrowFunctionExpression(it) => Some((it.span.start, it.span)),
        _ => None,
    }
}

fn declared<'a>(statements: &[Statement<'a>]) -> Declared<'a> {
    let mut found = Declared::default();
    for statement in statements {
        match statement {
            Statement::FunctionDeclaration(it) => found.extend(
                it.id.as_ref().map(|id| (id.name.as_str(), (it.params.span.start, it.span))),
            ),
            Statement::VariableDeclaration(it) if it.kind.is_const() => {
                found.extend(it.declarations.iter().filter_map(|it| {
                    Some((it.id.get_identifier_name()?.as_str(), written(it.init.as_ref()?)?))
                }))
            }
            _ => {}
        }
    }
    found
}

impl<'a> Finder<'a> {
    fn used_in(&self, span: Span) -> impl Iterator<Item = &'a str> {
        let from = self.uses.partition_point(|it| it.0 < span.start);
        self.uses[from..].iter().take_while(move |it| it.0 < span.end).map(|it| it.1)
    }

    fn inside(&mut self, start: u32, body: &[Statement<'a>], walk: impl FnOnce(&mut Self)) {
        let giver = Giver { start, declared: declared(body), ..Giver::default() };
        let (outer, returns) = (self.within.replace(giver), self.returns);
        walk(self);
        let Giver { variables, candidates, .. } =
            std::mem::replace(&mut self.within, outer).unwrap_or_default();
        self.returns = returns;
        for (given, text) in candidates {
            if text.is_none_or(|text| self.used_in(text).any(|name| variables.contains(name))) {
                self.found.push(given);
            }
        }
    }

    /// Walks code that depends on some that has been walked. With `may_return`, what follows may too.
    fn depending_on(&mut self, decider: Span, may_return: bool, walk: impl FnOnce(&mut Self)) {
        let Some(giver) = &self.within else { return walk(self) };
        let (was_shared, returns) = (giver.is_shared, self.returns);
        let is_shared =
            was_shared || self.used_in(decider).any(|it| !giver.parameters.contains(it));
        self.within.iter_mut().for_each(|giver| giver.is_shared = is_shared);
        walk(self);
        if !(may_return && self.returns > returns) {
            self.within.iter_mut().for_each(|giver| giver.is_shared = was_shared);
        }
    }

    fn candidate(&self, call: &CallExpression) -> Option<(Given, Option<Span>)> {
        let (giver, name) = (self.within.as_ref()?, last_name(&call.callee)?);
        let is_timer = TAKERS.timers.iter().any(|it| it == name);
        let mut others = TAKERS.modules.values().flatten().chain(&TAKERS.pools);
        let argument = if is_timer { call.arguments.first() } else { call.arguments.last() };
        let argument = argument?.as_expression()?;
        let is_passed_any =
            !is_timer || call.arguments.len() > 1 + usize::from(name == "setTimeout");
        let (function, text) = written(argument).or_else(|| {
            let name = argument.get_identifier_reference()?.name.as_str();
            giver.declared.get(name).or(self.top_level.get(name).filter(|_| is_passed_any)).copied()
        })?;
        let given = Given { giver: giver.start, argument: argument.span().start, function };
        let is_taken = if is_timer { !giver.is_shared } else { others.any(|it| it == name) };
        is_taken.then_some((given, (!is_passed_any).then_some(text)))
    }
}

impl<'a> Visit<'a> for Finder<'a> {
    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        let body = it.body.as_ref().map_or(&[][..], |body| &body.statements);
        self.inside(it.params.span.start, body, |finder| walk::walk_function(finder, it, flags));
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        let body = match &it.body {
            ArrowFunctionBody::FunctionBody(body) => &body.statements[..],
            _ => &[],
        };
        self.inside(it.span.start, body, |finder| walk::walk_arrow_function_expression(finder, it));
    }

    fn visit_formal_parameters(&mut self, it: &FormalParameters<'a>) {
        // A function's own name is none of its variables.
        self.within.iter_mut().for_each(|giver| giver.variables.clear());
        walk::walk_formal_parameters(self, it);
        self.within.iter_mut().for_each(|giver| giver.parameters = giver.variables.clone());
    }

    fn visit_binding_identifier(&mut self, it: &BindingIdentifier<'a>) {
        let name = it.name.as_str();
        if let Some(giver) = self.within.as_mut().filter(|it| !it.declared.contains_key(name)) {
            giver.variables.insert(name);
        }
    }

    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        self.uses.push((it.span.start, it.name.as_str()));
    }

    fn visit_this_expression(&mut self, it: &ThisExpression) {
        self.uses.push((it.span.start, "this"));
    }

    fn visit_return_statement(&mut self, it: &ReturnStatement<'a>) {
        self.returns += 1;
        walk::walk_return_statement(self, it);
    }

    fn visit_if_statement(&mut self, it: &IfStatement<'a>) {
        self.visit_expression(&it.test);
        self.depending_on(it.test.span(), true, |finder| {
            [&it.consequent]
                .into_iter()
                .chain(&it.alternate)
                .for_each(|it| finder.visit_statement(it))
        });
    }

    fn visit_conditional_expression(&mut self, it: &ConditionalExpression<'a>) {
        self.visit_expression(&it.test);
        self.depending_on(it.test.span(), false, |finder| {
            [&it.consequent, &it.alternate].into_iter().for_each(|it| finder.visit_expression(it))
        });
    }

    fn visit_logical_expression(&mut self, it: &LogicalExpression<'a>) {
        self.visit_expression(&it.left);
        self.depending_on(it.left.span(), false, |finder| finder.visit_expression(&it.right));
    }

    fn visit_assignment_expression(&mut self, it: &AssignmentExpression<'a>) {
        self.visit_assignment_target(&it.left);
        self.depending_on(it.left.span(), false, |finder| finder.visit_expression(&it.right));
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        if let Some((candidate, giver)) = self.candidate(it).zip(self.within.as_mut()) {
            giver.candidates.push(candidate);
        }
        walk::walk_call_expression(self, it);
    }
}

#[cfg(test)]
mod tests {
    fn count(body: &str) -> usize {
        let source = format!("function shared() {{}} function f(job, passed) {{ {body} }}");
        let allocator = oxc_allocator::Allocator::default();
        let kind = oxc_span::SourceType::cjs();
        super::find(&oxc_parser::Parser::new(&allocator, &source, kind).parse().program).len()
    }

    #[test]
    fn a_function_that_has_or_is_passed_the_calls_work_counts() {
        for body in [
            "setTimeout(() => work(job), 5)",
            "setTimeout(own, 5); const id = job.id; function own() { work(id) }",
            "setTimeout(shared, 5, job)",
            "if (job.isSlow) setImmediate(() => work(job))",
            "if (cache.has(job)) return; fs.readFile(path, (error, text) => text)",
            "if (verbose) log(); nextTick(() => work(job))",
        ] {
            assert_eq!(count(body), 1, "{body}");
        }
    }

    #[test]
    fn a_queues_or_a_batchs_function_does_not() {
        for body in [
            "setTimeout(shared, 5)",
            "nextTick(passed, job); setImmediate(waiting.shift()); queue.add(() => job)",
            "waiting.push(job); setTimeout(() => flush())",
            "setTimeout(() => this.flush())",
            "if (waiting.push(job) === 1) setTimeout(() => flush(job.kind))",
            "if (this.isDue) return; const batch = (this.batch = []); nextTick(() => send(batch))",
            "isDue || setTimeout(shared, 5, job.kind)",
            "clearTimeout(timer); timer = setTimeout(() => flush(job.kind))",
        ] {
            assert_eq!(count(body), 0, "{body}");
        }
    }
}
