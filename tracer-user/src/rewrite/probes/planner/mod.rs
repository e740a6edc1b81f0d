//! Finds where each snippet goes. Those at one offset keep the order in which they were added.

mod visit;

use oxc_ast::ast::*;
use oxc_ast_visit::Visit;
use oxc_span::{GetSpan, Span};
use oxc_syntax::scope::ScopeFlags;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_core::model::function::{ANONYMOUS, Kind};
use tracer_decode::source_map::Definition;

use super::{
    Entry, Goal, Insertion, Options, Plan,
    scope::Scope,
    shapes,
    snippets::{Snippet, Then},
};
use crate::rewrite::{callbacks, functions, libraries::libraries_in};

/// The code that is being walked.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    Untraced,
    TopLevel { entry: u32, is_module: bool },
    Function { may_suspend: bool, is_async_generator: bool },
}

struct Planner<'a> {
    source: &'a str,
    options: Options,
    plan: Plan,
    /// By where each function's body starts.
    definitions: FxHashMap<u32, Definition>,
    /// Where each argument starts that is a callback of the function that gives it.
    callbacks: FxHashSet<u32>,
    /// The entries whose lines are still to be found.
    unplaced: Vec<usize>,
    within: Within,
    /// The entry of the innermost function that is traced, with whose probes the others go.
    owner: u32,
    /// Where the innermost expression statement starts.
    statement: u32,
    /// Where the labels of the statement that comes next start.
    labels: Option<u32>,
    is_invalid: bool,
    /// The names of the source's functions, if its tail calls are to be kept.
    names: Option<FxHashSet<String>>,
    tail: Tail,
}

/// What is known of the tail calls of the function that is being walked.
#[derive(Clone, Copy, Default)]
struct Tail {
    /// Whether a `return` here could make one.
    is_possible: bool,
    is_found: bool,
}

/// `None` if the source is not valid.
pub fn plan(program: &Program, options: Options) -> Option<Plan> {
    let is_module = program.source_type.is_module();
    let definitions = functions::by_body(program);
    let names = || definitions.values().map(|it| it.name.clone()).collect();
    let mut planner = Planner {
        source: program.source_text,
        options,
        plan: Plan { is_module, libraries: libraries_in(program), ..Plan::default() },
        names: options.is_for_bun.then(names),
        tail: Tail::default(),
        definitions,
        callbacks: callbacks::find(program).into_iter().map(|it| it.argument).collect(),
        unplaced: Vec::new(),
        within: Within::Untraced,
        owner: u32::MAX,
        statement: u32::MAX,
        labels: None,
        is_invalid: false,
    };
    match (options.goal, &program.body[..]) {
        (_, []) => {}
        // The text must not close the function that it is the body of.
        (Goal::Body, [Statement::ExpressionStatement(only)]) => {
            match only.expression.without_parentheses() {
                Expression::FunctionExpression(function) => {
                    planner.visit_function(function, ScopeFlags::Function)
                }
                _ => return None,
            }
        }
        (Goal::Body, _) => return None,
        (_, [first, ..]) => planner.top_level(program, first.span().start),
    }

    let Planner { mut plan, unplaced, source, is_invalid, .. } = planner;
    let places = functions::locate(source, unplaced.iter().map(|&at| plan.entries[at].offset));
    for entry in unplaced {
        let Entry { offset, definition, .. } = &mut plan.entries[entry];
        (definition.line, definition.column) =
            places.get(offset).map_or((1, 1), |it| (it.line, it.column));
        (definition.name_at, definition.end) = (None, (definition.line, definition.column));
    }
    plan.insertions.sort_by_key(|it| it.offset);
    (!is_invalid).then_some(plan)
}

impl<'a> Planner<'a> {
    fn insert(&mut self, offset: u32, snippet: Snippet) {
        self.plan.insertions.push(Insertion { offset, owner: self.owner, snippet });
    }

    fn insert_text(&mut self, offset: u32, text: impl Into<String>) {
        self.insert(offset, Snippet::Text(text.into()));
    }

    /// For a snippet that starts with a bracket.
    fn insert_bracket(&mut self, offset: u32, snippet: Snippet) {
        if std::mem::replace(&mut self.statement, u32::MAX) == offset {
            self.insert(offset, Snippet::Guard);
        }
        self.insert(offset, snippet);
    }

