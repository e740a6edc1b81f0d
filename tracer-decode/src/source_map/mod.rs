//! Gives a generated function its original name, file and line.

mod names;

use anyhow::{Result, ensure};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use sourcemap::{DecodedMap, Token};
use tracer_core::model::{
    SkipCode, Skipped,
    function::{Function, Kind},
    url::{for_storage, path_of},
};
use url::Url;

const COMMENT: &str = "# sourceMappingURL=";
pub const MAX_BYTES: usize = 128_000_000;
/// A mapping may take two bytes in the file, and takes about thirty once it is read.
const MAX_MAPPINGS: usize = 10_000_000;
/// A function whose head a compiler wrote is placed by its first mapping, if that is this near.
const LINES_TO_FIRST_MAPPING: u32 = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub line: u32,
    pub column: u32,
    /// The line and column of its name, which a source map may know another for.
    pub name_at: Option<(u32, u32)>,
    /// The line and column of its last character.
    pub end: (u32, u32),
}

/// One of the files that a bundle was made of.
pub struct Source {
    /// A `data:` URL is a whole source, and no name.
    pub file: Option<String>,
    /// Whether the map lists it as a library's.
    pub is_ignored: bool,
}

pub struct SourceMap {
    map: sourcemap::SourceMap,
    pub sources: Vec<Source>,
}

/// The name that the list had before it was standard, and under which Angular writes it.
#[derive(Deserialize)]
struct OlderList {
    #[serde(default, rename = "x_google_ignoreList")]
    ignored: Vec<u32>,
}

/// Only if no code follows it. One further up belongs to a part of a bundle.
pub fn url_in(source: &str) -> Option<&str> {
    let mut lines = source.rsplit('\n').map(str::trim).filter(|line| !line.is_empty());
    let line = lines.find(|line| line.contains(COMMENT) || !line.starts_with("//"))?;
    let (before, url) = line.rsplit_once(COMMENT)?;
    let url = url.trim_end_matches("*/").trim();
    ((before.ends_with("//") || before.ends_with("/*")) && !url.contains(['"', '\'', '`', ' ']))
        .then_some(url)
}

/// A path, or else a URL. The base may be either.
pub fn resolve(base: &str, reference: &str) -> String {
    let base = Url::from_file_path(base).or_else(|()| Url::parse(base));
    // Such as `webpack://app/./x.ts`, which is a name and no address.
    let is_name = Url::parse(reference).is_ok_and(|url| url.scheme() != "file");
    match Url::options().base_url(base.as_ref().ok()).parse(reference) {
        Ok(url) if url.scheme() == "file" => {
            percent_decode_str(url.path()).decode_utf8_lossy().into()
        }
        Ok(url) if !is_name => url.into(),
        _ => reference.to_owned(),
    }
}

impl SourceMap {
    /// `fetch` gets a map that is not inline.
    pub fn load(
        script: &str,
        url: &str,
        fetch: impl FnOnce(&str) -> Result<Vec<u8>>,
    ) -> Result<Self, Skipped> {
        let decode = || {
            let Some((kind, data)) = url.strip_prefix("data:").and_then(|it| it.split_once(','))
            else {
                let location = resolve(script, url);
                return Self::parse(&fetch(&location)?, location);
            };
            let bytes = match kind.ends_with(";base64") {
                true => data_encoding::BASE64.decode(data.as_bytes())?,
                false => percent_decode_str(data).collect(),
            };
            Self::parse(&bytes, script.to_owned())
        };
        let reason = |error| format!("{error}; its generated names and lines are shown");
        decode().map_err(|error| {
            Skipped::new(
                SkipCode::NoNames,
                format!("the source map of {}", path_of(script)),
                reason(error),
            )
        })
    }

    fn parse(bytes: &[u8], location: String) -> Result<Self> {
        ensure!(bytes.len() <= MAX_BYTES, "it is larger than 128 MB");
        let separators = bytes.iter().filter(|byte| b",;".contains(byte)).count();
        ensure!(separators <= MAX_MAPPINGS, "it has more than ten million mappings");
        let map = match sourcemap::decode_slice(bytes)? {
            DecodedMap::Regular(map) => map,
            DecodedMap::Index(index) => index.flatten()?,
            DecodedMap::Hermes(map) => (*map).clone(),
        };
        let older = serde_json::from_slice(bytes).map_or(Vec::new(), |it: OlderList| it.ignored);
        let source = |name| Source {
            file: Some(resolve(&location, name)).filter(|it| !it.starts_with("data:")),
            is_ignored: false,
        };
        let mut sources: Vec<Source> = map.sources().map(source).collect();
        for &ignored in map.ignore_list().chain(&older) {
            sources.get_mut(ignored as usize).into_iter().for_each(|it| it.is_ignored = true);
        }
        Ok(Self { map, sources })
    }

    /// The line and column at which each stretch of one source starts, with that source's index. What
    /// has no mapping goes with the source after it, as a head that a compiler wrote does.
    pub fn stretches(&self) -> Vec<((u32, u32), usize)> {
        let (mut stretches, mut last) = (Vec::new(), None::<Token>);
        for token in self.map.tokens().filter(|it| (it.get_src_id() as usize) < self.sources.len())
        {
            let (line, column) = match last.replace(token) {
                None => token.get_dst(),
                Some(last) if last.get_src_id() == token.get_src_id() => continue,
                Some(last) if last.get_dst_line() < token.get_dst_line() => {
                    (last.get_dst_line() + 1, 0)
                }
                Some(last) => (
                    last.get_dst_line(),
                    token.get_dst_col().min(last.get_dst_col().saturating_add(1)),
                ),
            };
            stretches.push((
                (line.saturating_add(1), column.saturating_add(1)),
                token.get_src_id() as usize,
            ));
        }
        stretches
    }

