//! Tells which file each part of a bundle came from, by the comments that bundlers leave.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A line of esbuild's or Bun's, of Rolldown's, or of webpack's.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let start = r#"(?:;?// (?:CONCATENATED MODULE: )?|//#region |/\*\*\*/ ")"#;
    Regex::new(&format!(r#"^{start}([^\s"]+\.(?:[cm]?[jt]sx?|json|vue|svelte))(?:":?)?$"#))
        .expect("it is tested")
});

/// Each file with the line of its comment, from 1.
pub fn in_bundle(source: &str) -> Vec<(u32, &str)> {
    fn file_of(line: &str) -> Option<&str> {
        let text = Some(line.trim()).filter(|it| it.starts_with(['/', ';']))?;
        Some(COMMENT.captures(text)?.get(1)?.as_str())
    }
    let lines = (1..).zip(source.lines());
    let modules: Vec<_> = lines.filter_map(|(line, text)| Some((line, file_of(text)?))).collect();
    // One alone is somebody's remark.
    if modules.len() > 1 { modules } else { Vec::new() }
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
        let packages = in_bundle(source).into_iter().map(|(line, file)| (line, package_of(file)));
        assert!(packages.eq([(2, Some("a")), (4, None), (6, Some("@c/d")), (8, None)]));
        assert_eq!(in_bundle("// node_modules/a/index.js\na();"), []);
        assert_eq!(package_of("/my_node_modules/a/b.js"), None);
    }
}
