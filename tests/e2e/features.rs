//! Holds the table in `docs/runtimes.md` true, and applies source maps in every runtime.

use std::{fs, process::Command};

use anyhow::Result;
use testbed::{
    fixtures, paths,
    program::Program,
    server::{Container, Server},
    tab::{BROWSERS, Tab},
    tracer::{Tracer, js, jvm},
};

use crate::{chromium::opened, launch::*, *};

const COLUMNS: [&str; 6] =
    ["Firefox", "Chromium", "Node, attached", "Node, launched", "Bun", "Deno"];

/// Runs a script in the runtime of a column: as a page of that name, or by its path.
fn run(
    column: &str,
    server: &Server,
    page: &str,
    script: &str,
    flags: &[&str],
    last: &str,
) -> Result<Trace> {
    let name = column.split(',').next().unwrap().to_lowercase();
    let done = match column {
        "Firefox" | "Chromium" => opened(&name, &server.page(page), flags, last)?,
        "Node, attached" => {
            let mut node = Program::node(24, &[], "calls.js")?;
            let tracer = Tracer::start(&[&[&*js(&node)], flags].concat())?;
            node.ask(&format!("load {script} 2000"))?;
            tracer.stop()?
        }
        _ => launched(flags, &name, &[script])?,
    };
    Ok(done.trace)
}

fn has(feature: &str, trace: &Trace) -> bool {
    let has_kind = |kind| trace.calls.iter().any(|call| call.kind == kind);
    match feature {
        "Built-in calls" => trace.count("hypot") == 1,
        "Layout" => has_kind("layout"),
        "Collections" => has_kind("gc"),
        "Measures" => trace.count("measured") == 1,
        "`--syscalls`" => has_kind("syscall"),
        "`--objects`" => {
            trace.objects.iter().any(|row| row["class"] == "Thing" && row["alive"] == 1)
        }
        "Muting" => trace.count("tiny") == 5000 && trace.named("tiny").len() < 5000,
        "Workers" => trace.count("inWorker") == 1,
        "`eval`" => trace.count("evaluated") == 1,
        _ => panic!("nothing tests {feature}"),
    }
}

#[test]
fn the_table_of_features_is_true() -> Result<()> {
    let manual = fs::read_to_string(paths::root().join("docs/runtimes.md"))?;
    let rows = manual
        .lines()
        .skip_while(|line| !line.starts_with("| Feature"))
        .take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<&str>> =
        rows.map(|row| row.trim_matches('|').split('|').map(str::trim).collect()).collect();
    assert_eq!((&rows[0][1..], rows.len()), (&COLUMNS[..], 11));

    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let folder = paths::scratch()?;
    let script = folder.path().join("features.cjs");
    fs::copy(app("pages/features.js"), &script)?;
    for (index, column) in COLUMNS.into_iter().enumerate() {
        let trace = run(
            column,
            &server,
            "features.html",
            &script.to_string_lossy(),
            &["--syscalls", "--objects"],
            "lastOfAll",
        )?;
        let stated: Vec<_> =
            rows[2..].iter().map(|row| (row[0], row[index + 1] == "yes")).collect();
        let found: Vec<_> =
            stated.iter().map(|&(feature, _)| (feature, has(feature, &trace))).collect();
        assert_eq!((column, found, trace.count("tiny")), (column, stated, 5000));
    }
    Ok(())
}

#[test]
fn a_click_keeps_its_timer_frame_message_and_microtask_and_nothing_typed_is_recorded() -> Result<()>
{
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    for browser in BROWSERS {
        let mut tab = Tab::open(browser)?;
        let tracer = Tracer::start(&[&js(tab.browser()), &jvm(&server.program)])?;
        tab.navigate(&server.page("later.html"))?;
        tab.wait_for("document.readyState === 'complete' && window.afterTimer")?;
        tab.run("((field) => { field.value = 'hunter2'; field.dispatchEvent(new Event('input')); })(document.getElementById('name'))")?;
        tab.click("go")?;
        tab.wait_for("document.title === 'replied'")?;
        let done = tracer.stop()?;
        let steps = done.trace.lineage(done.trace.only("replied"));
        let expected =
            "replied,GET /jitter?later,afterMicrotask,afterMessage,afterFrame,afterTimer,go";
        assert_eq!(names(steps).join(","), expected, "{browser}");
        let elements = ["go", "typed"].map(|name| done.trace.only(name).element.as_deref());
        assert_eq!(elements, [Some("button#go"), Some("input#name")]);
        assert!(!done.read(&["flow", "t.ajt", "--trigger=click"])?.contains("(part)"));
        assert!(!fs::read_to_string(done.folder().join("t.json"))?.contains("hunter2"));
    }
    Ok(())
}