    /// From 1. What follows that line is a tool's own, such as the code for hot reloading.
    pub fn last_line(&self) -> u32 {
        let last = self.map.get_token((self.map.get_token_count() as usize).saturating_sub(1));
        last.map_or(0, |token| token.get_dst_line().saturating_add(1))
    }

    /// The first mapping at or after a place, which is from 0.
    fn token_from(&self, place: (u32, u32)) -> Option<Token<'_>> {
        let (mut low, mut high) = (0, self.map.get_token_count() as usize);
        while low < high {
            let middle = low.midpoint(high);
            match self.map.get_token(middle)?.get_dst() < place {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        (low..).map_while(|at| self.map.get_token(at)).take(4).find(Token::has_source)
    }

    fn original(&self, generated: Function, name_at: Option<(u32, u32)>) -> Option<Function> {
        let from_zero = |(line, column): (u32, u32)| line.checked_sub(1).zip(column.checked_sub(1));
        let head = from_zero(generated.line.zip(generated.column)?)?;
        let on_its_line = |it: &Token| it.get_dst_line() == head.0 && it.has_source();
        let next = self.token_from(head);
        // A map may have no more than one mapping for each line.
        let token = (next.filter(on_its_line))
            .or_else(|| self.map.lookup_token(head.0, head.1).filter(on_its_line))
            .or(next.filter(|it| it.get_dst_line() - head.0 <= LINES_TO_FIRST_MAPPING))?;
        let exactly = |at| self.token_from(at).filter(|it| it.get_dst() == at);
        let named = name_at.and_then(from_zero).and_then(exactly).and_then(|it| it.get_name());
        let prefix = generated.name.rfind(' ').map_or("", |space| &generated.name[..=space]);
        let file = self.sources.get(token.get_src_id() as usize)?.file.clone();
        let name = named.map(|name| format!("{prefix}{name}")).filter(|it| *it != generated.name);
        let name = name.or_else(|| {
            let (to_head, file) = (token.get_dst().cmp(&head), file.as_deref().unwrap_or_default());
            names::Original::at(&token)?.name(&generated.name, to_head, file)
        });
        Some(Function {
            name: name.unwrap_or(generated.name),
            file,
            line: Some(token.get_src_line().saturating_add(1)),
            column: Some(token.get_src_col().saturating_add(1)),
            ..generated
        })
    }
}

/// The function as the trace names it.
pub fn function(
    kind: Kind,
    definition: &Definition,
    file: &str,
    map: Option<&SourceMap>,
) -> Function {
    let generated = Function {
        file: Some(file.to_owned()),
        // A handler that was added as markup has no line.
        line: Some(definition.line).filter(|&line| line > 0),
        column: Some(definition.column),
        ..Function::named(kind, &definition.name)
    };
    original(generated, definition.name_at, map)
}

/// Top-level code is the generated file's own.
pub(crate) fn original(
    generated: Function,
    name_at: Option<(u32, u32)>,
    map: Option<&SourceMap>,
) -> Function {
    let map = map.filter(|_| generated.kind != Kind::Script);
    let function =
        map.and_then(|map| map.original(generated.clone(), name_at)).unwrap_or(generated);
    Function { file: function.file.map(masked), ..function }
}

pub(crate) fn masked(file: String) -> String {
    if file.contains("://") { for_storage(&file) } else { file }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_resolve_against_paths_and_urls() {
        for (base, reference, resolved) in [
            ("/a/b/c.js", "../d/./e.ts", "/a/d/e.ts"),
            ("/a/c.js", "../../../e.ts", "/e.ts"),
            ("file:///a/c.js", "file:///x.ts", "/x.ts"),
            ("http://h/a/c.js?v=1/2", "c.js.map", "http://h/a/c.js.map"),
            ("http://h/a/c.js", "/../m", "http://h/m"),
            ("http://h/a/c.js", "webpack://app/./x.ts", "webpack://app/./x.ts"),
            ("/a b/50%/c.js", "d%20e.ts", "/a b/50%/d e.ts"),
            ("https://h/c.js", "//cdn/c.map", "https://cdn/c.map"),
        ] {
            assert_eq!(resolve(base, reference), resolved);
        }
    }

    #[test]
    fn a_map_that_is_too_long_or_too_deep_is_refused() {
        let refusal = |map: String| SourceMap::parse(map.as_bytes(), String::new()).err().unwrap();
        let long = format!(r#"{{"version":3,"mappings":"{}"}}"#, "A,".repeat(MAX_MAPPINGS));
        assert!(refusal(long).to_string().contains("ten million"));
        let deep = r#"{"sections":[{"offset":{"line":0,"column":0},"map":"#.repeat(100_000);
        assert!(refusal(deep).to_string().contains("recursion limit"));
    }

    #[test]
    fn only_a_comment_after_all_code_names_the_map() {
        let comment = format!("//{COMMENT}a.map");
        assert_eq!(url_in(&format!("f();\n{comment}\n")), Some("a.map"));
        assert_eq!(url_in(&format!("f();\r\n{comment}\r\n//# debugId=7\r\n")), Some("a.map"));
        assert_eq!(url_in(&format!("f();\n{comment}\ng();")), None);
        assert_eq!(url_in(&format!("f('{comment}');")), None);
    }
}
