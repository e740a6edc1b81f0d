//! Finds members' offsets in the running kernel's BTF, which aya parses but keeps private.
//!
//! The format is in the kernel's `Documentation/bpf/btf.rst`.

use anyhow::{Context, Result, bail, ensure};
use tracer_common::{observe::TaskLayout, syscall::KernelLayout};

use super::requirements;

const MAGIC: u32 = 0xeb9f;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
/// Typedef, volatile, const, restrict and type tag, each of which names another type.
const ALIASES: [u32; 5] = [8, 9, 10, 11, 18];

struct Type<'a> {
    name: u32,
    kind: u32,
    /// Whether a member's offset shares its word with a bit field's size.
    has_bit_fields: bool,
    refers_to: u32,
    /// For a structure or union: the name, type and offset of each member.
    extra: &'a [u32],
}

struct Btf<'a> {
    /// By id, less one.
    types: Vec<Type<'a>>,
    names: &'a [u8],
}

impl<'a> Btf<'a> {
    fn parse(words: &'a [u32]) -> Result<Self> {
        let [magic, header, types_at, types_length, names_at, ..] = *words else {
            bail!("it is too short")
        };
        ensure!(magic & 0xffff == MAGIC, "it has the wrong magic");
        let names =
            bytemuck::cast_slice(words).get((header + names_at) as usize..).context("it is cut")?;
        let start = (header + types_at) as usize / 4;
        let mut rest = words.get(start..start + types_length as usize / 4).context("it is cut")?;
        let mut types = Vec::new();
        while let [name, info, refers_to, after @ ..] = rest {
            let (kind, count) = (info >> 24 & 0x1f, (info & 0xffff) as usize);
            let length = match kind {
                1 | 14 | 17 => 1,
                3 => 3,
                STRUCT | UNION | 15 | 19 => 3 * count,
                6 | 13 => 2 * count,
                ..=19 => 0,
                // The types that are needed come long before any newer kind.
                _ => break,
            };
            let extra;
            (extra, rest) = after.split_at_checked(length).context("it is cut")?;
            types.push(Type {
                name: *name,
                kind,
                has_bit_fields: info >> 31 == 1,
                refers_to: *refers_to,
                extra,
            });
        }
        Ok(Self { types, names })
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let text =
            self.names.get(name as usize..).and_then(|text| text.strip_prefix(wanted.as_bytes()));
        text.is_some_and(|rest| rest.first() == Some(&0))
    }

    fn resolve(&self, id: u32) -> Option<&Type<'a>> {
        let found = self.types.get(id.checked_sub(1)? as usize)?;
        if ALIASES.contains(&found.kind) { self.resolve(found.refers_to) } else { Some(found) }
    }

    /// Looks into anonymous members too. Returns the offset in bytes, and the member's type.
    fn member(&self, owner: &Type, wanted: &str) -> Option<(u32, u32)> {
        let members =
            if matches!(owner.kind, STRUCT | UNION) { owner.extra.as_chunks().0 } else { &[] };
        members.iter().find_map(|&[name, id, bits]| {
            let offset = if owner.has_bit_fields { bits & 0xff_ffff } else { bits } / 8;
            if name != 0 {
                return self.is_named(name, wanted).then_some((offset, id));
            }
            self.member(self.resolve(id)?, wanted).map(|(inner, id)| (offset + inner, id))
        })
    }

    /// For a path such as `file.f_path.dentry`.
    fn offset(&self, path: &str) -> Result<u32> {
        let mut steps = path.split('.');
        let structure = steps.next().unwrap_or_default();
        let mut candidates =
            self.types.iter().filter(|it| it.kind == STRUCT && self.is_named(it.name, structure));
        let found = candidates.find_map(|structure| {
            let start = (0, Some(structure));
            steps.clone().try_fold(start, |(sum, owner), step| {
                self.member(owner?, step).map(|(offset, id)| (sum + offset, self.resolve(id)))
            })
        });
        found.map(|(offset, _)| offset).with_context(|| format!("this kernel has no {path}"))
    }
}

pub fn kernel_layout() -> Result<(KernelLayout, TaskLayout)> {
    requirements::type_information()?;
    let bytes = std::fs::read(requirements::BTF_PATH)?;
    let mut words = vec![0u32; bytes.len().div_ceil(4)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(&bytes);
    let btf =
        Btf::parse(&words).with_context(|| format!("cannot read {}", requirements::BTF_PATH))?;
    let run_delay = btf.offset("task_struct.sched_info.run_delay").ok();
    let has_sched_exit =
        btf.types.iter().any(|it| btf.is_named(it.name, "btf_trace_sched_exit_tp"));
    let task = TaskLayout {
        tid: btf.offset("task_struct.pid")?,
        pid: btf.offset("task_struct.tgid")?,
        state: btf.offset("task_struct.__state")?,
        run_delay: run_delay.filter(|_| has_sched_exit).unwrap_or(0),
        leader: btf.offset("task_struct.group_leader")?,
        parent: btf.offset("task_struct.real_parent")?,
        thread_pointer: btf.offset(crate::arch::THREAD_POINTER)?,
        memory: btf.offset("task_struct.mm")?,
        memory_stack_start: btf.offset("mm_struct.start_stack")?,
        memory_code_pages: btf.offset("mm_struct.exec_vm")?,
    };
    let layout = KernelLayout {
        task_pid: btf.offset("task_struct.thread_pid")?,
        pid_level: btf.offset("pid.level")?,
        pid_numbers: btf.offset("pid.numbers")?,
        namespace_inode: btf.offset("pid_namespace.ns.inum")?,
        task_files: btf.offset("task_struct.files")?,
        files_table: btf.offset("files_struct.fdt")?,
        table_size: btf.offset("fdtable.max_fds")?,
        table_files: btf.offset("fdtable.fd")?,
        file_inode: btf.offset("file.f_inode")?,
        file_mount: btf.offset("file.f_path.mnt")?,
        file_dentry: btf.offset("file.f_path.dentry")?,
        file_private: btf.offset("file.private_data")?,
        inode_mode: btf.offset("inode.i_mode")?,
        dentry_parent: btf.offset("dentry.d_parent")?,
        dentry_name: btf.offset("dentry.d_name.name")?,
        mount_public: btf.offset("mount.mnt")?,
        mount_root: btf.offset("mount.mnt.mnt_root")?,
        mount_parent: btf.offset("mount.mnt_parent")?,
        mount_point: btf.offset("mount.mnt_mountpoint")?,
        socket_sock: btf.offset("socket.sk")?,
        sock_family: btf.offset("sock_common.skc_family")?,
        sock_local_port: btf.offset("sock_common.skc_num")?,
        sock_remote_port: btf.offset("sock_common.skc_dport")?,
        sock_local_v4: btf.offset("sock_common.skc_rcv_saddr")?,
        sock_remote_v4: btf.offset("sock_common.skc_daddr")?,
        // A kernel without IPv6 has neither these nor sockets that need them.
        sock_local_v6: btf.offset("sock_common.skc_v6_rcv_saddr").unwrap_or(0),
        sock_remote_v6: btf.offset("sock_common.skc_v6_daddr").unwrap_or(0),
    };
    Ok((layout, task))
}
