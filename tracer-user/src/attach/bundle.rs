//! The files of `tracer-agents/js`, which the build script lists.

/// By their paths within that folder.
pub static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/js_agents.rs"));

/// What any agent may require.
const SHARED: [&str; 1] = ["shared/"];

pub fn source(path: &str) -> &'static str {
    FILES.iter().find(|file| file.0 == path).expect("the path is a constant").1
}

/// From a file whose one statement is a function.
pub fn expression(path: &str) -> &'static str {
    source(path).trim_end().trim_end_matches(';')
}

/// An expression for a `require` of the modules in these folders. In Node, `builtin` must be in scope.
pub fn bundle(folders: &[&str]) -> String {
    let is_wanted = |path: &str| {
        !path.ends_with(".mjs")
            && folders.iter().chain(&SHARED).any(|start| path.starts_with(start))
    };
    let module = |(path, code): &(&str, &str)| {
        let export = if path.ends_with(".json") { "module.exports =" } else { "" };
        format!("{path:?}(module, require) {{{export}{code}}},")
    };
    let modules: String = FILES.iter().filter(|file| is_wanted(file.0)).map(module).collect();
    format!("{}({{{modules}}}, (name) => builtin(name))", expression("shared/loader.js"))
}
