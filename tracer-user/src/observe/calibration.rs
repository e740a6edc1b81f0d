//! Measures what a uprobe costs on this machine, by probing ajaxtrace itself.

use std::{sync::OnceLock, time::Instant};

use anyhow::{Context, Result};
use tracer_core::model::{event::Pid, time::Nanos};

use crate::{
    arch::{emulated, stepped},
    kernel::{Kernel, Site, Slot},
};

const CALLS: u64 = 50;
const ROUNDS: usize = 9;

/// Of one hit.
#[derive(Clone, Copy)]
pub struct Costs {
    pub emulated: Nanos,
    pub stepped: Nanos,
}

fn site(function: extern "C" fn()) -> Result<Site> {
    let address = function as usize as u64;
    let mut maps = procfs::process::Process::myself()?.maps()?.into_iter();
    let map = maps
        .find(|map| (map.address.0..map.address.1).contains(&address))
        .context("no own code")?;
    Ok(Site { program: "native_site", offset: address - map.address.0 + map.offset })
}

fn median(function: extern "C" fn()) -> Nanos {
    let mut rounds = [(); ROUNDS].map(|()| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| std::hint::black_box(function)());
        Nanos::from(start.elapsed()).share(1, CALLS)
    });
    rounds.sort_unstable();
    rounds[ROUNDS / 2]
}

/// Our own thread is in no flow, so its hits send nothing.
pub fn measure(kernel: &mut Kernel, slot: Slot) -> Result<Costs> {
    static KNOWN: OnceLock<Costs> = OnceLock::new();
    if let Some(costs) = KNOWN.get() {
        return Ok(*costs);
    }
    let sites = [site(emulated)?, site(stepped)?];
    let _probes =
        kernel.attach("/proc/self/exe".as_ref(), &sites, Pid(std::process::id()), slot)?;
    Ok(*KNOWN.get_or_init(|| Costs { emulated: median(emulated), stepped: median(stepped) }))
}