    fn skip(&mut self, name: &str, reason: &str) {
        let skipped = (Definition { name: name.into(), ..Definition::default() }, reason.into());
        if !self.plan.skipped.contains(&skipped) {
            self.plan.skipped.push(skipped);
        }
    }

    fn add_entry(&mut self, kind: Kind, offset: u32, definition: Definition) -> u32 {
        self.plan.entries.push(Entry { kind, offset, definition });
        self.plan.entries.len() as u32 - 1
    }

    fn add_unplaced(&mut self, kind: Kind, offset: u32, name: &str) -> u32 {
        self.unplaced.push(self.plan.entries.len());
        self.add_entry(kind, offset, Definition { name: name.into(), ..Definition::default() })
    }

    fn may_suspend(&self) -> bool {
        matches!(
            self.within,
            Within::Function { may_suspend: true, .. } | Within::TopLevel { is_module: true, .. }
        )
    }

    fn top_level(&mut self, program: &Program<'a>, start: u32) {
        let name = if self.options.goal == Goal::Eval { "(eval)" } else { "(top level)" };
        if let Some(obstacle) = Scope::of(None, &program.body).obstacle {
            self.skip(name, obstacle);
            return self.visit_statements(&program.body);
        }
        let (entry, is_module) = (self.add_unplaced(Kind::Script, 0, name), self.plan.is_module);
        self.within = Within::TopLevel { entry, is_module };
        self.insert(start, Snippet::Begin { entry, is_module });
        self.visit_statements(&program.body);
        self.insert(
            program.body.last().map_or(start, |last| last.span().end),
            Snippet::End { entry },
        );
    }

    /// `None` if the function is not traced.
    fn begin_function(
        &mut self,
        body: Span,
        scope: &Scope,
        is_async: bool,
        is_generator: bool,
    ) -> Option<Snippet> {
        self.is_invalid |= scope.is_invalid;
        let definition = self.definitions.remove(&body.start)?;
        if let Some(obstacle) = scope.obstacle {
            self.plan.skipped.push((definition, obstacle.into()));
            self.within = Within::Untraced;
            return None;
        }
        let may_suspend = is_async || is_generator;
        self.tail.is_possible = !may_suspend && !scope.has_using;
        self.within =
            Within::Function { may_suspend, is_async_generator: is_async && is_generator };
        self.owner = self.add_entry(Kind::Js, body.start, definition);
        Some(Snippet::Enter { entry: self.owner, may_suspend })
    }

    fn function_body(
        &mut self,
        parameters: &FormalParameters<'a>,
        body: &FunctionBody<'a>,
        is_async: bool,
        is_generator: bool,
    ) {
        if body.directives.iter().any(|it| it.directive == "use asm") {
            return self.skip("a module of asm.js", "probes would make it plain JavaScript");
        }
        let mut scope = Scope::of(Some(parameters), &body.statements);
        // The parameters of `new Function` are not known here.
        scope.has_eval |= self.options.goal == Goal::Body && self.plan.entries.is_empty();
        let Some(enter) = self.begin_function(body.span, &scope, is_async, is_generator) else {
            return self.visit_statements(&body.statements);
        };
        let start = body.directives.last().map_or(body.span.start + 1, |last| last.span.end);
        self.insert(start, enter);
        self.values(start, parameters);
        self.keep_as_variables(start, &body.statements, &scope);
        self.visit_statements(&body.statements);
        self.insert(body.span.end - 1, self.exit(is_async, is_generator));
    }

    fn expression_body(
        &mut self,
        parameters: &FormalParameters<'a>,
        value: &Expression<'a>,
        is_async: bool,
    ) {
        let span = value.span();
        let Some(enter) = self.begin_function(span, &Scope::default(), is_async, false) else {
            return self.visit_expression(value);
        };
        self.insert(span.start, Snippet::Open);
        self.insert(span.start, enter);
        self.values(span.start, parameters);
        self.insert_text(span.start, "return");
        self.return_value(value, Then::Return);
        self.insert(span.end, self.exit(is_async, false));
        self.insert(span.end, Snippet::Close);
    }

