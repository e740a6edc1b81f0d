//! The licences of the crates in the binary, most of which ask that their text go with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    fs,
    path::Path,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{self, cargo};

const TARGET: &str = "x86_64-unknown-linux-gnu";
const LINKED: [&str; 4] =
    ["-pajaxtrace", "-ptracer-jvm-agent", "-ptracer-js-addon", "-ptracer-node-stubs"];
const HEAD: &str = "ajaxtrace is licensed under LICENSE-MIT or LICENSE-APACHE, at your choice.\n\
    Its eBPF programs are Dual MIT/GPL. It contains the following crates.\n";

/// Each as its name and version.
fn linked_crates() -> Result<BTreeSet<String>> {
    let flags = ["--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--target", TARGET];
    let tree = shell::output(cargo().arg("tree").args(LINKED).args(flags))?;
    Ok(tree.lines().map(|line| line.trim_end_matches(" (*)").to_owned()).collect())
}

fn licence_texts(folder: &Path) -> Result<BTreeSet<String>> {
    let mut texts = BTreeSet::new();
    for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_file()) {
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start)) {
            texts.insert(String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned());
        }
    }
    Ok(texts)
}

/// A list of the crates, and then each distinct text under the names of those that have it.
pub fn all() -> Result<String> {
    let flags = ["--locked", "--format-version=1", "--filter-platform", TARGET];
    let metadata: Value =
        serde_json::from_str(&shell::output(cargo().arg("metadata").args(flags))?)?;
    let (linked, mut notices) = (linked_crates()?, format!("{HEAD}\n"));
    let mut holders: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for package in metadata["packages"].as_array().context("cargo metadata has changed")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if linked.contains(&name) {
            writeln!(notices, "{name}: {} {}", field("license"), field("repository"))?;
            for text in licence_texts(&Path::new(field("manifest_path")).with_file_name(""))? {
                holders.entry(text).or_default().push(field("name"));
            }
        }
    }
    for (text, names) in holders {
        writeln!(notices, "\n==== {}\n\n{text}", names.join(", "))?;
    }
    Ok(notices)
}
