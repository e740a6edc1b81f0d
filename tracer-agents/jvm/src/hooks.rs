//! The methods that `Hook.java` wants to surround: of containers, JDBC drivers and the JDK.

mod fitting;

use std::collections::{BTreeSet, HashMap};

pub use fitting::{Fitting, fitting, wanted};
use tracer_common::vocabulary::SkipCode;
use wildmatch::WildMatch;

use crate::{
    classfile::{Class, Probe},
    helper,
    lease::Outbox,
    rewriter::Origin,
};

/// The number of a `Library.Line`: hooks that go in all together or not at all.
type Line = u32;

struct Site {
    /// As in "requests to Tomcat".
    subject: String,
    method: String,
    descriptor_prefix: String,
    line: Line,
    may_be_static: bool,
    /// Whether its line cannot do without it.
    is_required: bool,
}

impl Site {
    fn is_at(&self, name: &str, descriptor: &str) -> bool {
        self.method == name && descriptor.starts_with(&self.descriptor_prefix)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    On,
    Off,
    /// It depends on the release that a class's loader has.
    Ask,
}

/// The indices of the sites in some classes.
type Indices = Vec<u32>;

#[derive(Default)]
pub struct Hooks {
    /// The servlet containers that have got hooks.
    pub containers: BTreeSet<String>,
    sites: Vec<Site>,
    states: HashMap<Line, State>,
    by_name: HashMap<String, Indices>,
    by_pattern: Vec<(WildMatch, u32)>,
    /// By the internal name of the type that the receiver must have.
    by_type: HashMap<String, Indices>,
    /// Lines that the Java half has yet to switch off, each with the cause.
    failures: Vec<(Line, String)>,
}

impl Hooks {
    /// From `Integrations.sites`.
    pub fn new(fields: &[String]) -> Self {
        let mut hooks = Self::default();
        for (index, fields) in (0..).zip(fields.as_chunks().0.iter().cloned()) {
            let [subject, owner, method, descriptor_prefix, line, flags] = fields;
            let has = |flag| flags.split(' ').any(|it| it == flag);
            let line = line.parse().unwrap_or_default();
            let state = [("on", State::On), ("ask", State::Ask)].into_iter().find(|it| has(it.0));
            hooks.states.insert(line, state.map_or(State::Off, |(_, state)| state));
            let (may_be_static, is_required) = (has("static"), has("required"));
            let site =
                Site { subject, method, descriptor_prefix, line, may_be_static, is_required };
            hooks.sites.push(site);
            if let Some(supertype) = owner.strip_prefix('+') {
                hooks.by_type.entry(supertype.to_owned()).or_default().push(index);
            } else if owner.contains('*') {
                hooks.by_pattern.push((WildMatch::new(&owner), index));
            } else {
                hooks.by_name.entry(owner).or_default().push(index);
            }
        }
        hooks
    }

    fn site(&self, index: u32) -> &Site {
        &self.sites[index as usize]
    }

    /// The sites that name a class, outright or by a pattern.
    fn naming(&self, class: &str) -> impl Iterator<Item = u32> {
        let patterns = self.by_pattern.iter().filter(move |(pattern, _)| pattern.matches(class));
        self.by_name.get(class).into_iter().flatten().chain(patterns.map(|it| &it.1)).copied()
    }

    fn is_on(&self, index: u32, fitting: &Fitting) -> bool {
        let line = self.site(index).line;
        self.states[&line] == State::On || (self.states[&line] == State::Ask && fitting.has(line))
    }

    /// The sites of types that a class may have. Its supertypes may not be loaded yet, but whatever
    /// implements a part of an API names something in its package.
    fn by_possible_type(&self, class: &str, origin: Origin, bytes: &[u8]) -> Indices {
        if matches!(origin, Origin::BootLoader) || class.starts_with("java/") {
            return Vec::new();
        }
        let is_possible = |supertype: &str| {
            let package = &supertype.as_bytes()[..=supertype.rfind('/').unwrap_or_default()];
            bytes.windows(package.len()).any(|text| text[0] == package[0] && text == package)
        };
        let types = self.by_type.iter().filter(|(supertype, _)| is_possible(supertype));
        types.flat_map(|(_, indices)| indices).copied().collect()
    }

