//! Gets the stubs' library into a Node, and the probe onto that copy.
//!
//! Node cannot unload it, so it keeps a descriptor of it, by which workers and later attaches load
//! the same copy.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::Serialize;

use super::entry::AnonymousFile;
use crate::{
    attach::{copy, lease::Folder},
    binary::elf::Elf,
    kernel::{Kernel, Probes, Slot, usdt},
    process::Process,
};

static STUBS: &[u8] = include_bytes!(env!("AJAXTRACE_NODE_STUBS"));
const NAME: &str = concat!("ajaxtrace-", env!("AJAXTRACE_JS_VERSION"), ".node");

/// Where an agent finds the library. `node/addon.js` reads it.
#[derive(Clone, Serialize)]
pub struct Whereabouts {
    name: &'static str,
    /// A new copy. With neither this nor a descriptor, the process has just made one in memory.
    file: Option<PathBuf>,
    descriptor: Option<u32>,
}

/// How the process is to come by its copy.
pub struct Delivery<'a> {
    pub whereabouts: Whereabouts,
    _folder: Option<Folder<'a>>,
}

impl<'a> Delivery<'a> {
    /// A file comes before memory, since a filter on the process's syscalls may forbid the latter.
    pub fn choose(process: &'a Process) -> Self {
        let has_proc = fs::symlink_metadata(process.path("root/proc/self")).is_ok();
        let descriptor = descriptor(process).filter(|_| has_proc);
        let write = || {
            let folder = Folder::new(process, true).ok()?;
            let file = folder.path().join(NAME);
            process.as_its_user(|| Ok(fs::write(&file, STUBS)?)).ok()?;
            Some((file, folder))
        };
        let (file, _folder) = descriptor.is_none().then(write).flatten().unzip();
        Self { whereabouts: Whereabouts { name: NAME, file, descriptor }, _folder }
    }

    pub fn anonymous_file(&self) -> Option<AnonymousFile> {
        let Whereabouts { file, descriptor, .. } = &self.whereabouts;
        (file.is_none() && descriptor.is_none()).then_some((NAME, STUBS))
    }

    /// Once the process has taken it. That chose the descriptor, so the file is compared.
    pub fn taken(self, process: &Process) -> Result<Library> {
        let number = descriptor(process).context("it could neither open a file nor make one")?;
        let path = process.path(&format!("fd/{number}"));
        let file = copy::open(&path, STUBS)?.context("its copy of the agent is not ours")?;
        Ok(Library {
            file,
            whereabouts: Whereabouts { descriptor: Some(number), ..self.whereabouts },
        })
    }
}

/// Of the newest copy that is whole.
fn descriptor(process: &Process) -> Option<u32> {
    let ours = fs::read_dir(process.path("fd")).ok()?.flatten().filter_map(|entry| {
        let name = fs::read_link(entry.path()).ok()?;
        name.to_string_lossy().trim_end_matches(" (deleted)").strip_suffix(NAME)?;
        let file = fs::metadata(entry.path()).ok().filter(|it| it.len() == STUBS.len() as u64)?;
        Some((file.modified().ok()?, entry.file_name().to_str()?.parse().ok()?))
    });
    ours.max().map(|(_, number)| number)
}

/// The copy that a process has open.
pub struct Library {
    file: File,
    pub whereabouts: Whereabouts,
}

impl Library {
    pub fn probe(&self, process: &Process, kernel: &mut Kernel, slot: Slot) -> Result<Probes> {
        let path = copy::own_path(&self.file);
        kernel.attach(&path, &usdt::batch_sites(&Elf::open(&path)?)?, process.pid, slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_names_no_c_library_and_has_one_probe() {
        let elf = Elf::open(env!("AJAXTRACE_NODE_STUBS").as_ref()).unwrap();
        assert_eq!(usdt::batch_sites(&elf).unwrap().len(), 1);
        assert!(elf.section(".gnu.version_r").is_none());
        let names = String::from_utf8_lossy(elf.section(".dynstr").unwrap().1);
        assert!(names.contains("malloc") && !names.contains(".so"), "{names:?}");
    }
}
