//! The registers of a thread that ptrace has stopped.

use libc::user_regs_struct;
use tracer_decode::arch::{PRESERVED, Registers};

/// The syscalls in which libuv waits for events.
pub const POLLS: [i64; 3] = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2];
/// The requests that take the address of a [`Thread`].
pub const GET_REGISTERS: libc::c_uint = libc::PTRACE_GETREGS;
pub const SET_REGISTERS: libc::c_uint = libc::PTRACE_SETREGS;

#[repr(transparent)]
pub struct Thread(user_regs_struct);

impl Thread {
    /// All that an unwinder can use.
    pub fn frame(&self) -> Registers {
        let own = &self.0;
        let mut frame = Registers::of(own.rip, own.rsp, None);
        let values = [own.rbx, own.rbp, own.r12, own.r13, own.r14, own.r15];
        PRESERVED.into_iter().zip(values).for_each(|(number, it)| frame.0[number] = Some(it));
        frame
    }

    /// The number of the syscall that it is entering or leaving, and its first argument.
    pub fn syscall(&self) -> (i64, u64) {
        (self.0.orig_rax as i64, self.0.rdi)
    }

    /// Whether that syscall is over, and the next instruction is the one after it.
    pub fn is_leaving_syscall(&self) -> bool {
        // The instruction `syscall` leaves its end in rcx. A signal's handler would be elsewhere.
        self.0.rax as i64 != -i64::from(libc::ENOSYS) && self.0.rip == self.0.rcx
    }

    /// What a syscall keeps and a call may not, then where to go back to, as the stub pops them.
    pub fn to_restore(&self) -> [u64; 9] {
        let own = &self.0;
        [own.rax, own.rdi, own.rsi, own.rdx, own.r8, own.r9, own.r10, own.rip, own.rsp]
    }

    pub fn moved_to(&self, code: u64, stack: u64) -> Self {
        Self(user_regs_struct { rip: code, rsp: stack, ..self.0 })
    }
}
