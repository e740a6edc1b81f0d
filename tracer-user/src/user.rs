//! The user who called ajaxtrace. Under sudo, what it starts runs as them.

use std::{
    env,
    ffi::{CStr, CString, OsStr, OsString},
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use rustix::thread::{Gid, Uid};

#[derive(Clone)]
pub struct User {
    pub uid: Uid,
    pub gid: Gid,
    groups: Vec<Gid>,
    /// With the home, if the system knows the user.
    name: Option<(OsString, PathBuf)>,
}

fn account(uid: u32) -> Option<(CString, PathBuf)> {
    let (mut buffer, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
    // SAFETY: a `passwd` may be all zeroes. If one is found, its strings lie in the buffer.
    unsafe {
        let mut entry: libc::passwd = std::mem::zeroed();
        libc::getpwuid_r(uid, &mut entry, buffer.as_mut_ptr(), buffer.len(), &mut found);
        (!found.is_null()).then(|| {
            let home = OsStr::from_bytes(CStr::from_ptr(entry.pw_dir).to_bytes());
            (CStr::from_ptr(entry.pw_name).to_owned(), home.into())
        })
    }
}

fn groups_of(name: &CStr, gid: u32) -> Vec<u32> {
    let (mut groups, mut count) = (vec![gid; 1024], 1024);
    // SAFETY: it writes at most `count` groups.
    unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &mut count) };
    groups.truncate(count as usize);
    groups
}

impl User {
    /// `None` unless we are root on their behalf.
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse::<u32>().ok().filter(|&id| id != u32::MAX);
        let (uid, gid) =
            id("SUDO_UID").zip(id("SUDO_GID")).filter(|_| rustix::process::geteuid().is_root())?;
        let account = account(uid);
        let groups = account.as_ref().map_or(vec![gid], |(name, _)| groups_of(name, gid));
        Some(Self {
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(gid),
            groups: groups.into_iter().map(Gid::from_raw).collect(),
            name: account.map(|(name, home)| (OsStr::from_bytes(name.as_bytes()).into(), home)),
        })
    }

    pub fn home(&self) -> Option<&PathBuf> {
        self.name.as_ref().map(|(_, home)| home)
    }

    /// Only the effective ids, and only of this thread: with our real ones, they could signal us.
    pub fn act_as(&self) -> io::Result<()> {
        rustix::thread::set_thread_groups(&self.groups)?;
        rustix::thread::set_thread_res_gid(None, self.gid, None)?;
        Ok(rustix::thread::set_thread_res_uid(None, self.uid, None)?)
    }

    /// For good. The process must have one thread.
    pub fn become_them(&self) -> io::Result<()> {
        rustix::thread::set_thread_groups(&self.groups)?;
        rustix::thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
        Ok(rustix::thread::set_thread_res_uid(self.uid, self.uid, self.uid)?)
    }

    pub fn will_run(self, command: &mut Command) {
        if let Some((name, home)) = &self.name {
            command.env("USER", name).env("LOGNAME", name).env("HOME", home);
        }
        // SAFETY: the closure makes three syscalls, and allocates nothing.
        unsafe { command.pre_exec(move || self.become_them()) };
    }
}
