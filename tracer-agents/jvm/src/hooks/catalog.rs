//! What the integrations declared for a session. `Library.java` and `Site.java` explain the fields.

use std::collections::{BTreeSet, HashMap};

use tracer_classfile::{Method, Wiring, agent::Integration};
use wildmatch::WildMatch;

pub struct Library {
    pub integration: &'static Integration,
    pub name: String,
    pub marker: Option<String>,
    pub lost: String,
    pub instead: Option<String>,
    pub is_in_jdk: bool,
    pub is_wanted: bool,
}

pub struct Site {
    /// Its index in [`Catalog::libraries`].
    pub library: usize,
    pub variant: i32,
    /// Its hook's number within the variant.
    pub hook: i32,
    /// `None` if the member is only read.
    pub subject: Option<String>,
    pub owner: String,
    pub names: Vec<String>,
    pub descriptor_prefix: String,
    pub wiring: Wiring,
    pub is_by_type: bool,
    pub is_passive: bool,
    pub is_alternative: bool,
    pub is_expected: bool,
    pub is_optional: bool,
    pub may_be_static: bool,
}

impl Site {
    pub fn matches(&self, name: &str, descriptor: &str) -> bool {
        self.names.iter().any(|it| it == name)
            && descriptor.starts_with(&self.descriptor_prefix)
            && self.wiring.fits(descriptor)
    }

    /// Whether its hook goes into this method of one of its classes.
    pub fn is_at(&self, method: &Method) -> bool {
        self.matches(&method.name, &method.descriptor)
            && method.is_in_source()
            && (self.may_be_static || !method.is_static())
    }
}

/// Indices in [`Catalog::sites`], by which rewritten code names them too.
pub type Sites = BTreeSet<usize>;

#[derive(Default)]
pub struct Catalog {
    pub libraries: Vec<Library>,
    pub sites: Vec<Site>,
    by_name: HashMap<String, Sites>,
    by_pattern: Vec<(WildMatch, usize)>,
    /// By the internal name of the type that the receiver must have.
    pub by_type: HashMap<String, Sites>,
}

impl Catalog {
    pub fn add(&mut self, site: Site) {
        let (index, owner) = (self.sites.len(), site.owner.clone());
        match site.subject {
            None => {}
            _ if site.is_by_type => _ = self.by_type.entry(owner).or_default().insert(index),
            _ if owner.contains('*') => self.by_pattern.push((WildMatch::new(&owner), index)),
            _ => _ = self.by_name.entry(owner).or_default().insert(index),
        }
        self.sites.push(site);
    }

    /// The sites that name a class, outright or by a pattern.
    pub fn naming(&self, class: &str) -> Sites {
        // A lambda's class has no file, and takes no hook.
        let patterns =
            self.by_pattern.iter().filter(|it| it.0.matches(class) && !class.contains("$$"));
        let outright = self.by_name.get(class).into_iter().flatten();
        outright.chain(patterns.map(|it| &it.1)).copied().collect()
    }

    /// The sites of types that a class may have. Its supertypes may not be loaded yet, but whatever
    /// implements a part of an API nearly always names something in its package.
    pub fn by_possible_type(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        let is_possible = |supertype: &str| {
            let package = &supertype.as_bytes()[..=supertype.rfind('/').unwrap_or_default()];
            bytes.windows(package.len()).any(|text| text[0] == package[0] && text == package)
        };
        self.by_type.iter().filter(move |it| is_possible(it.0)).flat_map(|it| it.1).copied()
    }

    /// Whether a site's class must have its method, which nothing can stand in for.
    pub fn is_required(&self, index: usize) -> bool {
        let has_alternative = self.sites[index..].iter().take(2).any(|site| site.is_alternative);
        self.sites[index].is_expected && !self.sites[index].is_by_type && !has_alternative
    }
}
