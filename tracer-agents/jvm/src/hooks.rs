//! The methods that `Hook.java` wants to surround: of containers, JDBC drivers and the JDK.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::classfile::Method;

pub struct HookSite {
    /// As in "requests to Tomcat".
    pub subject: String,
    /// An internal name or a pattern. One that starts with `*` is for JDBC drivers.
    pub owner: String,
    pub method: String,
    pub descriptor_prefix: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hooked {
    No,
    Yes,
    IfItIsJdbc,
}

pub struct Hooks {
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
    pub fn new(sites: Vec<HookSite>) -> Self {
        let mut by_owner = BTreeMap::<&str, Vec<u32>>::new();
        for (index, site) in (0..).zip(&sites) {
            by_owner.entry(&site.owner).or_default().push(index);
        }
        let owner = |name: &str| match name.find('*') {
            None => Owner::Named(name.to_owned()),
            Some(0) => Owner::Pattern(WildMatch::new(name), Hooked::IfItIsJdbc),
            Some(_) => Owner::Pattern(WildMatch::new(name), Hooked::Yes),
        };
        let owners = by_owner.into_iter().map(|(name, sites)| (owner(name), sites)).collect();
        Self { sites, owners }
    }

    pub fn on(&self, class: &str) -> Hooked {
        let answers = self.owners.iter().map(|(owner, _)| owner.of(class));
        answers
            .min_by_key(|&answer| (answer != Hooked::Yes, answer == Hooked::No))
            .unwrap_or(Hooked::No)
    }

    /// The index and subject of the hook on a method.
    pub fn find(&self, class: &str, method: &Method) -> Option<(u32, &str)> {
        let owners = self.owners.iter().filter(|(owner, _)| owner.of(class) != Hooked::No);
        owners.flat_map(|(_, sites)| sites).find_map(|&index| {
            let site = &self.sites[index as usize];
            (site.method == method.name && method.descriptor.starts_with(&site.descriptor_prefix))
                .then_some((index, &*site.subject))
        })
    }
}
