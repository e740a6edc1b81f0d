//! Watches the heap for one session: the collector's pauses, and the objects of traced methods.
//!
//! An object is tagged with its site, and the JVM reports the tag when it frees the object. Tags
//! take none of the application's heap, and go with the session's own JVMTI environment.

use std::{
    collections::HashMap,
    sync::{
        Mutex, MutexGuard, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tracer_common::{
    protocol::{
        batch::{Header, NO_TRACK},
        control::{Message, ObjectChange, ObjectSite},
        note::Note,
        record::Writer,
    },
    vocabulary::Kind,
};

use crate::{
    error::Result,
    jni::{Env, Object, Vm},
    jvmti::{Event, HeapHooks, Jvmti},
    lease::Outbox,
    usdt,
};

/// As many as `sipush` can number.
const MAX_SITES: usize = 1 << 15;
const MAX_UNSENT_PAUSES: usize = 10_000;

/// Sites keep their numbers for the JVM's life, as functions do.
static SITES: Mutex<Option<HashMap<Site, u16>>> = Mutex::new(None);
static CREATED: [AtomicU64; MAX_SITES] = [const { AtomicU64::new(0) }; MAX_SITES];
static FREED: [AtomicU64; MAX_SITES] = [const { AtomicU64::new(0) }; MAX_SITES];
/// The high half of a tag, by which a late report from an earlier session is told apart.
static SESSION: AtomicU64 = AtomicU64::new(0);
/// The environment that holds the tags. It is disposed of only once it is out of here.
static TAGGER: RwLock<Option<Jvmti>> = RwLock::new(None);
static PAUSED_AT: AtomicU64 = AtomicU64::new(0);
/// The start and the end of each.
static PAUSES: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Site {
    pub class: String,
    pub file: String,
    pub line: Option<u32>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` if there are too many.
pub fn number(site: Site) -> Option<u16> {
    let mut sites = lock(&SITES);
    let sites = sites.get_or_insert_default();
    let next = (sites.len() < MAX_SITES).then_some(sites.len() as u16);
    sites.get(&site).copied().or_else(|| Some(*sites.entry(site).or_insert(next?)))
}

/// `Probe.tag`.
pub extern "system" fn tag(_env: Env, _class: Object, object: Object, site: i32) {
    let site = site as usize % MAX_SITES;
    if let Some(jvmti) = *TAGGER.read().unwrap_or_else(PoisonError::into_inner)
        && jvmti.set_tag(object, SESSION.load(Relaxed) << 32 | site as u64)
    {
        CREATED[site].fetch_add(1, Relaxed);
    }
}

extern "system" fn on_free(_: Jvmti, tag: u64) {
    if tag >> 32 == SESSION.load(Relaxed) {
        FREED[tag as usize % MAX_SITES].fetch_add(1, Relaxed);
    }
}

fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

extern "system" fn on_pause(_: Jvmti) {
    PAUSED_AT.store(now(), Relaxed);
}

/// The JVM is stopped, but whoever holds the lock is in native code, which goes on.
extern "system" fn on_resume(_: Jvmti) {
    let (start, end, mut pauses) = (PAUSED_AT.swap(0, Relaxed), now(), lock(&PAUSES));
    if start != 0 && pauses.len() < MAX_UNSENT_PAUSES {
        pauses.push((start, end));
    }
}

pub struct Heap {
    jvmti: Jvmti,
}

impl Heap {
    pub fn watch(vm: Vm, counts_objects: bool) -> Result<Self> {
        SESSION.fetch_add(1, Relaxed);
        PAUSED_AT.store(0, Relaxed);
        lock(&PAUSES).clear();
        let heap = Self { jvmti: Jvmti::for_heap(vm, HeapHooks { on_pause, on_resume, on_free })? };
        heap.jvmti.enable(Event::CollectionStart, true)?;
        heap.jvmti.enable(Event::CollectionFinish, true)?;
        if counts_objects {
            CREATED.iter().chain(&FREED).for_each(|count| count.store(0, Relaxed));
            heap.jvmti.enable(Event::ObjectFree, true)?;
            *TAGGER.write().unwrap_or_else(PoisonError::into_inner) = Some(heap.jvmti);
        }
        Ok(heap)
    }

    pub fn report_pauses(&self) {
        let pauses = std::mem::take(&mut *lock(&PAUSES));
        for (start, end) in pauses {
            let (mut records, duration) = (Writer::default(), end - start);
            records.note(
                end,
                &Note::Span { kind: Kind::Gc, ago: duration, duration, name: "collection pause" },
            );
            let header = Header { track: NO_TRACK, records: 1, ..bytemuck::Zeroable::zeroed() };
            let batch = [bytemuck::bytes_of(&header), &records.bytes].concat();
            usdt::fire(batch.as_ptr(), batch.len());
        }
    }

    /// What has changed since the last time.
    pub fn report_objects(&self, outbox: &Outbox) {
        let changed = |(site, &number): (&Site, &u16)| {
            // In this order, no object is freed before it is created.
            let freed = FREED[usize::from(number)].swap(0, Relaxed);
            let created = CREATED[usize::from(number)].swap(0, Relaxed);
            let Site { class, file, line } = (freed + created > 0).then(|| site.clone())?;
            let alive = created.wrapping_sub(freed).cast_signed();
            Some(ObjectChange { site: ObjectSite::Named { class, file, line }, created, alive })
        };
        let changes: Vec<_> = lock(&SITES).iter().flatten().filter_map(changed).collect();
        if !changes.is_empty() {
            outbox.send(&Message::Objects { track: None, time: None, changes });
        }
    }

    /// Newer JVMs report what a collection freed some time after it, or when asked to stop.
    pub fn settle(&self) {
        let _ = self.jvmti.enable(Event::ObjectFree, false);
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        *TAGGER.write().unwrap_or_else(PoisonError::into_inner) = None;
        // SAFETY: the only other copy has just been removed, and no thread is using it.
        unsafe { self.jvmti.dispose() };
    }
}
