//! Finds the callbacks that a function gives to a timer, or to another of Node's own functions.
//!
//! One counts only if it is that call's own. A queue passes on a function that another request
//! made, and a batch's shared function does everybody's work.

use std::{collections::BTreeMap, sync::LazyLock};

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;
use oxc_syntax::scope::ScopeFlags;
use rustc_hash::FxHashMap;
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

type Declared<'a> = FxHashMap<&'a str, u32>;

#[derive(Default)]
struct Finder<'a> {
    top_level: Declared<'a>,
    /// The function that is being walked, and those that it declares.
    within: Option<(u32, Declared<'a>)>,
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

fn start_of(value: &Expression) -> Option<u32> {
    match value.without_parentheses() {
        Expression::FunctionExpression(it) => Some(it.params.span.start),
        Expression::ArrowFunctionExpression(it) => Some(it.span.start),
        _ => None,
    }
}

fn declared<'a>(statements: &[Statement<'a>]) -> Declared<'a> {
    let mut found = Declared::default();
    for statement in statements {
        match statement {
            Statement::FunctionDeclaration(it) => {
                found.extend(it.id.as_ref().map(|id| (id.name.as_str(), it.params.span.start)))
            }
            Statement::VariableDeclaration(it) if it.kind.is_const() => {
                found.extend(it.declarations.iter().filter_map(|it| {
                    Some((it.id.get_identifier_name()?.as_str(), start_of(it.init.as_ref()?)?))
                }))
            }
            _ => {}
        }
    }
    found
}

impl<'a> Finder<'a> {
    fn inside(&mut self, start: u32, body: &[Statement<'a>], walk: impl FnOnce(&mut Self)) {
        let outer = self.within.replace((start, declared(body)));
        walk(self);
        self.within = outer;
    }

    fn given(&self, call: &CallExpression) -> Option<Given> {
        let ((giver, own), name) = (self.within.as_ref()?, last_name(&call.callee)?);
        let is_timer = TAKERS.timers.iter().any(|it| it == name);
        let mut others = TAKERS.modules.values().flatten().chain(&TAKERS.pools);
        let argument = if is_timer { call.arguments.first() } else { call.arguments.last() };
        let argument = argument?.as_expression()?;
        // With nothing passed to it, a shared function can only find its work in shared state.
        let is_passed_any =
            !is_timer || call.arguments.len() > 1 + usize::from(name == "setTimeout");
        let function = start_of(argument).or_else(|| {
            let name = argument.get_identifier_reference()?.name.as_str();
            own.get(name).or(self.top_level.get(name).filter(|_| is_passed_any)).copied()
        })?;
        let given = Given { giver: *giver, argument: argument.span().start, function };
        (is_timer || others.any(|it| it == name)).then_some(given)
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

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        self.found.extend(self.given(it));
        walk::walk_call_expression(self, it);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_calls_own_function_or_one_that_is_passed_its_work_counts() {
        let source = "function shared() {} setTimeout(() => 0); function f(passed) { const own = () => 1;
            setTimeout(own, 5); setTimeout(shared, 5); setTimeout(shared , 5, job); nextTick(passed, job);
            setImmediate(waiting.shift()); fs.readFile(path, x => x); queue.add(y => y); }";
        let allocator = oxc_allocator::Allocator::default();
        let parsed =
            oxc_parser::Parser::new(&allocator, source, oxc_span::SourceType::cjs()).parse();
        let text =
            |it: super::Given| source[it.argument as usize..].split([',', ')']).next().unwrap();
        let found: Vec<_> = super::find(&parsed.program).into_iter().map(text).collect();
        assert_eq!(found, ["own", "shared ", "x => x"]);
    }
}
