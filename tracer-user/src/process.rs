//! A process that may be traced. It belongs to someone else, and nothing in it is trusted.

use std::{
    collections::HashSet,
    fmt,
    fs::{self, File},
    io::{self, BufRead},
    net::SocketAddr,
    ops::Range,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            fs::{FileExt, MetadataExt, OpenOptionsExt},
        },
    },
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use procfs::{
    FromBufReadSI,
    net::{TcpNetEntries, TcpNetEntry},
    process::{FDTarget, MMapPath, Status},
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
    thread::{CapabilitySet, CapabilitySets, Gid, LinkNameSpaceType, Uid, UnshareFlags},
};
use tracer_core::model::event::Pid;
use tracer_decode::memory::Memory;

use crate::{clock, messages::refusal};

pub struct Process {
    pub pid: Pid,
    pub name: String,
    /// Signals and exits go by this, so that a reused pid is never mistaken for the process.
    handle: OwnedFd,
    /// Its folder in `/proc`, which is never that of a later process with its pid.
    pub proc: procfs::process::Process,
}

/// A pid as the processes of some PID namespace know it. A [`Pid`] is always as we know it.
#[derive(Clone, Copy, PartialEq)]
pub struct NamespacePid(pub u32);

/// `/proc/PID/mem`.
struct MemoryFile(File);

impl Memory for MemoryFile {
    fn read_at(&self, bytes: &mut [u8], address: u64) -> io::Result<usize> {
        self.0.read_at(bytes, address)
    }
}

