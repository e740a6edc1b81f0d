//! Tells which file each part of a bundle came from, by the comments that bundlers leave.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A line of esbuild's or Bun's, of Rolldown's, or of webpack's.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let start = r#"(?:;?// (?:CONCATENATED MODULE: )?|//#region |/\*\*\*/ ")"#;
    Regex::new(&format!(r#"^{start}([^\s"]+\.(?:[cm]?[jt]sx?|json|vue|svelte))(?:":?)?$"#))
        .expect("it is tested")
});

/// Each with the line of its comment, from 1.
#[derive(Default)]
pub struct Modules<'a>(Vec<(u32, &'a str)>);

impl<'a> Modules<'a> {
    pub fn in_bundle(source: &'a str) -> Self {
        let comment = |(line, text): (u32, &'a str)| {
            let text = Some(text.trim()).filter(|it| it.starts_with(['/', ';']))?;
            Some((line, COMMENT.captures(text)?.get(1)?.as_str()))
        };
        let modules: Vec<_> = (1..).zip(source.lines()).filter_map(comment).collect();
        // One alone is somebody's remark.
        Self(if modules.len() > 1 { modules } else { Vec::new() })
    }

    pub fn at(&self, line: u32) -> Option<&'a str> {
        self.0[..self.0.partition_point(|it| it.0 < line)].last().map(|it| it.1)
    }
}

/// The name of the package that a file in `node_modules` belongs to.
pub fn package_of(path: &str) -> Option<&str> {
    let (before, within) = path.rsplit_once("node_modules/")?;
    let parts = if within.starts_with('@') { 2 } else { 1 };
    let end = within.match_indices('/').nth(parts - 1).map_or(within.len(), |it| it.0);
    (before.is_empty() || before.ends_with('/')).then(|| &within[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bundlers_comments_name_their_modules() {
        let source = "top();\n  // node_modules/a/index.js\na();\n//#region src/b.ts\nb();\n\
            /***/ \"./node_modules/@c/d/e.cjs\":\nc();\n;// CONCATENATED MODULE: ./src/f.js\nf();\n\
            // see node_modules/g.js\ng();";
        let modules = Modules::in_bundle(source);
        let packages = [1, 3, 5, 7, 9, 11].map(|line| modules.at(line).map(package_of));
        let (own, library) = (Some(None), |name| Some(Some(name)));
        assert_eq!(packages, [None, library("a"), own, library("@c/d"), own, own]);
        assert_eq!(Modules::in_bundle("// node_modules/a/index.js\na();").at(2), None);
        assert_eq!(package_of("/my_node_modules/a/b.js"), None);
    }
}
