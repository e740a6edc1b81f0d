//! What the planner does at each kind of node.

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;
use oxc_syntax::scope::ScopeFlags;
use tracer_core::model::function::Kind;

use super::{ANONYMOUS, Planner, Snippet, Then, Within, shapes};

const MAX_CLASS_NAME: usize = 100;
const LEXED: &str =
    "a loader hook supplies this CommonJS, so Node reads its exports from their text";

impl<'a> Visit<'a> for Planner<'a> {
    fn visit_function(&mut self, it: &Function<'a>, _: ScopeFlags) {
        let Some(body) = &it.body else { return };
        let outer = std::mem::replace(&mut self.within, Within::Untraced);
        let (tail, owner) = (std::mem::take(&mut self.tail), self.owner);
        self.visit_formal_parameters(&it.params);
        self.function_body(&it.params, body, it.r#async, it.generator);
        (self.within, self.tail, self.owner) = (outer, tail, owner);
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        let outer = std::mem::replace(&mut self.within, Within::Untraced);
        let (tail, owner) = (std::mem::take(&mut self.tail), self.owner);
        self.visit_formal_parameters(&it.params);
        if let ArrowFunctionBody::FunctionBody(body) = &it.body {
            self.function_body(&it.params, body, it.r#async, false);
        } else if let Some(value) = it.body.as_expression() {
            self.expression_body(&it.params, value, it.r#async);
        }
        (self.within, self.tail, self.owner) = (outer, tail, owner);
    }

    fn visit_static_block(&mut self, it: &StaticBlock<'a>) {
        let outer = std::mem::replace(&mut self.within, Within::Untraced);
        walk::walk_static_block(self, it);
        self.within = outer;
    }

    fn visit_with_statement(&mut self, it: &WithStatement<'a>) {
        self.visit_expression(&it.object);
    }

    fn visit_expression_statement(&mut self, it: &ExpressionStatement<'a>) {
        self.statement = it.span.start;
        self.visit_expression(&it.expression);
    }

    fn visit_return_statement(&mut self, it: &ReturnStatement<'a>) {
        let before = match (self.within, &it.argument) {
            (Within::Untraced, _) => return walk::walk_return_statement(self, it),
            (Within::Function { is_async_generator, .. }, Some(value)) => {
                return self.return_value(
                    value,
                    if is_async_generator { Then::AwaitAndReturn } else { Then::Return },
                );
            }
            (Within::Function { .. }, None) => Snippet::Returning,
            (Within::TopLevel { entry, .. }, _) => Snippet::End { entry },
        };
        self.insert(it.span.start, Snippet::Open);
        self.insert(it.span.start, before);
        walk::walk_return_statement(self, it);
        self.insert(it.span.end, Snippet::Close);
    }

    /// Node quotes the line of a literal that is thrown before the probes could be taken out of it.
    fn visit_throw_statement(&mut self, it: &ThrowStatement<'a>) {
        let is_literal =
            it.argument.is_literal() || matches!(it.argument, Expression::TemplateLiteral(_));
        if is_literal || !matches!(self.within, Within::Function { .. }) {
            return walk::walk_throw_statement(self, it);
        }
        let (span, entry) =
            (it.argument.span(), self.add_unplaced(Kind::Native, it.span.start, "throw"));
        // Nothing goes before `new`, whose column a stack trace has, unless the message is wanted.
        if let Expression::NewExpression(new) = &it.argument
            && let Some(class) =
                shapes::class_of(new, self.source).filter(|_| !self.options.has_values)
        {
            self.visit_expression(&it.argument);
            let end = new.arguments.last().map(|last| last.span().end);
            end.into_iter().for_each(|end| self.insert_text(end, ","));
            return self.insert(end.unwrap_or(span.end - 1), Snippet::Throwing { class, entry });
        }
        self.insert(span.start, Snippet::Through("t".into()));
        self.insert_text(span.start, "(");
        self.visit_expression(&it.argument);
        self.insert_text(span.end, ")");
        self.insert(span.end, Snippet::Site { entry });
    }

    fn visit_await_expression(&mut self, it: &AwaitExpression<'a>) {
        match self.may_suspend() {
            true => self.pause(it.span, Some(&it.argument), Then::Await),
            false => walk::walk_await_expression(self, it),
        }
    }

    fn visit_yield_expression(&mut self, it: &YieldExpression<'a>) {
        match self.may_suspend() {
            true => self.pause(it.span, it.argument.as_ref(), Then::Yield),
            false => walk::walk_yield_expression(self, it),
        }
    }

    fn visit_try_statement(&mut self, it: &TryStatement<'a>) {
        self.without_tail_calls(|planner| planner.visit_block_statement(&it.block));
        if let Some(handler) = &it.handler {
            handler.param.iter().for_each(|parameter| self.visit_catch_parameter(parameter));
            let name = handler.param.as_ref().and_then(|it| it.pattern.get_identifier_name());
            let catch = Snippet::Catch(name.map_or("", |it| it.as_str()).into());
            match it.finalizer {
                Some(_) => {
                    self.without_tail_calls(|planner| planner.recover_in(&handler.body, catch))
                }
                None => self.recover_in(&handler.body, catch),
            }
        }
        it.finalizer.iter().for_each(|block| self.recover_in(block, Snippet::Recover));
    }

    fn visit_labeled_statement(&mut self, it: &LabeledStatement<'a>) {
        let start = self.labels.take().unwrap_or(it.span.start);
        self.labels =
            matches!(it.body, Statement::LabeledStatement(_) | Statement::ForOfStatement(_))
                .then_some(start);
        self.visit_statement(&it.body);
    }

    /// `for await` suspends before each round, and after the last.
    fn visit_for_of_statement(&mut self, it: &ForOfStatement<'a>) {
        let start = self.labels.take().unwrap_or(it.span.start);
        if !it.r#await || !self.may_suspend() {
            return self.without_tail_calls(|planner| walk::walk_for_of_statement(planner, it));
        }
        let body = it.body.span();
        self.insert_text(start, "try{");
        self.visit_for_statement_left(&it.left);
        self.hold(&it.right, Then::Await);
        self.insert_text(body.start, "try{");
        self.insert(body.start, Snippet::Recover);
        self.visit_statement(&it.body);
        for snippet in [Snippet::Suspend, Snippet::Recover] {
            self.insert_text(body.end, "}finally{");
            self.insert(body.end, snippet);
            self.insert(body.end, Snippet::Close);
        }
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        let text = it.span.source_text(self.source);
        let is_top_level = matches!(self.within, Within::TopLevel { .. });
        if self.options.is_lexed && is_top_level && shapes::declares_exports(it, text) {
            if text.contains("return") || text.contains("=>") {
                self.skip("the functions that pass exports on", LEXED);
            }
            return;
        }
        self.visit_expression(&it.callee);
        self.arguments_of(&it.callee, &it.arguments);
    }

    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        // With options it may be data that is imported.
        if !self.options.is_for_bun || it.options.is_some() || self.plan.entries.is_empty() {
            return walk::walk_import_expression(self, it);
        }
        self.insert(it.source.span().start, Snippet::Through("i".into()));
        self.visit_expression(&it.source);
        self.insert(it.source.span().end, Snippet::Site { entry: 0 });
    }

    fn visit_new_expression(&mut self, it: &NewExpression<'a>) {
        if self.options.counts_objects {
            self.insert_bracket(it.span.start, Snippet::Through("o".into()));
        }
        self.visit_expression(&it.callee);
        self.arguments_of(&it.callee, &it.arguments);
        if self.options.counts_objects {
            let class = it.callee.span().source_text(self.source);
            let is_name = class.len() <= MAX_CLASS_NAME && !class.contains(['(', '{', '\n']);
            let entry = self.add_unplaced(
                Kind::Native,
                it.span.start,
                if is_name { class } else { ANONYMOUS },
            );
            self.insert(it.span.end, Snippet::Site { entry });
        }
    }

    fn visit_static_member_expression(&mut self, it: &StaticMemberExpression<'a>) {
        if self.options.is_main
            && matches!(it.object, Expression::ImportMeta(_))
            && it.property.name == "main"
        {
            self.insert_bracket(it.span.start, Snippet::Text("(true||".into()));
            return self.insert_text(it.span.end, ")");
        }
        walk::walk_static_member_expression(self, it);
    }
}
