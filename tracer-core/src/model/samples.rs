//! Stack samples, summed by stack.

use std::{collections::BTreeMap, ops::AddAssign};

use rustc_hash::FxHashMap;

use super::{event::ProcessId, function::FunctionKey, time::Nanos};

/// These stand at the root of a stack whose outer frames are unknown.
pub const NOT_WALKED: &str = "(stack not walked)";
pub const TOO_DEEP: &str = "(stack too deep)";
/// Follows [`NOT_WALKED`] where the kernel could not copy the part of the stack that came next.
pub const NOT_IN_MEMORY: &str = "(page not in memory)";

/// The `probes` of a process that is sampled, and not traced.
pub const SAMPLER: &str = "sampler";

/// Beyond this many frames, a new stack keeps only its innermost.
const MAX_FRAMES: usize = 2_000_000;

/// A stack, by its innermost frame. It is larger than its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    /// The time on a CPU that they stand for.
    pub time: Nanos,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.time += other.time;
    }
}

pub type ByStack = BTreeMap<StackId, Tally>;
/// By process and tid.
pub type ByThread = BTreeMap<(ProcessId, u32), ByStack>;

pub fn merge(into: &mut ByStack, samples: &ByStack) {
    samples.iter().for_each(|(&stack, &tally)| *into.entry(stack).or_default() += tally);
}

#[derive(Default)]
pub struct Samples {
    frames: Vec<(Option<StackId>, FunctionKey)>,
    known: FxHashMap<(Option<StackId>, FunctionKey), StackId>,
    /// Those that fell in no traced call. The others are their calls'.
    pub loose: ByThread,
    pub all: Tally,
    /// Whether the flows that views get are a profile's, and not calls.
    pub is_shown: bool,
}

impl Samples {
    /// Counts samples of a stack, outermost first. Returns its id, and whether it had to be cut.
    pub(super) fn count(&mut self, stack: &[FunctionKey], tally: Tally) -> Option<(StackId, bool)> {
        let Self { frames, known, all, .. } = self;
        let is_known =
            |above, &function: &FunctionKey| known.get(&(above, function)).map(|&id| Some(id));
        let is_cut = frames.len() >= MAX_FRAMES && stack.iter().try_fold(None, is_known).is_none();
        let kept = if is_cut { &stack[stack.len() - 1..] } else { stack };
        let id = kept.iter().fold(None, |above, &function| {
            Some(*known.entry((above, function)).or_insert_with(|| {
                frames.push((above, function));
                StackId(frames.len() as u32 - 1)
            }))
        })?;
        *all += tally;
        Some((id, is_cut))
    }

    /// A stack's caller, and its innermost function.
    pub fn frame(&self, stack: StackId) -> (Option<StackId>, FunctionKey) {
        self.frames[stack.0 as usize]
    }

    pub fn keep_loose(&mut self, thread: (ProcessId, u32), stack: StackId, tally: Tally) {
        *self.loose.entry(thread).or_default().entry(stack).or_default() += tally;
    }

    /// The stack, and those of its callers.
    pub fn lineage(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(stack), |at| self.frames[at.0 as usize].0)
    }

    /// Innermost first.
    pub fn functions(&self, stack: StackId) -> impl Iterator<Item = FunctionKey> {
        self.lineage(stack).map(|at| self.frames[at.0 as usize].1)
    }

    /// How many samples stand for this much time.
    pub fn count_in(&self, time: Nanos) -> u64 {
        let whole = u128::from(self.all.time.0.max(1));
        ((u128::from(time.0) * u128::from(self.all.count) + whole / 2) / whole) as u64
    }
}
