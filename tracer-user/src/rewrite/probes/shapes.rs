//! Recognises the code whose shape matters to a runtime, and which probes must therefore keep.

use oxc_ast::ast::*;
use oxc_span::GetSpan;
use rustc_hash::FxHashSet;

/// Whether it is one of the calls from whose text Node learns what CommonJS exports. Compilers
/// write these for `export … from`, and their functions only pass values on.
pub fn declares_exports(call: &CallExpression, text: &str) -> bool {
    let is_exports = |it: &Expression| {
        it.is_specific_id("exports") || it.is_specific_member_access("module", "exports")
    };
    let first = call.arguments.first().and_then(Argument::as_expression);
    match &call.callee {
        callee if callee.is_specific_member_access("Object", "defineProperty") => {
            first.is_some_and(is_exports)
        }
        Expression::StaticMemberExpression(member) if member.property.name == "forEach" => {
            text.contains("exports")
                && matches!(&member.object, Expression::CallExpression(keys)
                    if keys.callee.is_specific_member_access("Object", "keys"))
        }
        _ => false,
    }
}

/// Whether returning this may end in a tail call that recurses. A method's may, if the source has
/// a function of its name.
pub fn may_recurse(value: &Expression, names: &FxHashSet<String>) -> bool {
    let is_own = |callee: &Expression| match callee.get_inner_expression() {
        Expression::StaticMemberExpression(member) => {
            let name = member.property.name.as_str();
            names.contains(name) || ["call", "apply"].contains(&name)
        }
        callee => !matches!(callee, Expression::Super(_)),
    };
    match value.get_inner_expression() {
        Expression::CallExpression(call) => is_own(&call.callee),
        Expression::TaggedTemplateExpression(template) => is_own(&template.tag),
        Expression::ChainExpression(chain) => {
            matches!(&chain.expression, ChainElement::CallExpression(call) if is_own(&call.callee))
        }
        Expression::ConditionalExpression(it) => {
            may_recurse(&it.consequent, names) || may_recurse(&it.alternate, names)
        }
        Expression::LogicalExpression(it) => may_recurse(&it.right, names),
        Expression::SequenceExpression(it) => {
            it.expressions.last().is_some_and(|last| may_recurse(last, names))
        }
        _ => false,
    }
}

/// Code that gives the class of a `new` with brackets, or its name, and has no effect.
pub fn class_of(new: &NewExpression, source: &str) -> Option<String> {
    let class = match &new.callee {
        Expression::Identifier(name) => name.name.to_string(),
        Expression::StaticMemberExpression(member) => format!(r#""{}""#, member.property.name),
        _ => return None,
    };
    (new.span.end > new.callee.span().end && new.span.source_text(source).ends_with(')'))
        .then_some(class)
}
