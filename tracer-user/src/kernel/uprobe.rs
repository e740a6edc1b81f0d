//! Attaches uprobes to one process.
//!
//! Multi links (Linux 6.6) detach at once, where single links take 150 ms each. aya has only the
//! latter, so for the former the programs are loaded a second way, against aya's maps.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::CString,
    io,
    num::NonZeroU32,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use anyhow::{Context, Result, bail};
use aya::{
    Ebpf,
    maps::Map,
    programs::{
        Program, UProbe,
        uprobe::{UProbeAttachPoint, UProbeLink, UProbeScope},
    },
};
use aya_obj::{
    Object, ProgramSection,
    generated::{bpf_attach_type::BPF_TRACE_UPROBE_MULTI, bpf_attr, bpf_cmd, bpf_prog_type},
};
use tracer_core::model::event::Pid;

use super::{Kernel, Observations, Slot};

/// Set to `single` to use single links on any kernel.
const LINKS_VARIABLE: &str = "AJAXTRACE_UPROBE_LINKS";

#[derive(Debug)]
pub struct Site {
    pub program: &'static str,
    /// In the file.
    pub offset: u64,
}

/// Dropping this detaches them.
#[derive(Default)]
pub struct Probes {
    multi: Vec<OwnedFd>,
    single: Vec<UProbeLink>,
}

impl Kernel {
    pub fn attach(&mut self, file: &Path, sites: &[Site], pid: Pid, slot: Slot) -> Result<Probes> {
        self.attach_numbered(file, sites, pid, slot, None)
    }

    /// A site's cookie has its number, counted on from `first`, above the slot's 16 bits.
    pub fn attach_numbered(
        &mut self,
        file: &Path,
        sites: &[Site],
        pid: Pid,
        slot: Slot,
        first: Option<usize>,
    ) -> Result<Probes> {
        let mut probes = Probes::default();
        let failure = || format!("cannot attach uprobes to {}", file.display());
        let pid = NonZeroU32::new(pid.0).context("pid 0 would mean every process")?;
        let target = u64::from(slot.0);
        let cookie = |index: usize| first.map_or(0, |first| (first + index) as u64) << 16 | target;
        if let Some(multi) = &self.multi {
            let mut places: BTreeMap<&str, Vec<(u64, u64)>> = BTreeMap::new();
            for (index, site) in sites.iter().enumerate() {
                places.entry(site.program).or_default().push((site.offset, cookie(index)));
            }
            for (program, places) in places {
                probes.multi.push(multi.link(program, file, &places, pid).with_context(failure)?);
            }
            return Ok(probes);
        }
        for (index, site) in sites.iter().enumerate() {
            let program: &mut UProbe =
                self.ebpf.program_mut(site.program).context("no such program")?.try_into()?;
            let point =
                UProbeAttachPoint { location: site.offset.into(), cookie: Some(cookie(index)) };
            let link =
                program.attach(point, file, UProbeScope::OneProcess(pid)).with_context(failure)?;
            probes.single.push(program.take_link(link)?);
        }
        Ok(probes)
    }
}

pub fn load_single(ebpf: &mut Ebpf, observations: Observations) -> Result<()> {
    super::requirements::single_links()?;
    for (name, program) in ebpf.programs_mut().filter(|(name, _)| observations.needs_uprobe(name)) {
        if let Program::UProbe(program) = program {
            program.load().with_context(|| format!("the kernel refused the {name} program"))?;
        }
    }
    Ok(())
}

/// The uprobe programs, loaded for multi links.
pub struct Multi {
    pub(super) programs: HashMap<String, OwnedFd>,
}

/// # Safety
///
/// Every pointer that `fill` sets must be valid for the command, which must return a descriptor.
unsafe fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: the kernel expects unused fields to be zero, and the caller vouches for the rest.
    unsafe {
        let mut attributes: bpf_attr = std::mem::zeroed();
        fill(&mut attributes);
        match libc::syscall(
            libc::SYS_bpf,
            command as i32,
            &raw mut attributes,
            size_of::<bpf_attr>(),
        ) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
        }
    }
}

