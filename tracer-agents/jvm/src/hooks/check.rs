//! Looks up all that a library's hooks need in its class files, before any of them goes in.

use std::{collections::HashMap, rc::Rc};

use tracer_classfile::{Class, Declarations};

use super::catalog::{Catalog, Site};
use crate::error::Result;

pub enum Verdict {
    /// The first variant that does.
    Fits(i32),
    Absent,
    /// The loader does not give out the file of the class that set off the check.
    Hidden,
    /// With the cause.
    Unfit(String),
}

/// The class files of one loader. `read` takes an internal name, and gives `None` for no such class.
pub struct Files<R> {
    read: R,
    known: HashMap<String, Option<Rc<Declarations>>>,
}

impl<R: FnMut(&str) -> Result<Option<Vec<u8>>>> Files<R> {
    pub fn new(read: R) -> Self {
        Self { read, known: HashMap::new() }
    }

    fn get(&mut self, name: &str) -> Result<Option<Rc<Declarations>>> {
        if !self.known.contains_key(name) {
            let declarations = (self.read)(name)?.map(|it| Class::parse(&it)?.declarations());
            self.known.insert(name.into(), declarations.transpose()?.map(Rc::new));
        }
        Ok(self.known[name].clone())
    }

    /// `class` is the one of the library that is about to get hooks, if any.
    pub fn check(&mut self, catalog: &Catalog, library: usize, class: Option<&str>) -> Verdict {
        self.try_check(catalog, library, class).unwrap_or_else(|error| {
            Verdict::Unfit(format!("its class files could not be read ({})", error.cause))
        })
    }

    fn try_check(
        &mut self,
        catalog: &Catalog,
        library: usize,
        class: Option<&str>,
    ) -> Result<Verdict> {
        let marker = catalog.libraries[library].marker.as_deref().unwrap_or_default();
        // A module system may show a loader only some of a library. It then answers for those.
        let is_whole = self.get(marker)?.is_some();
        match class {
            Some(class) if self.get(class)?.is_none() => return Ok(Verdict::Hidden),
            None if !is_whole => return Ok(Verdict::Absent),
            _ => {}
        }
        let sites: Vec<&Site> = catalog.sites.iter().filter(|it| it.library == library).collect();
        let mut all_missing = Vec::new();
        for variant in sites.chunk_by(|a, b| a.variant == b.variant) {
            let mut missing = Vec::new();
            for need in
                variant.chunk_by(|_, next| next.is_alternative).filter(|it| it[0].is_expected)
            {
                let mut lack = self.lack(need[0], need[0].is_optional || !is_whole)?;
                for alternative in &need[1..] {
                    lack = self.lack(alternative, false)?.and(lack);
                }
                missing.extend(lack.filter(|lack| !missing.contains(lack)));
            }
            if missing.is_empty() {
                return Ok(Verdict::Fits(variant[0].variant));
            }
            all_missing.push(missing);
        }
        let nearest = all_missing.iter().min_by_key(|missing| missing.len());
        let unfit =
            |it: &Vec<String>| Verdict::Unfit(format!("it has no {}", it[0].replace('/', ".")));
        Ok(nearest.map_or(Verdict::Absent, unfit))
    }

    /// Names what is missing.
    fn lack(&mut self, site: &Site, may_be_absent: bool) -> Result<Option<String>> {
        let is_there = if let Some((prefix, _)) = site.owner.split_once('*') {
            self.has_nested_method(site, prefix)?
        } else if self.get(&site.owner)?.is_none() {
            return Ok((!may_be_absent).then(|| site.owner.clone()));
        } else if site.subject.is_some() && !site.is_by_type {
            self.has_method(site, &site.owner)?
        } else {
            self.has_member(site, &site.owner)?
        };
        Ok((!is_there).then(|| format!("{}.{}", site.owner, site.names[0])))
    }

    fn has_method(&mut self, site: &Site, class: &str) -> Result<bool> {
        Ok(self.get(class)?.is_some_and(|it| it.methods.iter().any(|method| site.is_at(method))))
    }

    /// Only a pattern such as `Outer$Prefix*` can be looked up. Any other passes.
    fn has_nested_method(&mut self, site: &Site, prefix: &str) -> Result<bool> {
        let Some((outer, _)) = prefix.split_once('$') else { return Ok(true) };
        let Some(outer) = self.get(outer)? else { return Ok(site.is_optional) };
        let nested = outer.mentioned.iter().filter(|name| name.starts_with(prefix));
        any(nested.map(|name| self.has_method(site, name)))
    }

    /// The member may be abstract or inherited. For a getter that takes nothing it may be a field.
    fn has_member(&mut self, site: &Site, class: &str) -> Result<bool> {
        let Some(class) = self.get(class)? else { return Ok(false) };
        let may_be_field = site.subject.is_none() && site.descriptor_prefix == "()";
        let is_it = |(name, descriptor): &(String, String)| match descriptor.starts_with('(') {
            true => site.matches(name, descriptor),
            false => may_be_field && site.names.contains(name),
        };
        let supertypes = class.supertypes.iter().filter(|name| *name != "java/lang/Object");
        Ok(class.members.iter().any(is_it) || any(supertypes.map(|it| self.has_member(site, it)))?)
    }
}

fn any(mut answers: impl Iterator<Item = Result<bool>>) -> Result<bool> {
    answers.find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false))
}
