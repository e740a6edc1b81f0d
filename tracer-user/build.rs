//! Checks the prebuilt eBPF object and Java classes, and builds the agents' libraries.

#[path = "../xtask/src/prebuilt.rs"]
mod prebuilt;

use std::{
    env,
    error::Error,
    path::{Path, PathBuf},
    process::Command,
};

const AGENT_SOURCES: &[&str] = &[
    "tracer-agents/jvm/classfile",
    "tracer-agents/jvm/src",
    prebuilt::JAVA,
    "tracer-agents/usdt.rs",
    "tracer-common/src",
];
const JS_AGENTS: &str = "tracer-agents/js";
const REWRITER: &str = "tracer-user/src/rewrite";

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    let watch = |path: &Path| println!("cargo::rerun-if-changed={}", path.display());
    let checked =
        [prebuilt::EBPF_SOURCES, prebuilt::JAVA_SOURCES, &[prebuilt::EBPF_STAMP, prebuilt::JAVA]];
    checked.concat().iter().for_each(|path| watch(&root.join(path)));
    if let Err(stale) = prebuilt::ensure_current(&root) {
        println!("cargo::error={stale}");
        return Ok(());
    }

    let version = &prebuilt::fingerprint(&root, AGENT_SOURCES)?[..12];
    let agents = build(&root, &["tracer-jvm-agent", "tracer-js-addon"], "agent", version)?;
    // On its own, or it would share the others' features, and with them the standard library.
    let stubs = build(&root, &["tracer-node-stubs"], "stubs", version)?;
    let (library, stubs) =
        (agents.join("libajaxtrace_jvm.so"), stubs.join("libajaxtrace_stubs.so"));
    println!("cargo::rustc-env=AJAXTRACE_NODE_STUBS={}", stubs.display());
    println!("cargo::rustc-env=AJAXTRACE_JVM_AGENT={}", library.display());
    println!("cargo::rustc-env=AJAXTRACE_AGENT_VERSION={version}");
    println!(
        "cargo::rustc-env=AJAXTRACE_JS_ADDON={}",
        library.with_file_name("libajaxtrace_js.so").display()
    );

    // It names the folder of a launched program's agents, and is in the key of each cached plan.
    let sources = [AGENT_SOURCES, &[JS_AGENTS, REWRITER]].concat();
    sources.iter().for_each(|source| watch(&root.join(source)));
    println!(
        "cargo::rustc-env=AJAXTRACE_JS_VERSION={}",
        &prebuilt::fingerprint(&root, &sources)?[..12]
    );
    list_js_agents(&root.join(JS_AGENTS))?;
    build_firefox_probe(&root)
}

/// Stable Cargo cannot depend on another package's cdylib, so this runs Cargo again. Returns the
/// folder of the libraries.
fn build(
    root: &Path,
    packages: &[&str],
    profile: &str,
    version: &str,
) -> Result<PathBuf, Box<dyn Error>> {
    let (target, folder) = (env::var("TARGET")?, Path::new(&env::var("OUT_DIR")?).join("agent"));
    let status = Command::new(env::var("CARGO")?)
        .current_dir(root)
        .args(["build", "--locked", "--profile", profile, "--target", &target])
        .args(packages.iter().map(|package| format!("--package={package}")))
        .arg("--target-dir")
        .arg(&folder)
        .env("AJAXTRACE_AGENT_VERSION", version)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .status()?;
    if !status.success() {
        return Err("the agents' libraries did not build".into());
    }
    Ok(folder.join(target).join(profile))
}

fn list_js_agents(folder: &Path) -> Result<(), Box<dyn Error>> {
    let (mut list, tests) = (String::new(), folder.join("test"));
    for file in prebuilt::files_in(folder)?.into_iter().filter(|it| !it.starts_with(&tests)) {
        if file
            .extension()
            .is_some_and(|extension| ["js", "mjs", "json"].iter().any(|it| extension == *it))
        {
            list += &format!("({:?}, include_str!({file:?})),", file.strip_prefix(folder)?);
        }
    }
    Ok(std::fs::write(Path::new(&env::var("OUT_DIR")?).join("js_agents.rs"), format!("&[{list}]"))?)
}

fn build_firefox_probe(root: &Path) -> Result<(), Box<dyn Error>> {
    let source = root.join("tracer-agents/js/firefox/probe.s");
    let library = Path::new(&env::var("OUT_DIR")?).join("probe.so");
    let status = Command::new(env::var("RUSTC_LINKER").unwrap_or("cc".into()))
        .args(["-shared", "-nostdlib", "-s", "-Wl,--build-id=none,-z,noseparate-code,-z,norelro"])
        .arg(&source)
        .arg("-o")
        .arg(&library)
        .status()?;
    if !status.success() {
        return Err("Firefox's probe did not build".into());
    }
    println!("cargo::rustc-env=AJAXTRACE_FIREFOX_PROBE={}", library.display());
    Ok(())
}
