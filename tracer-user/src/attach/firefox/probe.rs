//! The agent's code as Firefox gets it, and the probe that each of its processes makes.

use std::{
    fs::{self, File},
    io::Write,
};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use serde_json::{Value, json};

use crate::{
    attach::{
        bundle::{bundle, expression, source},
        copy::{self, own_path},
    },
    binary::elf::Elf,
    kernel::{Kernel, Probes, Site, Slot, usdt},
    process::Process,
};

static PROBE: &[u8] = include_bytes!(env!("AJAXTRACE_FIREFOX_PROBE"));

/// The body of a function that takes the name of a module, and the agent's settings.
pub fn bootstrap() -> String {
    format!("{}(...arguments)", expression("firefox/bootstrap.js"))
}

pub struct Library {
    sites: Vec<Site>,
}

impl Library {
    pub fn new() -> Result<Self> {
        let mut file = File::from(memfd_create("probe", MemfdFlags::CLOEXEC)?);
        file.write_all(PROBE)?;
        Ok(Self { sites: usdt::batch_sites(&Elf::open(&own_path(&file))?)? })
    }

    /// The `code` of the agent's settings.
    pub fn code(&self) -> Value {
        json!({
            "bundle": bundle(&["firefox/", "page/"]),
            "bootstrap": expression("firefox/bootstrap.js"),
            "workerDebugger": source("firefox/worker-debugger.js"),
            "probe": { "bytes": PROBE, "entry": self.sites[0].offset },
        })
    }

    /// The process chose the descriptor, so the probe goes only on a true copy of the library.
    pub fn attach(
        &self,
        process: &Process,
        descriptor: u32,
        kernel: &mut Kernel,
        slot: Slot,
    ) -> Result<Probes> {
        let path = process.path(&format!("fd/{descriptor}"));
        let name = fs::read_link(&path).context("its probe is gone")?;
        ensure!(name.to_string_lossy().starts_with("/memfd:ajaxtrace"), "it has no probe");
        let file = copy::open(&path, PROBE)?.context("its probe is not ours")?;
        kernel.attach(&own_path(&file), &self.sites, process.pid, slot)
    }
}
