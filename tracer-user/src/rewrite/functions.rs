//! Names a script's functions by where V8 says that they start.
//!
//! That is at the parameters' parenthesis, or at the first character of an arrow function, in
//! UTF-16 units. The names are those that `Function.name` or a stack trace would give.

use oxc_allocator::Allocator;
use oxc_ast::ast::{
    Argument, ArrowFunctionExpression, AssignmentExpression, AssignmentPattern, AssignmentTarget,
    BindingPattern, Class, ExportDefaultDeclaration, Expression, Function, FunctionBody,
    MethodDefinition, MethodDefinitionKind, ObjectProperty, Program, PropertyDefinition,
    PropertyKey, PropertyKind, Statement, VariableDeclarator,
};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_span::{GetSpan, SourceType, Span};
use oxc_syntax::scope::ScopeFlags;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracer_core::model::function::ANONYMOUS;
use tracer_decode::source_map::Definition;

const MAX_NAME: usize = 256;
/// How far before its parameters a function's name may stand.
const NAME_WITHIN: usize = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct Functions {
    pub by_position: FxHashMap<u32, Definition>,
    /// In order, each as an offset, a line and a column, in UTF-16 units and from 0.
    pub starts: Vec<(u32, u32, u32)>,
    pub handlers: super::handlers::Handlers,
}

/// Returns `None` if the source has syntax that the parser lacks, or is beyond its limits.
pub fn find(source: &str) -> Option<Functions> {
    let parse = || {
        [SourceType::cjs(), SourceType::mjs()].into_iter().find_map(|kind| parse_as(source, kind))
    };
    super::bounded::parse(source, false, parse).ok()?
}

fn parse_as(source: &str, kind: SourceType) -> Option<Functions> {
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, source, kind).parse();
    if parsed.panicked {
        return None;
    }
    let mut finder = Finder::default();
    finder.visit_program(&parsed.program);
    let mut starts = Vec::new();
    let by_position = define(source, finder.found, |_, start| {
        starts.push((start.units, start.line - 1, start.column - 1));
        start.units
    });
    starts.sort_unstable();
    starts.dedup();
    let handlers = super::handlers::find(&parsed.program);
    Some(Functions { by_position, starts, handlers })
}

/// By the byte offset of each function's body. Where a compiler has made a generator of an async
/// function's body, that generator stands for the function.
pub fn by_body(program: &Program) -> FxHashMap<u32, Definition> {
    let mut finder = Finder::default();
    finder.visit_program(program);
    finder.found.retain(|found| !finder.generators.contains_key(&found.body));
    let moved: FxHashMap<u32, u32> = finder.generators.into_iter().map(|(a, b)| (b, a)).collect();
    finder.found.iter_mut().for_each(|it| it.body = *moved.get(&it.body).unwrap_or(&it.body));
    define(program.source_text, finder.found, |found, _| found.body)
}

/// The offset of the last time that a function's name stands before its start, as a whole word.
fn name_offset(source: &str, found: &Found) -> Option<u32> {
    let name = found.name.rsplit(' ').next()?;
    let from = source.floor_char_boundary((found.start as usize).saturating_sub(NAME_WITHIN));
    let before = &source[from..found.start as usize];
    let is_part = |c: char| c.is_alphanumeric() || "_$".contains(c);
    let is_word = |&(at, _): &(usize, &str)| {
        !before[..at].ends_with(is_part) && !before[at + name.len()..].starts_with(is_part)
    };
    before.rmatch_indices(name).find(is_word).map(|(at, _)| (from + at) as u32)
}

fn define(
    source: &str,
    found: Vec<Found>,
    mut key: impl FnMut(&Found, Place) -> u32,
) -> FxHashMap<u32, Definition> {
    let names: Vec<Option<u32>> = found.iter().map(|found| name_offset(source, found)).collect();
    let offsets = found.iter().flat_map(|found| [found.start, found.head, found.last]);
    let places = locate(source, offsets.chain(names.iter().flatten().copied()));
    let define = |(found, name): (Found, Option<u32>)| {
        let (&start, &Place { line, column, .. }) =
            (places.get(&found.start)?, places.get(&found.head)?);
        let name_at = name.and_then(|name| places.get(&name)).map(|it| (it.line, it.column));
        let end = places.get(&found.last).map(|it| (it.line, it.column))?;
        Some((key(&found, start), Definition { name: found.name, line, column, name_at, end }))
    };
    found.into_iter().zip(names).filter_map(define).collect()
}

#[derive(Clone, Copy)]
pub struct Place {
    units: u32,
    pub line: u32,
    pub column: u32,
}