    /// A pattern stands for an object, whose value would not be told.
    fn values(&mut self, offset: u32, parameters: &FormalParameters<'a>) {
        if self.options.has_values {
            let name = |it: &FormalParameter<'a>| {
                it.pattern.get_identifier_name().map_or("null", |name| name.as_str())
            };
            self.insert(
                offset,
                Snippet::Values(Vec::from_iter(parameters.items.iter().map(name)).join(",")),
            );
        }
    }

    fn exit(&self, is_async: bool, is_generator: bool) -> Snippet {
        let may_suspend = is_async || is_generator;
        if self.tail.is_found {
            Snippet::ExitOrCall
        } else {
            Snippet::Exit { may_suspend, is_async }
        }
    }

    fn return_value(&mut self, value: &Expression<'a>, then: Then) {
        let names = self.names.as_ref().filter(|_| self.tail.is_possible);
        if !names.is_some_and(|names| shapes::may_recurse(value, names)) {
            return self.hold(value, then);
        }
        self.tail.is_found = true;
        self.insert(value.span().start, Snippet::Tail);
        self.visit_expression(value);
        self.insert(value.span().end, Snippet::TailEnd);
    }

    /// Walks code after which the function has more to do.
    fn without_tail_calls(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.tail.is_possible, false);
        walk(self);
        self.tail.is_possible = outer;
    }

    /// Renames each contested function, and first thing assigns it to a variable of its old name.
    fn keep_as_variables(&mut self, start: u32, statements: &[Statement<'a>], scope: &Scope) {
        for (index, mut statement) in statements.iter().enumerate() {
            while let Statement::LabeledStatement(labelled) = statement {
                statement = &labelled.body;
            }
            if let Statement::FunctionDeclaration(function) = statement
                && let Some(id) = function.id.as_ref().filter(|_| function.body.is_some())
                && scope.is_contested(&id.name)
            {
                let (name, prefix) = (&id.name, format!("$aj{index}$"));
                let value = format!(
                    r#"(typeof __ajaxtrace=="object"?__ajaxtrace.n:$ajv=>$ajv)({prefix}{name},"{name}")"#
                );
                self.insert_text(
                    start,
                    format!("var {}={value};", id.span.source_text(self.source)),
                );
                self.insert(id.span.start, Snippet::Prefix(prefix));
            }
        }
    }

    fn hold(&mut self, value: &Expression<'a>, then: Then) {
        let in_list = value.get_inner_expression().is_anonymous_function_definition();
        self.insert(value.span().start, Snippet::Hold { in_list });
        self.visit_expression(value);
        self.insert(value.span().end, Snippet::Held { in_list, then });
    }

    fn pause(&mut self, span: Span, value: Option<&Expression<'a>>, then: Then) {
        self.insert_bracket(span.start, Snippet::Pause);
        match value {
            Some(value) => self.hold(value, then),
            None => self.insert(span.end, Snippet::YieldNothing),
        }
        self.insert(span.end, Snippet::Resume);
    }

    fn recover_in(&mut self, block: &BlockStatement<'a>, snippet: Snippet) {
        if self.may_suspend() || matches!(self.within, Within::Function { .. }) {
            self.insert(block.span.start + 1, snippet);
        }
        self.visit_block_statement(block);
    }

    /// Passes the code that `eval` or `Function` is given through the recorder, and a callback too.
    fn arguments_of(&mut self, callee: &Expression<'a>, arguments: &[Argument<'a>]) {
        let name = match callee.without_parentheses() {
            Expression::SequenceExpression(sequence) => sequence.expressions.last(),
            callee => Some(callee),
        };
        let name = ["eval", "Function"]
            .into_iter()
            .find(|&it| name.is_some_and(|name| name.is_specific_id(it)));
        let code_at = if name == Some("eval") { 0 } else { arguments.len().saturating_sub(1) };
        for (index, argument) in arguments.iter().enumerate() {
            let name = name.filter(|_| index == code_at && !argument.is_spread());
            name.into_iter().for_each(|name| {
                self.insert(argument.span().start, Snippet::Evaluating(name.into()))
            });
            if self.within != Within::Untraced && self.callbacks.remove(&argument.span().start) {
                self.insert(argument.span().start, Snippet::Through("g".into()));
                self.visit_argument(argument);
                self.insert_text(argument.span().end, "))");
            } else {
                self.visit_argument(argument);
            }
            name.into_iter().for_each(|_| self.insert_text(argument.span().end, ")"));
        }
    }
}
