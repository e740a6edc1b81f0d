//! Decides, class by class, which methods get which probes, and remembers what was changed.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use tracer_common::{
    batch::OPERAND_BITS,
    lease::{self, Report},
};

use crate::{
    classfile::{Class, Probe, Sites},
    heap::{self, Site},
    helper::{self, HookSite},
    lease::Outbox,
    selection::{Selection, is_servlet_type},
};

/// Ids last for the JVM's life, so that code left from an earlier session cannot take another's.
static FUNCTION_IDS: Mutex<Option<HashMap<String, u32>>> = Mutex::new(None);

fn function_id(class: &str, name: &str, descriptor: &str) -> Option<u32> {
    let mut ids = FUNCTION_IDS.lock().ok()?;
    let ids = ids.get_or_insert_default();
    let next = ids.len() as u32 + 1;
    let id = *ids.entry(format!("{class}.{name}{descriptor}")).or_insert(next);
    (id < 1 << OPERAND_BITS).then_some(id)
}

pub struct Rewriter {
    pub selection: Selection,
    /// The internal names of the classes that have been through here and need restoring.
    pub changed: HashSet<String>,
    /// Set when a servlet brought in a package whose loaded classes must be looked at again.
    pub selection_grew: bool,
    pub containers: BTreeSet<String>,
    counts_objects: bool,
    hooks: Vec<HookSite>,
    probe_class: String,
    outbox: Arc<Outbox>,
}

impl Rewriter {
    pub fn new(
        selection: Selection,
        counts_objects: bool,
        hooks: Vec<HookSite>,
        outbox: Arc<Outbox>,
    ) -> Self {
        Self {
            selection,
            changed: HashSet::new(),
            selection_grew: false,
            containers: BTreeSet::new(),
            counts_objects,
            hooks,
            probe_class: helper::class_name("Probe"),
            outbox,
        }
    }

    pub fn has_hooks(&self, internal_name: &str) -> bool {
        self.hooks.iter().any(|hook| hook.owner == internal_name)
    }

    /// Returns the class with its probes, or `None` to leave it as it is.
    pub fn rewrite(
        &mut self,
        internal_name: &str,
        location: Option<&str>,
        bytes: &[u8],
    ) -> Option<Vec<u8>> {
        let name = internal_name.replace('/', ".");
        let parsed = Class::parse(bytes);
        if parsed.as_ref().is_ok_and(|class| class.supertypes.iter().any(|of| is_servlet_type(of)))
        {
            self.selection_grew |= self.selection.adopt(&name);
        }
        let is_selected = self.selection.selects(&name, location);
        if !(is_selected || self.has_hooks(internal_name) || self.selection.may_have_roots(&name)) {
            return None;
        }
        let mut class = parsed.map_err(|error| self.outbox.skipped(&name, error)).ok()?;

        let package = internal_name.rfind('/').map_or("", |end| &internal_name[..=end]);
        let file =
            class.source_file.as_ref().map_or(name.clone(), |file| format!("{package}{file}"));
        let mut is_full = false;
        let mut number_site = |class, line| {
            let number = heap::number(Site { class, file: file.clone(), line });
            is_full |= number.is_none();
            number
        };
        let mut methods = Vec::new();
        for index in 0..class.methods.len() {
            let Some(probe) = self.probe_for(&class, index, internal_name, &name, is_selected)
            else {
                continue;
            };
            let is_counted = self.counts_objects && !matches!(probe, Probe::Hook(_));
            let sites = is_counted.then_some(&mut number_site as Sites);
            let added = class.add_probe(index, probe, &self.probe_class, sites);
            let method = &class.methods[index];
            match (added, probe) {
                (Err(error), _) => self.outbox.skipped(format!("{name}.{}", method.name), error),
                (Ok(_), Probe::Hook(hook)) => {
                    self.containers.insert(self.hooks[hook as usize].container.clone());
                }
                (Ok(line), Probe::Call(id) | Probe::Root(id)) => {
                    let (name, descriptor) = (method.name.clone(), method.descriptor.clone());
                    methods.push(lease::Method { id, name, descriptor, line });
                }
            }
        }
        if is_full {
            let reason = "a JVM can have 32,768 sites that create them; select fewer classes";
            self.outbox.skipped("some objects", reason);
        }
        if !methods.is_empty() {
            let file = class.source_file.clone();
            self.outbox.send(&Report::Class(lease::Class { name, file, methods }));
        }
        let rewritten = class.finish()?;
        self.changed.insert(internal_name.to_owned());
        Some(rewritten)
    }

    fn probe_for(
        &self,
        class: &Class,
        index: usize,
        internal_name: &str,
        name: &str,
        is_selected: bool,
    ) -> Option<Probe> {
        let method = class.methods.get(index).filter(|method| method.is_in_source())?;
        let hook = self.hooks.iter().position(|hook| {
            hook.owner == internal_name
                && hook.method == method.name
                && method.descriptor.starts_with(&hook.descriptor_prefix)
        });
        if let Some(hook) = hook {
            return Some(Probe::Hook(hook as u32));
        }
        let is_root = self.selection.roots_matching(name, &method.name).next().is_some();
        if !is_root && !is_selected {
            return None;
        }
        let Some(id) = function_id(name, &method.name, &method.descriptor) else {
            self.outbox.skipped(name, "a JVM can have a million traced methods; select fewer");
            return None;
        };
        Some(if is_root { Probe::Root(id) } else { Probe::Call(id) })
    }
}