/// Converts byte offsets, in one pass over the source.
pub fn locate(source: &str, offsets: impl Iterator<Item = u32>) -> FxHashMap<u32, Place> {
    let mut places = FxHashMap::default();
    let mut offsets: Vec<u32> = offsets.collect();
    offsets.sort_unstable();
    let mut offsets = offsets.iter().peekable();
    let mut place = Place { units: 0, line: 1, column: 1 };
    for (at, character) in source.char_indices() {
        while let Some(&offset) = offsets.next_if(|&&offset| offset as usize <= at) {
            places.insert(offset, place);
        }
        place.units += character.len_utf16() as u32;
        place.column += character.len_utf16() as u32;
        let is_lone_return = character == '\r' && !source[at..].starts_with("\r\n");
        if is_lone_return || matches!(character, '\n' | '\u{2028}' | '\u{2029}') {
            (place.line, place.column) = (place.line + 1, 1);
        }
    }
    places.extend(offsets.map(|&offset| (offset, place)));
    places
}

/// In byte offsets.
struct Found {
    name: String,
    /// Where V8 says that it starts.
    start: u32,
    /// Where a reader would.
    head: u32,
    body: u32,
    /// Its last character, or a byte within that.
    last: u32,
}

#[derive(Default)]
struct Finder {
    found: Vec<Found>,
    /// The names that functions and classes get from their surroundings, and where a method's
    /// head is, by where they start.
    given: FxHashMap<u32, (String, Option<u32>)>,
    classes: Vec<String>,
    /// For the body of each generator that was an async function's, the body that holds it.
    generators: FxHashMap<u32, u32>,
}

/// The body of the generator in `__async(this, null, function* () {…})`, as esbuild and TypeScript
/// write an async function's body, or in Babel's `_asyncToGenerator(function* () {…})()`.
fn async_body(value: &Expression) -> Option<u32> {
    let Expression::CallExpression(call) = value.without_parentheses() else { return None };
    let passes_on =
        |it: &Expression| it.is_null() || it.is_void() || it.is_specific_id("arguments");
    let arguments = match (call.callee.without_parentheses(), call.arguments.len()) {
        (Expression::CallExpression(inner), 0) if inner.arguments.len() == 1 => &inner.arguments,
        (_, 3 | 4) if call.arguments[1].as_expression().is_some_and(passes_on) => &call.arguments,
        _ => return None,
    };
    let Argument::FunctionExpression(last) = arguments.last()? else { return None };
    let is_it = last.generator && !last.r#async && last.id.is_none();
    last.body.as_ref().filter(|_| is_it).map(|body| body.span.start)
}

/// Babel keeps `this` in a variable first.
fn sole_result<'a>(body: &'a FunctionBody) -> Option<&'a Expression<'a>> {
    let keeps_this =
        |it: &VariableDeclarator| matches!(it.init, Some(Expression::ThisExpression(_)));
    match &body.statements[..] {
        [Statement::VariableDeclaration(it), _] if !it.declarations.iter().all(keeps_this) => None,
        [Statement::ReturnStatement(it)]
        | [Statement::VariableDeclaration(_), Statement::ReturnStatement(it)] => {
            it.argument.as_ref()
        }
        _ => None,
    }
}

fn key_name(key: &PropertyKey, is_computed: bool) -> Option<String> {
    match key {
        PropertyKey::PrivateIdentifier(name) => Some(format!("#{}", name.name)),
        PropertyKey::StaticMemberExpression(member) if member.object.is_specific_id("Symbol") => {
            Some(format!("[Symbol.{}]", member.property.name))
        }
        _ if is_computed && !matches!(key, PropertyKey::StringLiteral(_)) => None,
        _ => key.static_name().map(String::from),
    }
}

impl Finder {
    fn give(&mut self, value: Option<&Expression>, name: Option<String>, head: Option<u32>) {
        let value = value.map(Expression::without_parentheses);
        if let Some((value, name)) = value.zip(name)
            && (value.is_function() || matches!(value, Expression::ClassExpression(_)))
        {
            self.given.insert(value.span().start, (name, head));
        }
    }

    fn give_to_binding(&mut self, value: Option<&Expression>, pattern: &BindingPattern) {
        self.give(value, pattern.get_identifier_name().map(|name| name.to_string()), None);
    }

    fn add(&mut self, own_name: Option<&str>, span: Span, start: u32, body: u32) {
        let span_start = span.start;
        let (given, head) = self.given.remove(&span_start).unzip();
        let name =
            own_name.or(given.as_deref()).filter(|name| !name.is_empty()).unwrap_or(ANONYMOUS);
        let name = match name.char_indices().nth(MAX_NAME) {
            Some((end, _)) => format!("{}…", &name[..end]),
            None => name.to_owned(),
        };
        let (head, last) = (head.flatten().unwrap_or(span_start), span.end - 1);
        self.found.push(Found { name, start, body, head, last });
    }
}