#[test]
fn a_minified_script_has_its_original_names_and_lines_unless_its_map_is_broken() -> Result<()> {
    let folder = paths::scratch()?;
    let at = |name: &str| folder.path().join(name);
    let server =
        Server::truth(Container::Tomcat10, 21, &[&format!("-Dpages={}", folder.path().display())])?;
    fs::write(
        at("source.js"),
        "(() => {\n  function outerName() {\n    const innerName = () => 1;\n    return innerName();\n  }\n  outerName();\n})();",
    )?;
    for (name, map) in
        [("outer", "url=outer.cjs.map"), ("inline", "url=inline"), ("broken", "url=broken.cjs.map")]
    {
        let mut terser = Command::new(fixtures::node(24));
        terser.arg(fixtures::packages().join("terser/bin/terser")).current_dir(&folder);
        assert!(
            terser
                .args(["source.js", "--mangle", "--source-map", map, "-o", &format!("{name}.cjs")])
                .status()?
                .success()
        );
    }
    fs::write(at("broken.cjs.map"), "{ nonsense")?;
    let tags = ["outer", "inline", "broken"]
        .map(|name| format!("<script src={name}.cjs></script>"))
        .concat();
    fs::write(at("all.html"), tags + "<script src=last.js></script>")?;
    fs::write(at("last.js"), "setTimeout(function lastOfAll() {}, 500)")?;
    fs::write(
        at("all.cjs"),
        "require('./outer.cjs'); require('./inline.cjs'); require('./broken.cjs');",
    )?;

    for column in COLUMNS {
        let trace =
            run(column, &server, "all.html", &at("all.cjs").to_string_lossy(), &[], "lastOfAll")?;
        assert_counts(&trace, &[("outerName", 2), ("innerName", 2)], column);
        for call in trace.named("innerName") {
            assert_eq!(
                (call.file.as_deref().unwrap().rsplit('/').next(), call.line),
                (Some("source.js"), Some(3)),
                "{column}"
            );
        }
        let generated = trace.calls.iter().filter(|call| {
            call.kind == "js" && call.file.as_ref().unwrap().ends_with("broken.cjs")
        });
        assert_eq!(generated.count(), 3, "{column}");
        assert!(
            trace.skipped.iter().any(|it| it["name"].as_str().unwrap().ends_with("broken.cjs")),
            "{column}"
        );
    }
    Ok(())
}

#[test]
fn a_banner_hides_its_library_where_the_map_names_none() -> Result<()> {
    let folder = paths::scratch()?;
    let server =
        Server::truth(Container::Tomcat10, 21, &[&format!("-Dpages={}", folder.path().display())])?;
    let map = r#"{"version":3,"names":[],"sources":["all.js"],"mappings":"AAAA;AACA;AACA;AACA"}"#;
    // Firefox counts a module in bytes, which takes `own` and `show` past their places.
    let wide = format!("/* {} */ ", "é€😀".repeat(100));
    let script = wide
        + "/*! Bootstrap v5.3.9 */\n!(function () { window.show = function show() {}; })();\n\
                  function own() { show(); }\nown(); document.title = 'ran';\n\
                  //# sourceMappingURL=joined.js.map";
    for (name, text) in [
        ("joined.js.map", map),
        ("joined.js", &script),
        ("a.html", "<meta charset=utf-8><script type=module src=joined.js></script>"),
    ] {
        fs::write(folder.path().join(name), text)?;
    }
    for browser in BROWSERS {
        let mut tab = Tab::open(browser)?;
        let tracer = Tracer::start(&[&js(tab.browser())])?;
        tab.navigate(&server.page("a.html"))?;
        tab.wait_for("document.title === 'ran'")?;
        assert_counts(&tracer.stop()?.trace, &[("own", 1), ("show", 0)], browser);
    }
    Ok(())
}