/// A file that the process has mapped.
pub struct Mapped {
    /// As the process knows it. The file may since have been deleted or replaced.
    pub name: PathBuf,
    /// Where we can open the very file.
    pub path: PathBuf,
    /// Where its start is mapped.
    pub address: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Listener {
    pub address: SocketAddr,
    pub inode: u64,
}

impl Mapped {
    pub fn is_named(&self, prefix: &str) -> bool {
        self.name.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.pid)
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

/// Polls until `ready` gives something, or timeout runs out.
pub fn wait_for<T>(
    timeout: Duration,
    mut ready: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        if let Some(value) = ready()? {
            return Ok(Some(value));
        }
        if start.elapsed() >= timeout {
            return Ok(None);
        }
        thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

impl Process {
    pub fn open(pid: Pid) -> Result<Self> {
        let missing = || {
            refusal(
                format!("there is no process with pid {pid}"),
                "`ajaxtrace list` shows what can be traced",
            )
        };
        let raw = rustix::process::Pid::from_raw(pid.0 as i32).ok_or_else(missing)?;
        own_proc()?;
        let proc = procfs::process::Process::new(pid.0 as i32).map_err(|_| missing())?;
        let status = proc.status().map_err(|_| missing())?;
        if status.tgid != status.pid {
            let cause = format!("{pid} is a thread of {} (pid {})", status.name, status.tgid);
            return Err(refusal(cause, format!("use the pid {}", status.tgid)));
        }
        let handle = pidfd_open(raw, PidfdFlags::empty()).map_err(|error| match error {
            Errno::SRCH => missing(),
            error => anyhow!("cannot open pid {pid}: {error}"),
        })?;
        // Newer Nodes name their first thread, and so the process, `MainThread`.
        let executable = proc.exe().ok().filter(|_| status.name.ends_with("MainThread"));
        let executable = executable
            .and_then(|path| Some(without_deleted(&path).file_name()?.to_str()?.to_owned()));
        Ok(Self { pid, name: executable.unwrap_or(status.name), handle, proc })
    }

    /// Every one in our PID namespace.
    pub fn all() -> impl Iterator<Item = Self> {
        let all = procfs::process::all_processes().into_iter().flatten().flatten();
        all.filter_map(|process| Self::open(Pid(process.pid as u32)).ok())
    }

    pub fn try_clone(&self) -> Result<Self> {
        let other = Self::open(self.pid)?;
        // Or the pid may be another's by now.
        ensure!(!self.has_exited(), "it has exited");
        Ok(other)
    }

    pub fn parent(&self) -> Option<Pid> {
        Some(Pid(self.proc.stat().ok()?.ppid as u32))
    }

    pub fn shares_our_root(&self) -> bool {
        is_same_file(&self.path("root"), "/")
            && is_same_file(&self.path("ns/mnt"), "/proc/self/ns/mnt")
    }

    /// Whether it runs as our own user and group.
    pub fn is_ours(&self) -> bool {
        let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        self.status().is_ok_and(|status| (status.euid, status.egid) == own)
    }

    pub fn path(&self, entry: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/{entry}", self.pid))
    }

    pub fn status(&self) -> Result<Status> {
        self.proc.status().map_err(|_| anyhow!("it has exited"))
    }

    /// Its pid in each PID namespace, from ours down to its own.
    pub fn namespace_pids(&self) -> Result<Vec<NamespacePid>> {
        let Status { nspid, pid, .. } = self.status()?;
        Ok(nspid.unwrap_or(vec![pid]).into_iter().map(|pid| NamespacePid(pid as u32)).collect())
    }

    pub fn has_exited(&self) -> bool {
        let mut handle = [PollFd::new(&self.handle, PollFlags::IN)];
        poll(&mut handle, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        pidfd_send_signal(&self.handle, signal).context("cannot signal it")
    }

    /// Whether it has a handler for the signal. Without one, the signal would kill it.
    pub fn catches(&self, signal: Signal) -> Result<bool> {
        Ok(self.status()?.sigcgt >> (signal.as_raw() - 1) & 1 != 0)
    }

    /// Whether it may still be setting itself up.
    pub fn is_young(&self) -> bool {
        let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec as u64;
        self.proc.stat().is_ok_and(|stat| {
            uptime.saturating_sub(stat.starttime / procfs::ticks_per_second()) < 5
        })
    }

    pub fn arguments(&self) -> Vec<String> {
        let line = fs::read(self.path("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
    }

    /// A browser rewrites its arguments as one, so these are split at every space.
    pub fn words(&self) -> Vec<String> {
        self.arguments().join(" ").split_whitespace().map(str::to_owned).collect()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        Some(
            self.proc
                .environ()
                .ok()?
                .get(std::ffi::OsStr::new(name))?
                .to_string_lossy()
                .into_owned(),
        )
    }

    /// Every file that it maps from the start, the executable first.
    pub fn mapped_files(&self) -> Result<Vec<Mapped>> {
        let maps = self.proc.maps().map_err(|error| match error {
            procfs::ProcError::PermissionDenied(_) => {
                refusal("it belongs to another user", "run ajaxtrace with sudo")
            }
            _ => anyhow!("it has exited"),
        })?;
        let executable = self.proc.exe().ok();
        let mut files = Vec::new();
        for map in maps.into_iter().filter(|map| map.offset == 0) {
            let MMapPath::Path(name) = map.pathname else { continue };
            let (address, end) = map.address;
            let is_executable = executable.as_ref() == Some(&name);
            // Only root may open `map_files`, but only a deleted library needs it.
            let path = if is_executable {
                self.path("exe")
            } else if without_deleted(&name) != name || rustix::process::geteuid().is_root() {
                self.path(&format!("map_files/{address:x}-{end:x}"))
            } else {
                self.path("root").join(name.strip_prefix("/").unwrap_or(&name))
            };
            files.push((!is_executable, Mapped { name: without_deleted(&name), path, address }));
        }
        files.sort_by_key(|(is_library, _)| *is_library);
        Ok(files.into_iter().map(|(_, file)| file).collect())
    }

    /// The first of its files whose name starts with `prefix`.
    pub fn library(&self, prefix: &str) -> Result<Option<Mapped>> {
        Ok(self.mapped_files()?.into_iter().find(|file| file.is_named(prefix)))
    }

    pub fn memory(&self) -> Result<Box<dyn Memory>> {
        let unreadable =
            |error| refusal(format!("cannot read its memory: {error}"), "run ajaxtrace with sudo");
        Ok(Box::new(MemoryFile(File::open(self.path("mem")).map_err(unreadable)?)))
    }

    pub fn mapping_at(&self, address: u64) -> Option<Range<u64>> {
        let maps = fs::read(self.path("maps")).ok()?;
        String::from_utf8_lossy(&maps).lines().find_map(|line| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            range.contains(&address).then_some(range)
        })
    }

    /// Only where it could write itself. One of its threads must be held, so that the pid is its own.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let span = |start: *const u8| libc::iovec { iov_base: start as _, iov_len: bytes.len() };
        let (ours, theirs) = (span(bytes.as_ptr()), span(address as *const u8));
        // SAFETY: of our own memory, it only reads `bytes` and the two descriptions.
        match unsafe { libc::process_vm_writev(self.pid.0 as i32, &ours, 1, &theirs, 1, 0) } {
            -1 => Err(io::Error::last_os_error()),
            written if written as usize == bytes.len() => Ok(()),
            _ => Err(io::ErrorKind::WriteZero.into()),
        }
    }

    pub fn network_namespace(&self) -> u64 {
        fs::metadata(self.path("ns/net")).map_or(0, |namespace| namespace.ino())
    }

    /// What its monotonic clock is ahead of the kernel's, in nanoseconds.
    pub fn clock_offset(&self) -> i64 {
        clock::offset_of(&self.path(""))
    }

    /// The kernel lists them first. The rest of a busy server's table takes long to read.
    fn listening(&self, table: &str) -> Result<Vec<TcpNetEntry>> {
        const LISTEN: &str = "0A";
        let mut text = String::new();
        for line in io::BufReader::new(self.proc.open_relative(table)?).lines() {
            let line = line?;
            if !text.is_empty() && line.split_whitespace().nth(3) != Some(LISTEN) {
                break;
            }
            text.extend([&line, "\n"]);
        }
        Ok(TcpNetEntries::from_buf_read(text.as_bytes(), procfs::current_system_info())?.0)
    }

    /// The listening TCP sockets of its network namespace, each with whether it is its own.
    pub fn listeners(&self) -> Result<Vec<(Listener, bool)>> {
        let mut listening = self.listening("net/tcp")?;
        listening.extend(self.listening("net/tcp6").unwrap_or_default());
        let inode = |fd: procfs::process::FDInfo| match fd.target {
            FDTarget::Socket(inode) => Some(inode),
            _ => None,
        };
        let own: HashSet<u64> = self.proc.fd()?.flatten().filter_map(inode).collect();
        let describe = |entry: TcpNetEntry| {
            (
                Listener { address: entry.local_address, inode: entry.inode },
                own.contains(&entry.inode),
            )
        };
        Ok(listening.into_iter().map(describe).collect())
    }

    /// Runs `work` as the process's user and within its root, so that a link planted there leads
    /// nowhere that the user could not go anyway.
    pub fn as_its_user<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let status = self.status()?;
        on_own_thread(|| {
            if !self.shares_our_root() {
                // SAFETY: only unsharing descriptors could break other threads, and this is the root.
                unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }?;
                rustix::process::chroot(self.path("root")).context("cannot enter its root")?;
                rustix::process::chdir("/")?;
            }
            if (rustix::process::geteuid().is_root() && !self.is_ours())
                || rustix::thread::capabilities(None)
                    .is_ok_and(|it| it.effective.contains(SWITCHING_USER))
            {
                // Only the effective ids: with our real ones, that user could signal us.
                let groups: Vec<Gid> =
                    status.groups.iter().map(|&gid| Gid::from_raw(gid)).collect();
                rustix::thread::set_thread_groups(&groups)?;
                rustix::thread::set_thread_res_gid(None, Gid::from_raw(status.egid), None)?;
                rustix::thread::set_thread_res_uid(None, Uid::from_raw(status.euid), None)?;
            }
            // A change of user takes capabilities only from root.
            if status.euid != 0 {
                let held = rustix::thread::capabilities(None)?;
                rustix::thread::set_capabilities(
                    None,
                    CapabilitySets { effective: CapabilitySet::empty(), ..held },
                )?;
            }
            work()
        })
    }

    /// Runs `work` where the process's loopback addresses are.
    pub fn in_its_network<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            if !is_same_file(&self.path("ns/net"), "/proc/self/ns/net") {
                let namespace = File::open(self.path("ns/net"))?;
                rustix::thread::move_into_link_name_space(
                    namespace.as_fd(),
                    Some(LinkNameSpaceType::Network),
                )
                .map_err(|error| {
                    let help = "run ajaxtrace with sudo, or give it CAP_SYS_ADMIN";
                    refusal(format!("cannot enter its network namespace: {error}"), help)
                })?;
            }
            work()
        })
    }

    /// Keeps a second ajaxtrace away for as long as the result lives. It leaves no file behind.
    pub fn claim(&self) -> Result<File> {
        let folder = File::open(self.path(""))?;
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                Err(refusal("another ajaxtrace is tracing it", "stop that one first"))
            }
            _ => Ok(folder),
        }
    }
}

/// Credentials, namespaces and ptrace belong to a thread, so they end with this one.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Opens a file whose path a target chose. A pipe or a device in its place is refused, without waiting.
pub fn open_plain(path: impl AsRef<Path>) -> Result<File> {
    // Opening a device may have effects, and the path may change before it is opened.
    ensure!(fs::metadata(&path)?.is_file(), "it is not a file");
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    ensure!(file.metadata()?.is_file(), "it is not a file");
    Ok(file)
}

fn is_same_file(theirs: &Path, ours: &str) -> bool {
    let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    identity(theirs) == identity(Path::new(ours))
}

fn without_deleted(path: &Path) -> PathBuf {
    path.to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or(path.to_owned(), PathBuf::from)
}

pub const SWITCHING_USER: CapabilitySet = CapabilitySet::SETUID.union(CapabilitySet::SETGID);

/// In a new PID namespace, `/proc` has other numbers until it is mounted anew.
pub fn own_proc() -> Result<String> {
    match std::fs::read_link("/proc/self").is_ok_and(|pid| *pid == std::process::id().to_string()) {
        true => Ok("of this PID namespace".into()),
        false => {
            Err(refusal("/proc is not that of this PID namespace", "mount -t proc proc /proc"))
        }
    }
}