impl<'a> Visit<'a> for Finder {
    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        let body = it.body.as_ref().map_or(u32::MAX, |body| body.span.start);
        self.add(it.id.as_ref().map(|id| id.name.as_str()), it.span, it.params.span.start, body);
        let result = it.body.as_deref().filter(|_| !it.r#async).and_then(sole_result);
        self.generators.extend(result.and_then(async_body).map(|inner| (inner, body)));
        walk::walk_function(self, it, flags);
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        let body = it.body.span().start;
        self.add(None, it.span, it.span.start, body);
        let result = it.body.as_expression().filter(|_| !it.r#async);
        self.generators.extend(result.and_then(async_body).map(|inner| (inner, body)));
        walk::walk_arrow_function_expression(self, it);
    }

    fn visit_class(&mut self, it: &Class<'a>) {
        let given = self.given.remove(&it.span.start).map(|(name, _)| name);
        self.classes
            .push(it.id.as_ref().map(|id| id.name.to_string()).or(given).unwrap_or_default());
        walk::walk_class(self, it);
        self.classes.pop();
    }

    fn visit_method_definition(&mut self, it: &MethodDefinition<'a>) {
        let key = key_name(&it.key, it.computed);
        let name = match it.kind {
            MethodDefinitionKind::Constructor => self.classes.last().cloned(),
            MethodDefinitionKind::Method => key,
            MethodDefinitionKind::Get => key.map(|key| format!("get {key}")),
            MethodDefinitionKind::Set => key.map(|key| format!("set {key}")),
        };
        self.given.insert(it.value.span.start, (name.unwrap_or_default(), Some(it.span.start)));
        walk::walk_method_definition(self, it);
    }

    fn visit_object_property(&mut self, it: &ObjectProperty<'a>) {
        let prefix = match it.kind {
            PropertyKind::Init => "",
            PropertyKind::Get => "get ",
            PropertyKind::Set => "set ",
        };
        let name = key_name(&it.key, it.computed).map(|key| format!("{prefix}{key}"));
        self.give(
            Some(&it.value),
            name,
            (it.method || !prefix.is_empty()).then_some(it.span.start),
        );
        walk::walk_object_property(self, it);
    }

    fn visit_property_definition(&mut self, it: &PropertyDefinition<'a>) {
        self.give(it.value.as_ref(), key_name(&it.key, it.computed), None);
        walk::walk_property_definition(self, it);
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        self.give_to_binding(it.init.as_ref(), &it.id);
        walk::walk_variable_declarator(self, it);
    }

    fn visit_assignment_pattern(&mut self, it: &AssignmentPattern<'a>) {
        self.give_to_binding(Some(&it.right), &it.left);
        walk::walk_assignment_pattern(self, it);
    }

    fn visit_assignment_expression(&mut self, it: &AssignmentExpression<'a>) {
        let name = match &it.left {
            AssignmentTarget::AssignmentTargetIdentifier(target) => Some(target.name.to_string()),
            target => target
                .as_member_expression()
                .and_then(|member| member.static_property_name())
                .map(String::from),
        };
        self.give(Some(&it.right), name, None);
        walk::walk_assignment_expression(self, it);
    }

    fn visit_export_default_declaration(&mut self, it: &ExportDefaultDeclaration<'a>) {
        self.given.insert(it.declaration.span().start, ("default".into(), None));
        walk::walk_export_default_declaration(self, it);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(source: &str) -> Vec<String> {
        let mut found: Vec<_> = find(source).unwrap().by_position.into_iter().collect();
        found.sort_by_key(|(position, _)| *position);
        found.into_iter().map(|(_, definition)| definition.name).collect()
    }

    #[test]
    fn functions_are_named_as_javascript_names_them() {
        let source = "function a() {} const b = () => () => 1; exports.c = function () {};
            class D { constructor() {} get e() {} #f() {} g = () => {}; [Symbol.iterator]() {} [h]() {} }
            x = { i() {}, j: async () => {}, k: function own() {} }; return;";
        let expected = "a b (anonymous) c D get·e #f g [Symbol.iterator] (anonymous) i j own";
        assert_eq!(
            names(source),
            expected.split(' ').map(|name| name.replace('·', " ")).collect::<Vec<_>>()
        );
        assert_eq!(names("await 1; export default function () {}"), ["default"]);
    }

    #[test]
    fn positions_count_utf16_units_and_every_kind_of_line_end() {
        let found = find("'😀é';\r\n\r  function f() {}").unwrap();
        assert_eq!(
            found.by_position[&21],
            Definition {
                name: "f".into(),
                line: 3,
                column: 3,
                name_at: Some((3, 12)),
                end: (3, 17)
            }
        );
    }

    #[test]
    fn a_compiled_async_body_stands_for_its_function() {
        let source = "class A { load() { return __async(this, null, function* () { one() }) }
            save() { var t = this; return wrap(function* () { two() })() }
            watch() { return throttle(5, 'a', function* () { three() }) } }";
        let allocator = Allocator::default();
        let found = by_body(&Parser::new(&allocator, source, SourceType::cjs()).parse().program);
        let name_of = |body| &*found[&(source.find(body).unwrap() as u32)].name;
        assert_eq!((found.len(), name_of("{ one"), name_of("{ two")), (4, "load", "save"));
        assert_eq!(name_of("{ three"), ANONYMOUS);
    }

    #[test]
    fn unknown_syntax_is_told_apart_from_no_functions() {
        assert!(find("function ( @@").is_none());
        assert_eq!(names("1 + 1"), [""; 0]);
    }
}
