//! What one function's body declares and does, as far as that bears on putting it in a `try`.
//!
//! In a block, the functions that it declares are lexical and no longer variables. That changes
//! nothing unless something else has the same name.

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_syntax::scope::ScopeFlags;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Scope<'a> {
    /// How often each name is a parameter, a variable or a function.
    names: FxHashMap<&'a str, usize>,
    /// Evaluated code may declare any name.
    pub has_eval: bool,
    /// It disposes of something when it ends, so it makes no tail call.
    pub has_using: bool,
    /// Why no probe can go in.
    pub obstacle: Option<&'static str>,
    /// It has a syntax error that the block would hide.
    pub is_invalid: bool,
}

impl<'a> Scope<'a> {
    pub fn of(parameters: Option<&FormalParameters<'a>>, body: &[Statement<'a>]) -> Self {
        let mut scope = Self::default();
        if let Some(FormalParameters { items, rest, .. }) = parameters {
            items.iter().for_each(|item| scope.declare(&item.pattern));
            rest.iter().for_each(|rest| scope.declare(&rest.rest.argument));
        }
        let is_parameter = |id: &BindingIdentifier| scope.names.contains_key(id.name.as_str());
        scope.is_invalid = body.iter().any(|statement| match statement {
            Statement::VariableDeclaration(it) if !it.kind.is_var() => it
                .declarations
                .iter()
                .flat_map(|it| it.id.get_binding_identifiers())
                .any(is_parameter),
            Statement::ClassDeclaration(class) => class.id.as_ref().is_some_and(is_parameter),
            _ => false,
        });
        body.iter().for_each(|statement| scope.visit_statement(statement));
        scope
    }

    fn declare(&mut self, pattern: &BindingPattern<'a>) {
        for id in pattern.get_binding_identifiers() {
            *self.names.entry(id.name.as_str()).or_default() += 1;
        }
    }

    /// Whether a function that the body declares has to stay a variable.
    pub fn is_contested(&self, name: &str) -> bool {
        self.has_eval || name == "arguments" || self.names.get(name).is_some_and(|&count| count > 1)
    }
}

impl<'a> Visit<'a> for Scope<'a> {
    fn visit_function(&mut self, it: &Function<'a>, _: ScopeFlags) {
        if let Some(id) = it.id.as_ref().filter(|_| it.is_declaration() && it.body.is_some()) {
            *self.names.entry(id.name.as_str()).or_default() += 1;
        }
    }

    fn visit_arrow_function_expression(&mut self, _: &ArrowFunctionExpression<'a>) {}

    fn visit_variable_declaration(&mut self, it: &VariableDeclaration<'a>) {
        match it.kind {
            VariableDeclarationKind::Var => {
                it.declarations.iter().for_each(|it| self.declare(&it.id))
            }
            VariableDeclarationKind::Using => self.has_using = true,
            VariableDeclarationKind::AwaitUsing => {
                self.obstacle = Some("`await using` suspends it where no probe can go");
            }
            _ => {}
        }
        walk::walk_variable_declaration(self, it);
    }

    fn visit_with_statement(&mut self, _: &WithStatement<'a>) {
        self.obstacle = Some("the object of its `with` would see the probes");
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        self.has_eval |= it.callee.is_specific_id("eval");
        walk::walk_call_expression(self, it);
    }
}
