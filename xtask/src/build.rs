//! Builds the eBPF object and the JVM agent's classes, which are checked in.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use testbed::{fixtures, paths};

use crate::{
    prebuilt::{self, Prebuilt},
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

/// Each class file after its length. The compiler's version is fixed, so the bytes repeat.
pub fn java() -> Result<Vec<u8>> {
    let classes = tempfile::tempdir()?;
    run(Command::new(fixtures::jdk_tool(17, "javac"))
        .args(["--release", "8", "-encoding", "UTF-8", "-Xlint:all", "-Werror", "-d"])
        .arg(classes.path())
        .args(prebuilt::files_in(Path::new(prebuilt::JAVA.sources[0]))?))?;
    let mut bundle = Vec::new();
    for file in prebuilt::files_in(classes.path())? {
        let class = fs::read(file)?;
        bundle.extend((class.len() as u32).to_be_bytes());
        bundle.extend(class);
    }
    Ok(bundle)
}

pub fn publish(product: &Prebuilt, bytes: &[u8]) -> Result<()> {
    let root = paths::root();
    fs::write(root.join(product.file), bytes)?;
    Ok(fs::write(product.stamp(&root), product.fingerprint(&root)? + "\n")?)
}