impl Multi {
    /// Returns `None` if the kernel lacks multi links. Errors are then left to aya to explain.
    pub fn load(ebpf: &Ebpf, object: &[u8], observations: Observations) -> Result<Option<Self>> {
        if std::env::var_os(LINKS_VARIABLE).is_some_and(|links| links == "single") {
            return Ok(None);
        }
        let object = relocated(ebpf, object)?;
        let mut programs = HashMap::new();
        for (name, program) in &object.programs {
            if !matches!(program.section, ProgramSection::UProbe { .. })
                || !observations.needs_uprobe(name)
            {
                continue;
            }
            let code = &object
                .functions
                .get(&program.function_key())
                .context("no such function")?
                .instructions;
            // SAFETY: the code and the licence outlive the call.
            let loaded = unsafe {
                bpf(bpf_cmd::BPF_PROG_LOAD, |attributes| {
                    let load = &mut attributes.__bindgen_anon_3;
                    load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
                    load.expected_attach_type = BPF_TRACE_UPROBE_MULTI as u32;
                    (load.insns, load.insn_cnt) = (code.as_ptr() as u64, code.len() as u32);
                    load.license = program.license.as_ptr() as u64;
                    load.prog_name
                        .iter_mut()
                        .take(15)
                        .zip(name.bytes())
                        .for_each(|(to, byte)| *to = byte as _);
                })
            };
            match loaded {
                Ok(descriptor) => programs.insert(name.clone(), descriptor),
                Err(error) => {
                    log::debug!("cannot load {name} for multi links: {error}");
                    return Ok(None);
                }
            };
        }
        let multi = Self { programs };
        Ok(multi.is_usable().then_some(multi))
    }

    /// Before Linux 6.10 and its backports, a multi link saw only a process's first thread. The
    /// fix (commit 46ba0e49b642) came with a check that a pid is not negative, so look for that.
    fn is_usable(&self) -> bool {
        let error = |pid| {
            self.link("batch", Path::new("/"), &[(0, 0)], pid)
                .err()
                .and_then(|it| it.raw_os_error())
        };
        error(NonZeroU32::MIN) == Some(libc::EBADF) && error(NonZeroU32::MAX) == Some(libc::EINVAL)
    }

    fn link(
        &self,
        program: &str,
        file: &Path,
        offsets_and_cookies: &[(u64, u64)],
        pid: NonZeroU32,
    ) -> io::Result<OwnedFd> {
        let program = self.programs.get(program).ok_or(io::ErrorKind::NotFound)?;
        let path = CString::new(file.as_os_str().as_bytes())?;
        let (offsets, cookies): (Vec<u64>, Vec<u64>) = offsets_and_cookies.iter().copied().unzip();
        // SAFETY: the path and both arrays, which are of one length, outlive the call.
        unsafe {
            bpf(bpf_cmd::BPF_LINK_CREATE, |attributes| {
                attributes.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
                attributes.link_create.attach_type = BPF_TRACE_UPROBE_MULTI as u32;
                let link = &mut attributes.link_create.__bindgen_anon_3.uprobe_multi;
                (link.path, link.pid) = (path.as_ptr() as u64, pid.get());
                (link.offsets, link.cookies) = (offsets.as_ptr() as u64, cookies.as_ptr() as u64);
                link.cnt = offsets.len() as u32;
            })
        }
    }
}

/// The object, with its programs pointing at the maps that aya made from it.
fn relocated(ebpf: &Ebpf, bytes: &[u8]) -> Result<Object> {
    let mut object = Object::parse(bytes)?;
    let definitions = std::mem::take(&mut object.maps);
    let mut maps = Vec::new();
    for (name, definition) in &definitions {
        let Some(
            Map::Array(map)
            | Map::HashMap(map)
            | Map::LpmTrie(map)
            | Map::PerCpuArray(map)
            | Map::RingBuf(map),
        ) = ebpf.map(name)
        else {
            bail!("the map {name} is missing, or of an unexpected type");
        };
        maps.push((name.as_str(), map.fd().as_fd().as_raw_fd(), definition));
    }
    let code_sections: HashSet<usize> =
        object.functions.keys().map(|(section, _)| *section).collect();
    object.relocate_maps(maps.into_iter(), &code_sections)?;
    object.relocate_calls(&code_sections)?;
    Ok(object)
}
