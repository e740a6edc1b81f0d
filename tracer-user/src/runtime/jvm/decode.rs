//! Turns the agent's batches, and its threads' syscalls, into runs of events.

use rustc_hash::FxHashSet;
use tracer_common::{
    batch::{HEARTBEAT_TRACK, OPERAND_BITS, Position},
    lease::{Class, Objects},
    syscall::Syscall,
};
use tracer_core::{
    event::{Event, Function, FunctionId, Kind, ObjectChange, ObjectSite, ThreadId},
    time::Nanos,
};

use super::{
    notes,
    orphans::{self, Orphans},
};
use crate::{
    kernel,
    runtime::{
        Decoded, Emitter,
        batches::{Batch, Tracks},
        emitter::Timing,
    },
};

struct Method {
    function: Function,
    /// Given at its first call, so that a recording names only what it uses.
    id: Option<FunctionId>,
    is_root: bool,
}

#[derive(Default)]
pub struct Decoder {
    /// By the agent's id.
    methods: Vec<Option<Box<Method>>>,
    roots: FxHashSet<FunctionId>,
    pub tracks: Tracks,
    orphans: Orphans,
    stand_in: Option<FunctionId>,
    /// What the JVM's clock is ahead of the kernel's.
    clock_offset: i64,
}

impl Decoder {
    pub fn new(clock_offset: i64) -> Self {
        Self { clock_offset, ..Self::default() }
    }

    pub fn learn(&mut self, class: Class) {
        for method in class.methods {
            let function = Function {
                signature: Some(method.descriptor),
                file: class.file.clone(),
                line: method.line,
                ..Function::named(Kind::Java, format!("{}.{}", class.name, method.name))
            };
            self.name(method.id, function, method.is_root);
        }
    }

    pub fn learn_statement(&mut self, id: u32, text: String) {
        self.name(id, Function::named(Kind::Sql, text), false);
    }

    fn name(&mut self, id: u32, function: Function, is_root: bool) {
        let slot = self.slot(id);
        if slot.as_ref().is_none_or(|known| known.function != function) {
            *slot = Some(Box::new(Method { function, id: None, is_root }));
        }
    }

    fn slot(&mut self, id: u32) -> &mut Option<Box<Method>> {
        let index = id as usize % (1 << OPERAND_BITS);
        if self.methods.len() <= index {
            self.methods.resize_with(index + 1, || None);
        }
        &mut self.methods[index]
    }

    /// The name of a method of which no call has been recorded.
    pub fn name_if_unseen(&self, id: u32) -> Option<&str> {
        let method = self.methods.get(id as usize)?.as_ref()?;
        method.id.is_none().then_some(&method.function.name)
    }

    /// The trace's id for one of the agent's. If there is no name yet, `insist` makes one up.
    #[inline]
    fn function(&mut self, id: u32, insist: bool, out: &mut Emitter) -> Option<FunctionId> {
        let known = self.methods.get(id as usize).and_then(|method| method.as_ref()?.id);
        known.or_else(|| self.define(id, insist, out))
    }

    #[cold]
    fn define(&mut self, id: u32, insist: bool, out: &mut Emitter) -> Option<FunctionId> {
        let slot = self.slot(id);
        if slot.is_none() && insist {
            *slot = Some(Box::new(Method {
                function: Function::named(Kind::Java, "(unknown)"),
                id: None,
                is_root: true,
            }));
        }
        let Method { function, id, is_root } = slot.as_deref_mut()?;
        let (id, is_root) = (*id.get_or_insert_with(|| out.define(function.clone())), *is_root);
        self.roots.extend(is_root.then_some(id));
        Some(id)
    }

    pub fn muted_callers(
        &mut self,
        position: &Position,
        insist: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        let levels = position.muted.iter().take(position.muted_levels as usize);
        levels.map(|&id| self.function(id, insist, out)).collect()
    }

    pub fn syscall(
        &mut self,
        call: &Syscall,
        end: u64,
        insist: bool,
        out: &mut Emitter,
    ) -> Decoded {
        let Some(beneath) = self.muted_callers(&call.position, insist, out) else {
            return Decoded::NotYet;
        };
        self.tracks.syscall(call, end, beneath, out);
        Decoded::Yes
    }

    pub fn batch(&mut self, payload: &[u8], sent: u64, insist: bool, out: &mut Emitter) -> Decoded {
        let Some(mut batch) = Batch::parse(payload, sent, self.clock_offset, out) else {
            return Decoded::Yes;
        };
        let Batch { header, complete, .. } = batch;
        if header.track == HEARTBEAT_TRACK {
            self.tracks.advance(complete, out);
            out.progress(complete);
            return Decoded::Yes;
        }
        for function in batch.events.iter_mut().filter_map(|event| event.action.function_mut()) {
            let Some(id) = self.function(function.0, insist, out) else { return Decoded::NotYet };
            *function = id;
        }
        let events = notes::among_events(batch, sent, out);
        if self.tracks.begin(&header, out) {
            self.orphans.gap(header.track);
        }
        let stand_in = || {
            let define = || out.define(Function::named(Kind::Java, orphans::STAND_IN));
            *self.stand_in.get_or_insert_with(define)
        };
        let is_root = |function| self.roots.contains(&function);
        let events = self.orphans.adopt(header.track, events, is_root, stand_in);
        self.tracks.emit(header.track, events, complete, out);
        Decoded::Yes
    }

    /// On the one track that is no thread's.
    pub fn pause(&self, start: u64, end: u64, out: &mut Emitter) {
        let time = out.time(end.saturating_sub_signed(self.clock_offset).min(kernel::now()));
        let duration = Nanos(end) - Nanos(start);
        let action = out.span(Timing {
            kind: Kind::Gc,
            name: "collection pause".into(),
            ago: duration,
            duration,
        });
        out.run(ThreadId(HEARTBEAT_TRACK), 0, vec![Event { time, action }]);
    }
}

pub fn objects(changes: Vec<Objects>, out: &mut Emitter) {
    let change = |Objects { class, file, line, created, freed }| ObjectChange {
        site: ObjectSite { class, file: Some(file), line },
        created,
        alive: created.wrapping_sub(freed).cast_signed(),
    };
    out.objects(out.time(kernel::now()), changes.into_iter().map(change).collect());
}
