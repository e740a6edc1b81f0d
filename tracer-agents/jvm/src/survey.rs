//! Finds the loaded classes that should have probes, without changing any.

use std::collections::{BTreeSet, HashSet};

use crate::{
    error::Result,
    fitting,
    jni::{Env, Object},
    loaded::{Classes, Loaded},
    rewriter::with_rewriter,
    selection::{is_servlet_type, package_of},
};

/// Why a class is to be rewritten. Where there is no room for all, the earlier come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Hooks,
    Roots,
    Calls,
}

/// What a look at the loaded classes found.
#[derive(Default)]
pub struct Survey {
    pub matched_patterns: BTreeSet<String>,
    pub packages: BTreeSet<String>,
    pub unpicked: BTreeSet<String>,
}

/// The path of a code source. `getFile` reads a field, where `toString` may run a URL handler.
pub fn location(env: Env, protection_domain: Option<Object>) -> Result<Option<String>> {
    let steps = [
        (c"getCodeSource", c"()Ljava/security/CodeSource;"),
        (c"getLocation", c"()Ljava/net/URL;"),
        (c"getFile", c"()Ljava/lang/String;"),
    ];
    let mut object = protection_domain;
    for (name, descriptor) in steps {
        let Some(current) = object else { return Ok(None) };
        object = env.get(current, name, descriptor)?;
    }
    object.map(|path| env.text(path)).transpose()
}

impl Classes {
    /// Those that should have probes and have none, the most needed first.
    pub fn wanted(self, loaded: Vec<Loaded>, survey: &mut Survey) -> Result<Vec<(Need, Loaded)>> {
        for Loaded { class, name, .. } in loaded.iter().filter(|it| !it.is_in_boot_loader) {
            if with_rewriter(|rewriter| rewriter.selection.could_adopt(name)) == Some(true)
                && self.env.scoped(|| Ok(self.is_servlet(*class)))?
            {
                with_rewriter(|rewriter| rewriter.selection.adopt(name));
            }
        }
        let hooked = fitting::wanted(self.env, self.jvmti)?;
        let mut wanted = Vec::new();
        for class in loaded {
            let need = self.env.scoped(|| self.need(&class, &hooked, survey))?;
            wanted.extend(need.map(|need| (need, class)));
        }
        wanted.sort_by_key(|(need, _)| *need);
        Ok(wanted)
    }

    fn is_servlet(self, class: Object) -> bool {
        let superclasses = std::iter::successors(self.env.superclass(class), |&superclass| {
            self.env.superclass(superclass)
        });
        superclasses.chain(self.jvmti.interfaces(class).unwrap_or_default()).any(|supertype| {
            self.jvmti.class_name(supertype).is_some_and(|of| is_servlet_type(&of))
        })
    }

    fn need(
        self,
        loaded: &Loaded,
        hooked: &HashSet<String>,
        survey: &mut Survey,
    ) -> Result<Option<Need>> {
        let Loaded { class, internal_name, name, is_in_boot_loader } = loaded;
        let is_changed = with_rewriter(|rewriter| rewriter.changed.contains(internal_name))
            .ok_or("tracing has ended")?;
        let needs_hooks = !is_changed && hooked.contains(internal_name);
        let hooks = needs_hooks.then_some(Need::Hooks);
        if *is_in_boot_loader {
            return Ok(hooks);
        }
        let domain = c"()Ljava/security/ProtectionDomain;";
        let path = self.env.get(*class, c"getProtectionDomain", domain);
        let path = path.and_then(|domain| location(self.env, domain)).ok().flatten();
        let roots = self.root_patterns(loaded);
        survey.packages.insert(package_of(name).to_owned());
        let probes = with_rewriter(|rewriter| {
            rewriter.selection_grew |= rewriter.selection.adopt_by_location(name, path.as_deref());
            let selection = &rewriter.selection;
            let need = match roots.is_empty() {
                true => selection.selects(name, path.as_deref()).then_some(Need::Calls),
                false => Some(Need::Roots),
            };
            if need.is_none() && selection.looks_like_own(name) {
                survey.unpicked.insert(package_of(name).to_owned());
            }
            survey.matched_patterns.extend(selection.includes_matching(name).chain(roots));
            need.filter(|_| !rewriter.traced.contains(name))
        });
        Ok(hooks.or(probes.flatten()))
    }

    /// The patterns that name a method of the class.
    fn root_patterns(self, Loaded { class, name, .. }: &Loaded) -> Vec<String> {
        if with_rewriter(|rewriter| rewriter.selection.may_have_roots(name)) != Some(true) {
            return Vec::new();
        }
        let matching = |methods: Vec<String>| {
            let patterns = with_rewriter(|rewriter| -> Vec<String> {
                methods.iter().flat_map(|it| rewriter.selection.roots_matching(name, it)).collect()
            });
            patterns.unwrap_or_default()
        };
        // Only a linked class can list its methods, but their names are among any class's texts.
        let methods = self.jvmti.methods(*class).or_else(|unlinked| {
            let may_match = !matching(self.jvmti.constants(*class)?.texts).is_empty();
            if may_match && self.gauge.spare() > 0 { self.link(*class) } else { Err(unlinked) }
        });
        let methods = methods.into_iter().flatten().filter(|method| method.can_have_probes());
        matching(methods.map(|method| method.name).collect())
    }
}
