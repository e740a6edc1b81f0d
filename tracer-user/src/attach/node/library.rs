//! Gets the stubs' library into a Node, and the probe onto that copy.
//!
//! Node cannot unload it, so it keeps a descriptor of it, by which workers and later attaches load
//! the same copy.

use std::{
    ffi::CString,
    fs::{self, File},
    io::Read,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    },
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};

use crate::{
    attach::lease::Folder,
    binary::elf::Elf,
    kernel::{Kernel, Probes, Slot, usdt},
    process::Process,
};

static STUBS: &[u8] = include_bytes!(env!("AJAXTRACE_NODE_STUBS"));
const NAME: &str = concat!("ajaxtrace-", env!("AJAXTRACE_JS_VERSION"), ".node");

/// How the process is to come by its copy.
pub enum Delivery<'a> {
    Kept,
    File { path: PathBuf, _folder: Folder<'a> },
    /// It makes an anonymous file. A filter on its syscalls may forbid that, so this comes last.
    Memory,
}

impl<'a> Delivery<'a> {
    pub fn choose(process: &'a Process) -> Self {
        if has_proc(process) && descriptor(process).is_some() {
            return Self::Kept;
        }
        let write = |folder: Folder<'a>| {
            let path = folder.path().join(NAME);
            process.as_its_user(|| Ok(fs::write(&path, STUBS)?))?;
            Ok(Self::File { path, _folder: folder })
        };
        Folder::new(process, true).and_then(write).unwrap_or(Self::Memory)
    }

    /// As the process sees it. It is empty if there is none.
    pub fn file(&self) -> String {
        match self {
            Self::File { path, .. } => path.to_string_lossy().into_owned(),
            _ => String::new(),
        }
    }

    pub fn anonymous_name(&self) -> Option<CString> {
        matches!(self, Self::Memory).then(|| CString::new(NAME).expect("it has no NUL"))
    }
}

fn has_proc(process: &Process) -> bool {
    fs::symlink_metadata(process.path("root/proc/self")).is_ok()
}

/// The newest, with whether its file is anonymous.
fn descriptor(process: &Process) -> Option<(u32, bool)> {
    let ours = fs::read_dir(process.path("fd")).ok()?.flatten().filter_map(|entry| {
        let name = fs::read_link(entry.path()).ok()?.to_string_lossy().into_owned();
        let folder = name.trim_end_matches(" (deleted)").strip_suffix(NAME)?;
        let changed = fs::metadata(entry.path()).ok()?.modified().ok()?;
        Some((changed, entry.file_name().to_str()?.parse().ok()?, folder == "/memfd:"))
    });
    ours.max().map(|(_, number, is_anonymous)| (number, is_anonymous))
}

/// The copy that a process has open.
pub struct Library {
    file: File,
    /// At which the process can load it.
    pub path: String,
}

impl Library {
    /// Once the process has taken the delivery. It chose the descriptor, so the file is compared.
    pub fn find(process: &Process, delivery: &Delivery) -> Result<Self> {
        let (number, is_anonymous) =
            descriptor(process).context("it could neither open a file nor make one in memory")?;
        let mut options = File::options();
        options.read(true).write(is_anonymous).custom_flags(libc::O_NONBLOCK);
        let file = options.open(process.path(&format!("fd/{number}")))?;
        if is_anonymous && file.metadata()?.len() == 0 {
            file.write_all_at(STUBS, 0)?;
        }
        let mut content = Vec::new();
        (&file).take(STUBS.len() as u64 + 1).read_to_end(&mut content)?;
        ensure!(content == STUBS, "its copy of the agent is not ours");
        // The loader knows a library by its path, and the number may once have been another copy's.
        let inode = file.metadata()?.ino();
        let spelling: String = (0..32).map(|bit| ["/", "/."][(inode >> bit) as usize & 1]).collect();
        let path = format!("/proc/self/fd{spelling}/{number}");
        Ok(Self { file, path: if has_proc(process) { path } else { delivery.file() } })
    }

    pub fn probe(&self, process: &Process, kernel: &mut Kernel, slot: Slot) -> Result<Probes> {
        let path = own_path(&self.file);
        kernel.attach(&path, &usdt::batch_sites(&Elf::open(&path)?)?, process.pid, slot)
    }
}

fn own_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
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