    /// Returns the class with its hooks, or `None` if it gets none.
    pub fn add_fitting(
        &mut self,
        internal_name: &str,
        origin: Origin,
        fitting: &Fitting,
        bytes: &[u8],
        outbox: &Outbox,
    ) -> Option<Vec<u8>> {
        let mut named: Indices = self.naming(internal_name).collect();
        let mut typed = self.by_possible_type(internal_name, origin, bytes);
        named.retain(|&index| self.is_on(index, fitting));
        typed.retain(|&index| self.is_on(index, fitting));
        if named.is_empty() && typed.is_empty() {
            return None;
        }
        let name = internal_name.replace('/', ".");
        let mut class = match Class::parse(bytes) {
            Ok(class) => class,
            Err(error) if named.is_empty() => {
                outbox.skip(
                    SkipCode::NotRewritten,
                    format!("{}, at {name}", self.site(typed[0]).subject),
                    error,
                );
                return None;
            }
            Err(error) => {
                named.iter().for_each(|&index| self.fail(index, format!("{name}: {error}")));
                return None;
            }
        };
        let places = self.places(&class, &[&named[..], &typed].concat());
        // What is loaded may differ from the file that was checked, as after a deployment.
        let outright = self.by_name.get(internal_name).cloned().unwrap_or_default();
        for &index in named.iter().filter(|index| outright.contains(index)) {
            let site = self.site(index);
            if site.is_required && self.places(&class, &[index]).is_empty() {
                self.fail(index, format!("it has no {name}.{}", site.method));
            }
        }
        let probe_class = helper::class_name("Probe");
        for (method, index) in places {
            if !self.is_on(index, fitting) {
                continue;
            }
            let subject = &self.sites[index as usize].subject;
            match class.add_probe(method, Probe::Hook(index), &probe_class, None) {
                Ok(_) => self.containers.extend(container(subject).map(String::from)),
                Err(error) if named.contains(&index) => {
                    self.fail(index, format!("{name}: {error}"))
                }
                Err(error) => {
                    outbox.skip(SkipCode::NotRewritten, format!("{subject}, at {name}"), error)
                }
            }
        }
        class.finish()
    }

    /// Each method that is at one of the sites, by its index, with that site.
    fn places(&self, class: &Class, sites: &[u32]) -> Vec<(usize, u32)> {
        let methods = class.methods.iter().enumerate().filter(|(_, method)| method.is_in_source());
        let places = methods.filter_map(|(place, method)| {
            let index = sites.iter().find(|&&index| {
                let site = self.site(index);
                site.is_at(&method.name, &method.descriptor)
                    && (site.may_be_static || !method.is_static())
            });
            Some((place, *index?))
        });
        places.collect()
    }

    /// Switches off what needs hooks in a class that could not be rewritten.
    pub fn left_out(&mut self, internal_name: &str, cause: &str) {
        for index in self.naming(internal_name).collect::<Indices>() {
            self.fail(index, format!("{}: {cause}", internal_name.replace('/', ".")));
        }
    }

    fn fail(&mut self, index: u32, cause: String) {
        let line = self.site(index).line;
        if self.states.insert(line, State::Off) != Some(State::Off) {
            self.failures.push((line, cause));
            for site in self.sites.iter().filter(|site| site.line == line) {
                container(&site.subject).map(|name| self.containers.remove(name));
            }
        }
    }

    pub fn take_failures(&mut self) -> Vec<(Line, String)> {
        std::mem::take(&mut self.failures)
    }
}

fn container(subject: &str) -> Option<&str> {
    subject.strip_prefix("requests to ")
}
