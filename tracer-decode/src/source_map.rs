//! Gives a generated function its original name, file and line.

use anyhow::{Result, ensure};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use sourcemap::DecodedMap;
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub line: u32,
    pub column: u32,
    /// The line and column of its name, which a source map may know another for.
    pub name_at: Option<(u32, u32)>,
}

pub struct SourceMap {
    map: sourcemap::SourceMap,
    /// What its sources are relative to.
    location: String,
}

/// Only from the last line. One further up belongs to a part of a bundle.
pub fn url_in(source: &str) -> Option<&str> {
    let (before, url) = source.trim_end().rsplit('\n').next()?.rsplit_once(COMMENT)?;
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
        Ok(Self { map, location })
    }

    fn token(&self, (line, column): (u32, u32)) -> Option<sourcemap::Token<'_>> {
        let (line, column) = (line.checked_sub(1)?, column.checked_sub(1)?);
        self.map.lookup_token(line, column).filter(|token| token.get_dst_line() == line)
    }

    /// Whether its `ignoreList` marks the place as a library's.
    pub fn ignores(&self, definition: &Definition) -> bool {
        let token = self.token((definition.line, definition.column));
        token.is_some_and(|token| self.map.ignore_list().any(|&id| id == token.get_src_id()))
    }

    fn original(&self, generated: Function, name_at: Option<(u32, u32)>) -> Option<Function> {
        let token = self.token(generated.line.zip(generated.column)?)?;
        let named = name_at.and_then(|at| self.token(at).filter(|it| it.get_dst_col() + 1 == at.1));
        let prefix = generated.name.rfind(' ').map_or("", |space| &generated.name[..=space]);
        let name = named.and_then(|token| token.get_name()).map(|name| format!("{prefix}{name}"));
        Some(Function {
            name: name.unwrap_or(generated.name),
            // A `data:` URL is a whole source, and no name.
            file: Some(resolve(&self.location, token.get_source()?))
                .filter(|it| !it.starts_with("data:")),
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
    fn only_the_last_line_names_the_map() {
        let comment = format!("//{COMMENT}a.map");
        assert_eq!(url_in(&format!("f();\n{comment}\n")), Some("a.map"));
        assert_eq!(url_in(&format!("f();\n{comment}\ng();")), None);
        assert_eq!(url_in(&format!("f('{comment}');")), None);
    }
}
