//! How often the kernel did not run a program, because it was already running on that CPU.
//!
//! Where the kernel can be preempted, that happens to the syscall programs whenever a thread is
//! preempted within one. The programs cannot count this themselves.

use std::{
    fs,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    time::{Duration, Instant},
};

use tracer_core::model::{
    SkipCode, Skipped,
    event::{ProcessId, Record},
    time::Time,
};

use super::Kernel;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Misses {
    reported: u64,
    looked: Option<Instant>,
}

fn of_program(program: BorrowedFd) -> Option<u64> {
    let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd())).ok()?;
    about.lines().find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse().ok())
}

impl Misses {
    /// The loss has no place in time: no thread's stack is broken, and no link is put in doubt.
    fn report(&mut self, total: u64) -> Vec<Record> {
        let count @ 1.. = total.saturating_sub(self.reported) else { return Vec::new() };
        self.reported = total;
        let (process, name) = (ProcessId::default(), "some syscalls or other hits of probes");
        let reason = "the kernel did not run a program that was already running on that CPU; \
                      each such hit counts as a lost event, though it may have been another \
                      process's, and a larger buffer does not help";
        vec![
            Record::Loss { process, count, from: Time(0), to: Time(0) },
            Record::Skipped {
                process,
                skipped: Skipped::new(SkipCode::KernelMissed, name, reason),
            },
        ]
    }
}

impl Kernel {
    fn misses_by_program(&self) -> impl Iterator<Item = Option<u64>> {
        let loaded = self.ebpf.programs().filter_map(|(_, program)| program.fd().ok());
        let multi = self.multi.iter().flat_map(|multi| multi.programs.values());
        loaded.map(AsFd::as_fd).chain(multi.map(AsFd::as_fd)).map(of_program)
    }

    /// The records for those since the last look.
    pub fn misses(&mut self, is_last_look: bool) -> Vec<Record> {
        if !is_last_look && self.misses.looked.is_some_and(|it| it.elapsed() < BETWEEN_LOOKS) {
            return Vec::new();
        }
        self.misses.looked = Some(Instant::now());
        let total = self.misses_by_program().flatten().sum();
        self.misses.report(total)
    }
}

#[cfg(test)]
mod tests {
    use tracer_core::assemble::Assembler;

    use super::*;

    #[test]
    fn the_kernels_counts_are_read_and_each_miss_is_one_lost_event() -> anyhow::Result<()> {
        let kernel = Kernel::load(64 << 10, true, false, Default::default())?;
        let counts: Vec<Option<u64>> = kernel.misses_by_program().collect();
        assert!(counts.len() > 2 && counts.iter().all(Option::is_some), "{counts:?}");

        let (mut misses, mut assembler) = (Misses::default(), Assembler::default());
        assert_eq!(misses.report(0), []);
        [3, 3, 10].into_iter().flat_map(|it| misses.report(it)).for_each(|it| assembler.push(it));
        assert_eq!((assembler.catalog.lost_events, assembler.catalog.skipped.len()), (10, 1));
        Ok(())
    }
}
