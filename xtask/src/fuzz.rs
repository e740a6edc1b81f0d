//! Runs the targets in `fuzz/` under libFuzzer. What they learn stays in `target/fuzz`.

use std::{fs, path::Path};

use anyhow::Result;
use testbed::{fixtures, paths};

use crate::{
    prebuilt,
    shell::{self, cargo},
    tools,
};

pub const PACKAGE: &str = "fuzz/.package";
const TARGETS: [&str; 8] = [
    "class_file",
    "batch",
    "notes",
    "recording",
    "records",
    "usdt_notes",
    "v8_heap",
    "hotspot_heap",
];

fn seed(target: &str, corpus: &Path) -> Result<()> {
    let mut files = match target {
        "class_file" => prebuilt::files_in(&fixtures::workloads())?,
        "recording" => prebuilt::files_in("tracer-core/tests/formats".as_ref())?,
        _ => Vec::new(),
    };
    files.retain(|file| fs::metadata(file).is_ok_and(|it| it.len() < 20_000));
    fs::create_dir_all(corpus)?;
    for file in files {
        fs::copy(&file, corpus.join(file.file_name().unwrap_or_default()))?;
    }
    Ok(())
}

pub fn run(filter: &str, seconds: u32) -> Result<()> {
    let (tool, output) = (paths::tools().join("cargo-fuzz"), paths::target().join("fuzz"));
    tools::once(&tool, || {
        shell::run(
            cargo().args(["install", "--locked", "--debug", "cargo-fuzz", "--root"]).arg(&tool),
        )
    })?;
    for target in TARGETS.into_iter().filter(|target| target.contains(filter)) {
        let corpus = output.join("corpus").join(target);
        seed(target, &corpus)?;
        // The parsers have no unsafe code, so stable Rust will do, without a sanitiser.
        shell::run(
            std::process::Command::new(tool.join("bin/cargo-fuzz"))
                .args(["fuzz", "run", "--sanitizer=none", "--fuzz-dir", PACKAGE, "--target-dir"])
                .args([output.as_path(), target.as_ref(), &corpus, "--".as_ref()])
                .args([&format!("-max_total_time={seconds}"), "-timeout=10", "-verbosity=0"])
                // Some targets need tens of bytes to say anything.
                .arg("-len_control=0")
                .args(["-print_final_stats=1", &format!("-artifact_prefix={}/", output.display())]),
        )?;
    }
    Ok(())
}
