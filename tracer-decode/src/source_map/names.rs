//! Reads a function's name from the source in a map, where the map itself has none for it.

use std::{cmp::Ordering, sync::LazyLock};

use regex_lite::Regex;
use sourcemap::Token;
use tracer_core::model::function::ANONYMOUS;

/// In bytes, on each side of a mapping.
const NEAR: usize = 200;
/// No minifier makes a longer name.
const MINIFIED: usize = 3;

const NAME: &str = r"([A-Za-z_$][\w$]*)";
/// From a name to the function that it is given, which may pass through a framework's wrapper.
const GIVEN: &str =
    r"\s*(?::[^=;\n]*)?=\s*(?:(?:\w+\.)?(?:useCallback|memo|forwardRef|computed)\()?(?:async\s*)?";

struct Patterns {
    declaration: Regex,
    /// These two match the text before a function's head, and before its first mapping.
    before_head: Regex,
    before_first: Regex,
    class: Regex,
    /// An event's binding, an element or a block of Angular's templates.
    markup: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let regex = |source: &str| Regex::new(source).expect("it is tested");
    let parameters = r"\([^()]*(?:\)\s*(?::[^=\n]*)?(?:=>)?\s*[{(]?\s*)?";
    Patterns {
        declaration: regex(&format!(
            r"^\s*(?:(?:export|default|async)\s+)*function\b\s*\*?\s*{NAME}"
        )),
        before_head: regex(&format!(r"{NAME}{GIVEN}\(?$")),
        before_first: regex(&format!(r"(?:{NAME}{GIVEN}|function\s+{NAME}){parameters}$")),
        class: regex(&format!(r"\bclass\s+{NAME}")),
        markup: regex(r#"^(?:(\([\w.]+\))="|(<[\w-]+|@\w+))"#),
    }
});

/// A source, cut at a mapping.
pub struct Original<'a> {
    before: &'a str,
    after: &'a str,
}

fn first_group<'a>(regex: &Regex, text: &'a str) -> Option<&'a str> {
    Some(regex.captures(text)?.iter().skip(1).flatten().next()?.as_str())
}

impl<'a> Original<'a> {
    pub fn at(token: &Token<'a>) -> Option<Self> {
        let view = token.sourcemap().get_source_view(token.get_src_id())?;
        let (text, line) = (view.source(), view.get_line(token.get_src_line())?);
        let mut units = 0;
        let is_there = |it: char| {
            units += it.len_utf16();
            units > token.get_src_col() as usize
        };
        let column = line.find(is_there).unwrap_or(line.len());
        let (before, after) = text.split_at(line.as_ptr().addr() - text.as_ptr().addr() + column);
        Some(Self { before, after })
    }

    fn class(&self) -> Option<&str> {
        let mut heads = self.before.rmatch_indices("class ").map(|(at, _)| at);
        let at = heads.find(|&at| {
            let start = self.before[..at].rsplit('\n').next().unwrap_or_default();
            !start.trim_start().starts_with(['/', '*'])
        })?;
        first_group(&PATTERNS.class, &self.before[at..])
    }

    /// The mapping is before the function's head, at it, or else the first after it.
    pub fn name(&self, generated: &str, to_head: Ordering, file: &str) -> Option<String> {
        let is_head = to_head.is_eq();
        let start = self.before.ceil_char_boundary(self.before.len().saturating_sub(NEAR));
        let before = &self.before[start..];
        let after = &self.after[..self.after.floor_char_boundary(NEAR)];
        let is_unnamed = generated == ANONYMOUS || generated.len() <= MINIFIED;
        let component = file.rsplit('/').next().and_then(|name| name.strip_suffix(".vue"));
        let is_template =
            || !is_head && self.before.rfind("<template") > self.before.rfind("<script");
        let markup = first_group(&PATTERNS.markup, after).filter(|_| is_unnamed);
        Some(match (component, generated, markup) {
            (Some(component), "setup", _) => format!("{component} setup"),
            _ if to_head.is_lt() => return None,
            (Some(_), ..) if before.trim_end_matches('(').ends_with("v-for=\"") => {
                "v-for".to_owned()
            }
            (Some(component), ..) if generated == "_sfc_render" || is_template() => {
                format!("{component} template")
            }
            (None, "template", _) if after.trim_start().starts_with('{') => {
                format!("{} template", self.class()?)
            }
            (None, _, Some(event)) if event.starts_with('(') => format!("{event} listener"),
            (None, _, Some(start)) if !file.ends_with('x') => {
                format!("{} template", start.trim_start_matches('<'))
            }
            _ if is_unnamed && before.ends_with("; track ") => "track".to_owned(),
            // In Firefox a class with no constructor is a function too.
            _ if is_head && generated != ANONYMOUS && after.trim_start().starts_with("class ") => {
                first_group(&PATTERNS.class, after)?.to_owned()
            }
            _ if is_head && after.starts_with("constructor") => self.class()?.to_owned(),
            _ if is_head => first_group(&PATTERNS.declaration, after)
                .or_else(|| first_group(&PATTERNS.before_head, before))?
                .to_owned(),
            _ => first_group(&PATTERNS.before_first, before)?.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_from_around_the_mapping() {
        // A bar marks the mapping of a head, and a caret a later one.
        for (source, generated, file, name) in [
            ("|export async function load() {", "a", "a.js", Some("load")),
            ("const Row: FC = memo(|({ id }) => id)", "a", "a.tsx", Some("Row")),
            ("const add = (n) => ^set(n)", "onClick", "a.jsx", Some("add")),
            ("const add = (^n) => set(n)", ANONYMOUS, "a.jsx", Some("add")),
            ("function outer() {\n  ^function inner() {}", "a", "a.js", Some("outer")),
            ("const add = () => |(n) => n", ANONYMOUS, "a.js", None),
            ("const all = rows.map(|(row) => row)", ANONYMOUS, "a.js", None),
            ("class Row {\n  // A class apart.\n  |constructor() {", "e", "a.ts", Some("Row")),
            ("class Row| {", "template", "a.ts", Some("Row template")),
            ("<a |(click)=\"go()\">", ANONYMOUS, "a.html", Some("(click) listener")),
            ("@if (a) { ^<shop-row /> }", "Wm", "a.html", Some("shop-row template")),
            ("<script setup>\n^const a = 1", "setup", "/Row.vue", Some("Row setup")),
            ("<script></script><template>^<li>", ANONYMOUS, "/Row.vue", Some("Row template")),
        ] {
            let (before, after) = source.split_once(['|', '^']).unwrap();
            let to_head = if source.contains('|') { Ordering::Equal } else { Ordering::Greater };
            let found = Original { before, after }.name(generated, to_head, file);
            assert_eq!(found.as_deref(), name, "{source}");
        }
    }
}
