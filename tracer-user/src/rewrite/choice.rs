//! Which scripts, and which sources within them, the patterns ask for.

use regex_lite::Regex;
use tracer_common::protocol::control::Settings;

use super::parts::Whole;

/// A glob of `--js-include` or `--js-exclude`. It matches the end of a path or URL, from a slash on.
///
/// Agents get it as a regular expression, so they cannot read it in any other way.
pub struct Glob {
    pub text: String,
    expression: Regex,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        let glob = text.strip_prefix("file://").unwrap_or(text).trim_start_matches('/');
        let mut source = String::from("(^|/)");
        for character in glob.chars() {
            match character {
                '*' if source.ends_with("]*") => {}
                '*' => source += r"[\s\S]*",
                '?' => source += r"[\s\S]",
                _ if r"\^$.+()[]{}|".contains(character) => source.extend(['\\', character]),
                _ => source.push(character),
            }
        }
        let expression = Regex::new(&(source + "$")).expect("all that is special was escaped");
        Self { text: text.to_owned(), expression }
    }

    pub fn all(texts: &[String]) -> Vec<Self> {
        texts.iter().map(|text| Self::new(text)).collect()
    }

    /// As agents get it.
    pub fn source(&self) -> String {
        self.expression.to_string()
    }

    pub fn matches(&self, path: &str) -> bool {
        self.expression.is_match(path)
    }
}

#[derive(Default)]
pub struct Choice {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    values: Vec<Regex>,
    pub replaces_default: bool,
}

impl Choice {
    pub fn new(settings: &Settings) -> Self {
        let [include, exclude, values] = [&settings.include, &settings.exclude, &settings.values]
            .map(|sources| sources.iter().flat_map(|it| Regex::new(it)).collect());
        Self { include, exclude, values, replaces_default: settings.replaces_default }
    }

    pub fn includes(&self, path: &str) -> bool {
        self.include.iter().any(|it| it.is_match(path))
    }

    pub fn excludes(&self, path: &str) -> bool {
        self.exclude.iter().any(|it| it.is_match(path))
    }

    pub fn has_values(&self) -> bool {
        !self.values.is_empty()
    }

    /// A method's name alone will do too.
    pub fn has_values_of(&self, function: &str) -> bool {
        let own = function.rsplit('.').next().unwrap_or(function);
        self.values.iter().any(|it| it.is_match(function) || it.is_match(own))
    }

    /// A page's script that a pattern names is traced with its libraries.
    pub fn of_page(&self, path: &str) -> Whole {
        let is_named = self.includes(path);
        Whole { is_wanted: is_named || !self.replaces_default, with_libraries: is_named }
    }

    /// A server's is not, unless it is a library itself: `dist/*` is a common pattern.
    pub fn of_server(&self, path: &str) -> Whole {
        let with_libraries = super::modules::package_of(path).is_some();
        Whole { with_libraries, ..self.of_page(path) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_the_end_of_a_path_from_a_slash_on() {
        for (glob, path, matches) in [
            ("/src/*", "/app/src/a.js", true),
            ("/src/*", "http://host/src/deep/a.js", true),
            ("src/*", "/app/mysrc/a.js", false),
            ("file:///app/**", "/app/a.js", true),
            ("lib/?.js", "/lib/a.js", true),
            ("a.js", "/a.json", false),
            ("a.js", "/aXjs", false),
            ("[id]*(1)+.js", "/pages/[id]/x(1)+.js", true),
        ] {
            assert_eq!(Glob::new(glob).matches(path), matches, "{glob} {path}");
        }
    }
}
