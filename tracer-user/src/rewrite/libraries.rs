//! Recognises well-known libraries in a page, as the Firefox agent's `libraries.js` does.

use std::{ops::Range, sync::LazyLock};

use oxc_ast::ast::Program;
use oxc_span::GetSpan;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::modules::package_of;

#[derive(Deserialize)]
struct Patterns {
    names: String,
    file: String,
    banner: String,
    tools: String,
    chunk: String,
    unmapped: String,
}

fn patterns() -> Patterns {
    serde_json::from_str(include_str!("../../../tracer-agents/js/shared/libraries.json"))
        .expect("it is tested")
}

/// What a bundle loses without a source map.
pub fn unmapped() -> String {
    patterns().unmapped
}

/// For a file's path, a licence banner, a build tool's own file, and a shared chunk.
static REGEXES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let Patterns { names, file, banner, tools, chunk, .. } = patterns();
    [file, banner, tools, chunk].map(|it| {
        Regex::new(&format!("(?i){}", it.replace("NAMES", &names))).expect("it is tested")
    })
});

#[derive(Serialize, Deserialize)]
pub struct Library {
    pub name: String,
    /// In bytes of the source.
    pub range: Range<u32>,
}

/// Builds the patterns, so that a forked child need not.
pub fn prepare() {
    LazyLock::force(&REGEXES);
}

pub fn is_library_file(path: &str) -> bool {
    REGEXES[0].is_match(path) || REGEXES[2].is_match(path)
}

/// Whether it is a development server's file of several packages, which only its comments name.
pub fn is_shared_chunk(path: &str) -> bool {
    REGEXES[3].is_match(path)
}

/// The library that one of a bundle's sources belongs to. Its name alone says nothing: an
/// application may well have an `axios.js`.
pub fn package_of_source(file: &str) -> Option<String> {
    // Angular's own maps name the folder that it was built in, which leads out of `node_modules`.
    let of_angular = || {
        let (folder, rest) = file.split_once("/bin/packages/").or(file.split_once("/bin/src/"))?;
        let is_bazels = folder.rsplit('/').next()?.contains("-fastbuild");
        is_bazels.then(|| format!("@angular/{}", rest.split('/').next().unwrap_or(rest)))
    };
    let of_tool = || Some(REGEXES[2].captures(file)?.iter().skip(1).flatten().next()?.as_str());
    let file = &file.replace("next/dist/compiled/", "");
    of_angular().or_else(|| Some(package_of(file).or_else(of_tool)?.to_owned()))
}

/// A library is the top-level statement after its banner.
pub fn libraries_in(program: &Program) -> Vec<Library> {
    let library = |comment: &oxc_ast::Comment| {
        let text = comment.span.source_text(program.source_text);
        let name = text.starts_with("/*").then(|| REGEXES[1].captures(text))??[1].to_owned();
        let next =
            program.body.iter().map(GetSpan::span).find(|span| span.end > comment.span.end)?;
        (next.start >= comment.span.end).then_some(Library { name, range: next.start..next.end })
    };
    let is_top_level = |comment: &&oxc_ast::Comment| {
        let after = program.body.partition_point(|it| it.span().end <= comment.span.start);
        program.body.get(after).is_some_and(|next| next.span().start >= comment.span.end)
    };
    program.comments.iter().filter(is_top_level).filter_map(library).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_library_is_known_by_its_files_name() {
        let paths = ["/js/jquery-3.6.0.min.js", "/webjars/x/y.js", "/js/jquery.mine.js", "/app.js"];
        assert_eq!(paths.map(super::is_library_file), [true, true, false, false]);
    }
}
