//! Decides, class by class, which methods get which probes, and remembers what was changed.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use tracer_classfile::{Class, Method, Probe, Role, Sites};
use tracer_common::{
    protocol::control::{Message, Named},
    vocabulary::{Kind, SkipCode},
};

use crate::{
    functions::method_id,
    heap::{self, Site},
    helper,
    hooks::{Candidates, Hooks},
    lease::Outbox,
    room::{self, Ledger},
    selection::{Selection, is_servlet_type},
    statements::Statements,
};

/// Probes add less than a quarter of what a whole new version of their class takes.
const PROBES_SHARE: i64 = 4;

/// Present while tracing. It is never held across a call into the JVM, which could load a class.
static REWRITER: Mutex<Option<Rewriter>> = Mutex::new(None);

pub fn with_rewriter<T>(work: impl FnOnce(&mut Rewriter) -> T) -> Option<T> {
    REWRITER.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work)
}

pub fn replace_rewriter(rewriter: Option<Rewriter>) -> Option<Rewriter> {
    std::mem::replace(&mut REWRITER.lock().unwrap_or_else(PoisonError::into_inner), rewriter)
}

pub struct Rewriter {
    pub selection: Selection,
    pub hooks: Hooks,
    /// The internal names of the classes that have been through here and need restoring.
    pub changed: HashSet<String>,
    /// Those of them that were loaded before they got their probes.
    pub retransformed: HashSet<String>,
    /// The names of those whose calls are traced.
    pub traced: HashSet<String>,
    /// The names of the loaded classes that could not be rewritten.
    pub passed_over: HashSet<String>,
    pub ledger: Ledger,
    /// Set when a class brought in a package whose loaded classes must be looked at again.
    pub selection_grew: bool,
    pub statements: Statements,
    counts_objects: bool,
    probe_class: String,
    outbox: Arc<Outbox>,
}

impl Rewriter {
    pub fn new(
        selection: Selection,
        counts_objects: bool,
        hooks: Hooks,
        ledger: Ledger,
        outbox: Arc<Outbox>,
    ) -> Self {
        Self {
            selection,
            hooks,
            changed: HashSet::new(),
            retransformed: HashSet::new(),
            traced: HashSet::new(),
            passed_over: HashSet::new(),
            ledger,
            selection_grew: false,
            statements: Statements::new(outbox.clone()),
            counts_objects,
            probe_class: helper::class_name("Probe"),
            outbox,
        }
    }

    /// Returns the class with its probes, or `None` to leave it as it is. A class of the boot
    /// loader gets only hooks, since the probes use such classes. Room has been set aside for one
    /// that `is_planned`.
    pub fn rewrite(
        &mut self,
        internal_name: &str,
        origin: Origin,
        candidates: &Candidates,
        bytes: &[u8],
        is_planned: bool,
    ) -> Option<Vec<u8>> {
        let hooked = self.hooks.add(internal_name, candidates, bytes, &self.probe_class);
        let traced = match origin {
            Origin::BootLoader => None,
            Origin::Path(path) => {
                self.add_calls(internal_name, path, hooked.as_deref().unwrap_or(bytes), is_planned)
            }
        };
        let rewritten = traced.or(hooked)?;
        self.changed.insert(internal_name.to_owned());
        if is_planned {
            self.retransformed.insert(internal_name.to_owned());
        } else {
            let cost = Class::parse(bytes).map_or(0, |class| cost_of(&class));
            self.ledger.take(cost / PROBES_SHARE, self.ledger.lasting(cost));
        }
        Some(rewritten)
    }

