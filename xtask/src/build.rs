//! Builds the eBPF object and the JVM agent's classes, which are checked in.

use std::{collections::BTreeMap, env, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use testbed::{fixtures, paths};

use crate::{
    prebuilt,
    shell::{cargo, run},
    tools,
};

const BPF_TARGET: &str = "bpfel-unknown-none";

fn bpf_folder() -> PathBuf {
    paths::target().join("ebpf-build")
}

/// `cargo build` or `cargo clippy`, for the kernel programs.
pub fn cargo_for_ebpf(verb: &str) -> Result<Command> {
    let toolchain = tools::bpf_toolchain()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut command = cargo();
    command
        .env(
            "PATH",
            env::join_paths([toolchain.linker_folder].into_iter().chain(env::split_paths(&path)))?,
        )
        // These two let the stable compiler build `core` for the target.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", toolchain.library_source)
        .args([
            verb,
            "--quiet",
            "--package",
            "tracer-ebpf",
            "--examples",
            "--features",
            "bpf",
            "--profile",
            "ebpf",
        ])
        .args(["-Zbuild-std=core", "--target", BPF_TARGET, "--target-dir"])
        .arg(bpf_folder());
    Ok(command)
}

pub fn ebpf() -> Result<Vec<u8>> {
    run(&mut cargo_for_ebpf("build")?)?;
    Ok(fs::read(bpf_folder().join(BPF_TARGET).join("ebpf/examples/tracer-ebpf"))?)
}

pub fn publish_ebpf() -> Result<()> {
    let root = paths::root();
    fs::write(root.join(prebuilt::EBPF), ebpf()?)?;
    Ok(fs::write(root.join(prebuilt::EBPF_STAMP), prebuilt::ebpf_fingerprint(&root)? + "\n")?)
}

/// The files of [`prebuilt::JAVA`]. The compiler's version is fixed, so the bytes repeat.
fn java() -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let (root, classes) = (paths::root(), tempfile::tempdir()?);
    run(Command::new(fixtures::jdk_tool(17, "javac"))
        .args(["--release", "8", "-encoding", "UTF-8", "-Xlint:all", "-Werror", "-d"])
        .arg(classes.path())
        .args(prebuilt::all_files(&root, prebuilt::JAVA_SOURCES)?))?;
    let mut files = prebuilt::java_heads(&root)?;
    for path in prebuilt::files_in(classes.path())? {
        let (name, class) =
            (path.file_stem().unwrap_or_default().to_string_lossy(), fs::read(&path)?);
        let outermost = name.split('$').next().unwrap_or_default();
        let file = files.get_mut(&root.join(prebuilt::JAVA).join(format!("{outermost}.classes")));
        let file = file.with_context(|| format!("put {outermost} in a file of that name"))?;
        file.extend((class.len() as u32).to_be_bytes().into_iter().chain(class));
    }
    Ok(files)
}

pub fn publish_java() -> Result<()> {
    let files = java()?;
    prebuilt::files_in(&paths::root().join(prebuilt::JAVA))?
        .iter()
        .try_for_each(fs::remove_file)?;
    Ok(files.iter().try_for_each(|(file, bytes)| fs::write(file, bytes))?)
}

/// This also finds a class that is stale by a constant of another source, which no hash shows.
pub fn ensure_java_reproduces() -> Result<()> {
    for (file, bytes) in java()? {
        let name = file.display();
        ensure!(
            fs::read(&file)? == bytes,
            "{name} differs from its source: run `cargo xtask build-java`"
        );
    }
    Ok(())
}
