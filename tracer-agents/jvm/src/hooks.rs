//! The methods that `Hook.java` wants to surround: of containers, JDBC drivers and the JDK.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use crate::{
    classfile::{Class, Method, Probe},
    helper,
    jni::{Env, Object},
    jvmti::Jvmti,
    lease::Outbox,
    rewriter::Origin,
};

struct HookSite {
    /// As in "requests to Tomcat".
    subject: String,
    /// An internal name or a pattern. One that starts with `*` is for JDBC drivers.
    owner: String,
    method: String,
    descriptor_prefix: String,
    may_be_static: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hooked {
    No,
    Yes,
    IfItIsJdbc,
}

impl Hooked {
    /// Whether a loaded class must be rewritten for its hooks.
    pub fn applies_to(self, env: Env, jvmti: Jvmti, class: Object) -> bool {
        self == Self::Yes || (self == Self::IfItIsJdbc && is_jdbc(env, jvmti, class))
    }
}

fn is_jdbc(env: Env, jvmti: Jvmti, class: Object) -> bool {
    let interfaces = jvmti.interfaces(class).unwrap_or_default();
    jvmti.class_name(class).is_some_and(|name| name.starts_with("java/sql/"))
        || interfaces.into_iter().chain(env.superclass(class)).any(|of| is_jdbc(env, jvmti, of))
}

pub struct Hooks {
    /// The servlet containers that have got hooks.
    pub containers: BTreeSet<String>,
    sites: Vec<HookSite>,
    /// Each with the indices of its sites.
    owners: Vec<(Owner, Vec<u32>)>,
}

enum Owner {
    Named(String),
    Pattern(WildMatch, Hooked),
}

impl Owner {
    fn of(&self, class: &str) -> Hooked {
        match self {
            Self::Named(name) if name == class => Hooked::Yes,
            Self::Pattern(pattern, hooked) if pattern.matches(class) => *hooked,
            _ => Hooked::No,
        }
    }
}

impl Hooks {
    /// From `Integrations.sites`.
    pub fn new(fields: &[String]) -> Self {
        let site = |[subject, owner, method, descriptor_prefix, kind]: [String; 5]| HookSite {
            subject,
            owner,
            method,
            descriptor_prefix,
            may_be_static: kind == "static",
        };
        let sites: Vec<_> = fields.as_chunks().0.iter().cloned().map(site).collect();
        let mut by_owner = BTreeMap::<&str, Vec<u32>>::new();
        for (index, site) in (0..).zip(&sites) {
            by_owner.entry(&site.owner).or_default().push(index);
        }
        let owner = |name: &str| match name.find('*') {
            None if name.starts_with('+') => {
                Owner::Pattern(WildMatch::new("*"), Hooked::IfItIsJdbc)
            }
            None => Owner::Named(name.to_owned()),
            Some(0) => Owner::Pattern(WildMatch::new(name), Hooked::IfItIsJdbc),
            Some(_) => Owner::Pattern(WildMatch::new(name), Hooked::Yes),
        };
        let owners = by_owner.into_iter().map(|(name, sites)| (owner(name), sites)).collect();
        Self { containers: BTreeSet::new(), sites, owners }
    }

    pub fn on(&self, class: &str) -> Hooked {
        let answers = self.owners.iter().map(|(owner, _)| owner.of(class));
        answers
            .min_by_key(|&answer| (answer != Hooked::Yes, answer == Hooked::No))
            .unwrap_or(Hooked::No)
    }

    /// Returns the class with its hooks, or `None` if it gets none.
    pub fn add_to(
        &mut self,
        internal_name: &str,
        origin: Origin,
        bytes: &[u8],
        outbox: &Outbox,
    ) -> Option<Vec<u8>> {
        let hooked = match (self.on(internal_name), origin) {
            (Hooked::No, _) | (Hooked::IfItIsJdbc, Origin::BootLoader) => return None,
            (hooked, _) => hooked,
        };
        let name = internal_name.replace('/', ".");
        let parsed = Class::parse(bytes);
        if hooked == Hooked::IfItIsJdbc && parsed.is_err() {
            return None;
        }
        let mut class = parsed.map_err(|error| outbox.skipped(&name, error)).ok()?;
        if hooked == Hooked::IfItIsJdbc && !class.mentions("java/sql/SQLException") {
            return None;
        }
        let probe_class = helper::class_name("Probe");
        for index in 0..class.methods.len() {
            let method = Some(&class.methods[index]).filter(|method| method.is_in_source());
            let Some((site, subject)) = method.and_then(|it| self.find(internal_name, it)) else {
                continue;
            };
            let container = subject.strip_prefix("requests to ").map(String::from);
            match class.add_probe(index, Probe::Hook(site), &probe_class, None) {
                Ok(_) => self.containers.extend(container),
                Err(error) => outbox.skipped(format!("{subject}, at {name}"), error),
            }
        }
        class.finish()
    }

    /// The index and subject of the hook on a method.
    fn find(&self, class: &str, method: &Method) -> Option<(u32, &str)> {
        let owners = self.owners.iter().filter(|(owner, _)| owner.of(class) != Hooked::No);
        owners.flat_map(|(_, sites)| sites).find_map(|&index| {
            let site = &self.sites[index as usize];
            (site.method == method.name
                && (site.may_be_static || !method.is_static())
                && method.descriptor.starts_with(&site.descriptor_prefix))
            .then_some((index, &*site.subject))
        })
    }
}