    fn add_calls(
        &mut self,
        internal_name: &str,
        location: Option<&str>,
        bytes: &[u8],
        is_planned: bool,
    ) -> Option<Vec<u8>> {
        let name = internal_name.replace('/', ".");
        let parsed = Class::parse(bytes);
        if parsed.as_ref().is_ok_and(|class| class.supertypes.iter().any(|of| is_servlet_type(of)))
        {
            self.selection_grew |= self.selection.adopt(&name);
        }
        self.selection_grew |= self.selection.adopt_by_location(&name, location);
        let is_selected = self.selection.selects(&name, location);
        if !(is_selected || self.selection.may_have_roots(&name)) {
            return None;
        }
        let mut class =
            parsed.map_err(|error| self.outbox.skip(SkipCode::NotRewritten, &name, error)).ok()?;
        let is_root = |it: &Method| self.selection.roots_matching(&name, &it.name).next().is_some();
        if !class.methods.iter().any(|method| is_selected || is_root(method)) {
            return None;
        }
        let cost = cost_of(&class);
        if !(is_planned || self.ledger.has_room(cost / PROBES_SHARE, self.ledger.lasting(cost))) {
            self.ledger.left_out.push(name);
            return None;
        }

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
        class.function_id = method_id;
        if let Err(error) = class.find_routes() {
            self.outbox.skip(SkipCode::NotRewritten, format!("the routes of {name}"), error);
        }
        for method in &mut class.methods {
            method.has_values = self.selection.has_values(&name, &method.name);
        }
        for (index, recurses) in class.recursive_methods().into_iter().enumerate() {
            let method = &class.methods[index];
            let Some((probe, id)) = self.probe_for(&name, method, is_selected, recurses) else {
                continue;
            };
            let probe = match (probe, class.role_of(index)) {
                (Probe::Root(_), _) | (_, Role::Ordinary) => probe,
                (_, Role::Suspends(form, argument)) => Probe::Suspending(id, form, argument),
                (_, Role::Generated) => continue,
            };
            let is_root = matches!(probe, Probe::Root(_));
            let sites = self.counts_objects.then_some(&mut number_site as Sites);
            let added = class.add_probe(index, probe, &self.probe_class, sites);
            let method = &class.methods[index];
            match added {
                Err(error) => self.outbox.skip(
                    SkipCode::NotRewritten,
                    format!("{name}.{}", method.name),
                    error,
                ),
                Ok(line) => {
                    let (signature, is_root) =
                        (Some(method.descriptor.clone()), is_root.then_some(true));
                    methods.push(Named {
                        signature,
                        line,
                        is_root,
                        ..Named::new(id, Kind::Java, &method.name)
                    });
                }
            }
        }
        if is_full {
            let reason = "a JVM can have 32,768 sites that create them; select fewer classes";
            self.outbox.skip(SkipCode::Limit, "some objects", reason);
        }
        // A continuation has no probes, but is the application's.
        if !methods.is_empty() || (is_selected && class.is_continuation()) {
            self.traced.insert(name.clone());
        }
        if !methods.is_empty() {
            let file = class.source_file.clone();
            self.outbox.send(&Message::Functions {
                track: None,
                class: Some(name),
                file,
                functions: methods,
            });
        }
        class.finish()
    }

    /// With its function's id.
    fn probe_for(
        &self,
        class: &str,
        method: &Method,
        is_selected: bool,
        recurses: bool,
    ) -> Option<(Probe, u32)> {
        let is_root = self.selection.roots_matching(class, &method.name).next().is_some();
        if !(method.is_in_source() && (is_root || is_selected)) {
            return None;
        }
        let Some(id) = method_id(class, &method.name, &method.descriptor) else {
            self.outbox.skip(
                SkipCode::Limit,
                class,
                "a JVM can have a million traced methods; select fewer",
            );
            return None;
        };
        let needs_token = self.counts_objects || method.has_values || method.name == "<init>";
        let probe = match (is_root, recurses && !needs_token) {
            (true, _) => Probe::Root,
            (false, true) => Probe::Recursive,
            (false, false) => Probe::Call,
        };
        Some((probe(id), id))
    }
}

/// Most of a `Code` attribute is tables, which [`room::cost`] allows for.
fn cost_of(class: &Class) -> i64 {
    room::cost(class.constant_count(), class.methods.iter().map(|method| method.code_bytes() / 2))
}

/// Where a class comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    BootLoader,
    /// That of its code source, if it has one.
    Path(Option<&'a str>),
}
