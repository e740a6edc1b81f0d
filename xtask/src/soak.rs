//! The long forms of the tests under load and faults.

use std::time::Instant;

use anyhow::Result;
use testbed::{fixtures, paths, soak};

use crate::shell::{self, cargo};

pub fn prepare(filter: Option<String>) -> Result<()> {
    fixtures::all();
    shell::run(cargo().args(["build", "--release"]))?;
    shell::run(shell::xtask_as_root()?.arg("run-soak").args(filter))
}

pub fn run(filter: &str) -> Result<()> {
    let ajaxtrace = paths::ajaxtrace("release");
    let parts: [(&str, &dyn Fn() -> Result<String>); 3] = [
        ("classes", &|| soak::every_class(&ajaxtrace)),
        ("requests", &|| soak::requests(&ajaxtrace, 1_000_000)),
        ("kills", &|| soak::kills(&ajaxtrace, 200)),
    ];
    for (name, part) in parts.into_iter().filter(|(name, _)| name.contains(filter)) {
        let start = Instant::now();
        println!("{name}: {} ({} s)", part()?, start.elapsed().as_secs());
    }
    Ok(())
}
