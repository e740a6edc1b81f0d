//! Puts the integrations' hooks into classes, and keeps track of which of them are on.

pub mod catalog;
pub mod check;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use tracer_classfile::{Class, Probe};
use tracer_common::vocabulary::SkipCode;

use self::{
    catalog::{Catalog, Site, Sites},
    check::Verdict,
};
use crate::lease::Outbox;

/// Tells class loaders apart, as several releases of a library can share a JVM.
pub type LoaderId = i64;
/// For the JDK's classes, and wherever the loader does not matter.
pub const ANY_LOADER: LoaderId = 0;

/// The sites that may be in one class.
#[derive(Default)]
pub struct Candidates {
    pub sites: Sites,
    pub loader: LoaderId,
}

pub struct Hooks {
    pub catalog: Arc<Catalog>,
    /// The sites by type that loaded classes are known to have, by their internal names.
    pub subtypes: HashMap<String, Sites>,
    /// The sites whose hooks the Java half has yet to switch off.
    pub to_disable: Vec<usize>,
    /// By library and loader, the variant that fits.
    verdicts: HashMap<(usize, LoaderId), Option<i32>>,
    /// Variants of libraries that passed their check, and of which a hook still could not go in.
    failed: HashSet<(usize, i32)>,
    /// Variants of libraries that have got a hook that is not passive.
    active: HashSet<(usize, i32)>,
    reported: HashSet<String>,
    outbox: Arc<Outbox>,
}

impl Hooks {
    pub fn new(catalog: Catalog, outbox: Arc<Outbox>) -> Self {
        let (subtypes, to_disable, verdicts, failed, active, reported) = Default::default();
        let catalog = Arc::new(catalog);
        Self { catalog, subtypes, to_disable, verdicts, failed, active, reported, outbox }
    }

    pub fn is_checked(&self, library: usize, loader: LoaderId) -> bool {
        self.verdicts.contains_key(&(library, loader))
    }

    /// An earlier verdict holds, as hooks may have gone in by it.
    pub fn settle(&mut self, key: (usize, LoaderId), verdict: Verdict, release: Option<String>) {
        let variant = if let Verdict::Fits(variant) = verdict { Some(variant) } else { None };
        self.verdicts.entry(key).or_insert(variant);
        let hidden = "its class loader does not give out class files, so it cannot be checked";
        match verdict {
            Verdict::Fits(_) | Verdict::Absent => {}
            Verdict::Hidden => self.report_off(key.0, release, hidden),
            Verdict::Unfit(cause) => self.report_off(key.0, release, &cause),
        }
    }

    pub fn is_on(&self, index: usize, loader: LoaderId) -> bool {
        let site = &self.catalog.sites[index];
        let library = &self.catalog.libraries[site.library];
        let key = (site.library, if library.is_in_jdk { ANY_LOADER } else { loader });
        let fits = library.marker.is_none() || self.verdicts.get(&key) == Some(&Some(site.variant));
        fits && library.is_wanted && !self.failed.contains(&(site.library, site.variant))
    }

    /// Returns the class with its hooks, which call the class `probe`, or `None` if it gets none.
    pub fn add(
        &mut self,
        name: &str,
        found: &Candidates,
        bytes: &[u8],
        probe: &str,
    ) -> Option<Vec<u8>> {
        let catalog = self.catalog.clone();
        let on = found.sites.iter().filter(|&&index| self.is_on(index, found.loader));
        let sites: Vec<_> = on.map(|&index| (index, &catalog.sites[index])).collect();
        sites.first()?;
        let class = Class::parse(bytes)
            .map_err(|error| sites.iter().for_each(|it| self.refuse(it.1, name, error)))
            .ok()?;
        // What is loaded may differ from the file that was checked, as after a deployment.
        for &(index, site) in sites.iter().filter(|(_, site)| site.owner == name) {
            if catalog.is_required(index) && !class.methods.iter().any(|it| site.is_at(it)) {
                self.fail(site, &format!("it has no {}.{}", name.replace('/', "."), site.names[0]));
            }
        }
        let hooks_at = |method| {
            let mut at: Vec<_> = sites.iter().filter(|(_, site)| site.is_at(method)).collect();
            at.dedup_by_key(|(_, site)| (site.library, site.variant, site.hook));
            at
        };
        let by_method: Vec<_> = class.methods.iter().map(hooks_at).collect();
        // A pass adds one hook to a method, around those that it has.
        let mut rewritten = None;
        for pass in 0..by_method.iter().map(Vec::len).max()? {
            let mut class = Class::parse(rewritten.as_deref().unwrap_or(bytes)).ok()?;
            for (method, at) in by_method.iter().enumerate() {
                let Some(&&(index, site)) =
                    at.get(pass).filter(|it| self.is_on(it.0, found.loader))
                else {
                    continue;
                };
                match class.add_probe(method, Probe::Hook(index as u32, site.wiring), probe, None) {
                    Ok(_) if site.is_passive => {}
                    Ok(_) => _ = self.active.insert((site.library, site.variant)),
                    Err(error) => self.refuse(site, name, error),
                }
            }
            rewritten = class.finish().or(rewritten);
        }
        rewritten
    }

    /// The servers whose requests are followed.
    pub fn servers(&self) -> Vec<String> {
        let active = self.active.difference(&self.failed);
        let integrations = active.map(|&(library, _)| self.catalog.libraries[library].integration);
        let servers: BTreeSet<_> =
            integrations.filter_map(|it| Some((it.is_fallback, it.server.as_ref()?))).collect();
        let are_all_fallbacks = servers.iter().all(|it| it.0);
        servers.iter().filter(|it| it.0 == are_all_fallbacks).map(|it| it.1.clone()).collect()
    }

    /// Switches off what needs hooks in a class that could not be rewritten.
    pub fn left_out(&mut self, name: &str, cause: &str) {
        let catalog = self.catalog.clone();
        catalog
            .naming(name)
            .into_iter()
            .for_each(|it| self.refuse(&catalog.sites[it], name, cause));
    }

    /// One class of a type that many may have does not cost the others their hooks.
    fn refuse(&mut self, site: &Site, class: &str, cause: impl std::fmt::Display) {
        let class = class.replace('/', ".");
        match site.subject.as_ref().filter(|_| site.is_by_type) {
            Some(subject) => {
                self.skip(SkipCode::NotRewritten, format!("{subject}, at {class}"), cause)
            }
            None => self.fail(site, &format!("{class}: {cause}")),
        }
    }

    fn fail(&mut self, site: &Site, cause: &str) {
        let (key, sites) = ((site.library, site.variant), &self.catalog.sites);
        if self.catalog.libraries[site.library].is_wanted && self.failed.insert(key) {
            let is_of_variant =
                |&index: &usize| (sites[index].library, sites[index].variant) == key;
            self.to_disable.extend((0..sites.len()).filter(is_of_variant));
            self.report_off(site.library, None, cause);
        }
    }

    fn report_off(&mut self, library: usize, release: Option<String>, cause: &str) {
        let library = &self.catalog.libraries[library];
        let name = match release {
            _ if library.is_in_jdk => library.name.clone(),
            Some(release) => format!("{} {release}", library.name),
            None => format!("this release of {}", library.name),
        };
        let instead = library.instead.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
        let reason = format!(
            "the hooks for {name} are off, as {cause}{instead}; a later ajaxtrace may know this release"
        );
        self.skip(SkipCode::UnknownRelease, library.lost.clone(), reason);
    }

    fn skip(&mut self, code: SkipCode, name: String, reason: impl ToString) {
        if self.reported.insert(name.clone()) {
            self.outbox.skip(code, name, reason);
        }
    }
}
