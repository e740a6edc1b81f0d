//! Which methods are traced where no agent can tell the application's classes from the others.
//!
//! The kernel goes by the literal start of each pattern, and the rest of it is checked here.

use tracer_classfile::agent::library_packages;
use tracer_common::hotspot::{Name, rule};
use wildmatch::WildMatch;

use crate::settings::Includes;

/// Left out with the libraries, unless an include pattern is given. An agent can do without these,
/// which hold applications too, as it sees where each class came from.
const VENDORS: [&str; 4] = ["com.google.", "org.apache.", "org.eclipse.", "org.springframework."];
const JSP: &str = "org.apache.jsp.*";
const SERVLETS: [&str; 2] =
    ["javax.servlet.http.HttpServlet.service", "jakarta.servlet.http.HttpServlet.service"];

pub struct Rules {
    /// Of those that match a class, the last decides.
    classes: Vec<(WildMatch, bool)>,
    roots: Vec<WildMatch>,
}

/// The start of a [`Name`], after its target.
type Prefix = Vec<u8>;

const CLASS_BYTES: usize = size_of::<Name>() - 2 - 32;

fn literal_start(glob: &WildMatch) -> String {
    glob.pattern().split(['*', '?']).next().unwrap_or_default().to_owned()
}

/// The kernel cannot tell where such a root is, so it takes any traced method for one.
fn may_lack_package(glob: &WildMatch) -> bool {
    glob.pattern().starts_with(char::is_uppercase)
}

fn class_prefix(start: &str) -> Prefix {
    start.replace('.', "/").bytes().take(CLASS_BYTES).collect()
}

/// A pattern's last dot may end a package or a class.
fn root_prefixes(glob: &WildMatch) -> Vec<Prefix> {
    let start = literal_start(glob);
    let of_method = start.rsplit_once('.').map(|(class, method)| {
        let mut prefix = class_prefix(class);
        prefix.resize(CLASS_BYTES, 0);
        prefix.extend(method.bytes().take(32));
        prefix
    });
    of_method.into_iter().chain([class_prefix(&start)]).collect()
}

impl Rules {
    pub fn new(include: &Includes, exclude: &[String], roots: &[String]) -> Self {
        let rule = |glob: &str, is_traced| (WildMatch::new(glob), is_traced);
        let mut classes = Vec::new();
        if !include.replace_default {
            classes.push(rule("*", true));
            let libraries = library_packages().chain(VENDORS);
            classes.extend(libraries.map(|start| rule(&format!("{start}*"), false)));
            classes.push(rule(JSP, true));
        }
        classes.extend(include.globs.iter().map(|glob| rule(glob, true)));
        classes.extend(exclude.iter().map(|glob| rule(glob, false)));
        classes.push(rule("*$$Lambda*", false));
        let roots = SERVLETS.into_iter().chain(roots.iter().map(String::as_str));
        Self { classes, roots: roots.map(WildMatch::new).collect() }
    }

    pub fn of(&self, class: &str, method: &str) -> u8 {
        let name = format!("{class}.{method}");
        let deciding = self.classes.iter().rfind(|(glob, _)| glob.matches(class));
        let is_traced = deciding.is_some_and(|(_, is_traced)| *is_traced);
        let short = class.rfind('.').map_or(0, |dot| dot + 1);
        let names_it = |glob: &WildMatch| {
            let from = |start| glob.matches(&name[start..]) || glob.matches(&class[start..]);
            from(0) || (is_traced && may_lack_package(glob) && from(short))
        };
        bits(is_traced, self.roots.iter().any(names_it))
    }

    /// For the kernel, where the longest prefix decides. They let through at least what is traced.
    pub fn prefixes(&self) -> Vec<(Prefix, u8)> {
        let is_whole_prefix = |glob: &WildMatch| glob.pattern() == literal_start(glob) + "*";
        let classes: Vec<(Prefix, bool)> = (self.classes.iter())
            .filter(|(glob, is_traced)| *is_traced || is_whole_prefix(glob))
            .map(|(glob, is_traced)| (class_prefix(&literal_start(glob)), *is_traced))
            .filter(|(prefix, is_traced)| *is_traced || prefix.len() < CLASS_BYTES)
            .collect();
        let roots: Vec<Prefix> = self.roots.iter().flat_map(root_prefixes).collect();
        let rule = |prefix: &Prefix| {
            let deciding = classes.iter().rfind(|(start, _)| prefix.starts_with(start));
            let is_traced = deciding.is_some_and(|(_, is_traced)| *is_traced);
            let is_root = roots.iter().any(|start| prefix.starts_with(start))
                || (is_traced && self.roots.iter().any(may_lack_package));
            (prefix.clone(), bits(is_traced, is_root))
        };
        classes.iter().map(|(prefix, _)| prefix).chain(&roots).map(rule).collect()
    }
}

fn bits(is_traced: bool, is_root: bool) -> u8 {
    (if is_traced { rule::TRACE } else { 0 }) | if is_root { rule::ROOT } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_kernel(rules: &Rules, class: &str, method: &str) -> u8 {
        let mut name = class_prefix(class);
        name.resize(CLASS_BYTES, 0);
        name.extend(method.bytes());
        let matching = rules.prefixes().into_iter().filter(|(prefix, _)| name.starts_with(prefix));
        matching.max_by_key(|(prefix, _)| prefix.len()).map_or(0, |(_, rule)| rule)
    }

    #[test]
    fn the_kernel_lets_through_what_is_traced_and_no_library() {
        let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let by_default =
            Rules::new(&words("").into(), &words("a.Big* *Test"), &words("a.Jobs.run* b.*.main"));
        let chosen = Rules::new(&words("java.util.*Map").into(), &[], &[]);
        let short = Rules::new(&words("").into(), &[], &words("Jobs.run"));
        let added = Rules::new(&words("+java.util.*Map").into(), &[], &[]);
        for (rules, class, method, exactly, at_least) in [
            (&by_default, "a.Small", "go", rule::TRACE, rule::TRACE),
            (&by_default, "a.Bigger", "go", 0, 0),
            (&by_default, "a.SmallTest", "go", 0, rule::TRACE),
            (&by_default, "a.Jobs", "runAll", rule::TRACE | rule::ROOT, rule::TRACE | rule::ROOT),
            (&by_default, "b.c.D", "go", rule::TRACE, rule::TRACE | rule::ROOT),
            (&by_default, "java.lang.String", "length", 0, 0),
            (&by_default, "org.apache.jsp.index_jsp", "go", rule::TRACE, rule::TRACE),
            (&by_default, "javax.servlet.http.HttpServlet", "service", rule::ROOT, rule::ROOT),
            (&chosen, "java.util.HashMap", "get", rule::TRACE, rule::TRACE),
            (&chosen, "a.Small", "go", 0, 0),
            (&added, "java.util.HashMap", "get", rule::TRACE, rule::TRACE),
            (&added, "a.Small", "go", rule::TRACE, rule::TRACE),
            (&short, "a.b.Jobs", "run", rule::TRACE | rule::ROOT, rule::TRACE | rule::ROOT),
            (&short, "a.b.MyJobs", "run", rule::TRACE, rule::TRACE | rule::ROOT),
            (&short, "java.lang.String", "length", 0, 0),
        ] {
            assert_eq!(
                (rules.of(class, method), in_kernel(rules, class, method)),
                (exactly, at_least),
                "{class}"
            );
        }
    }
}
