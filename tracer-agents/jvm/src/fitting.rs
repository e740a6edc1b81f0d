//! Asks the JVM which hooks belong in a class. Java code runs here, so no lock may be held.

use std::collections::HashSet;

use crate::{
    error::Result,
    helper,
    hooks::{
        ANY_LOADER, Candidates, Hooks,
        catalog::{Catalog, Sites},
        check::{Files, Verdict},
    },
    jni::{Env, Object},
    jvmti::Jvmti,
    rewriter::with_rewriter,
};

/// The JDK is checked up front, as reading files in the midst of loading its classes could need them.
pub fn check_jdk(env: Env, hooks: &mut Hooks) {
    let catalog = hooks.catalog.clone();
    let mut files = Files::new(|name: &str| helper::class_file(env, None, name));
    for (index, _) in
        catalog.libraries.iter().enumerate().filter(|(_, it)| it.is_in_jdk && it.is_wanted)
    {
        hooks.settle((index, ANY_LOADER), files.check(&catalog, index, None), None);
    }
}

/// For a class that is about to be rewritten. Nearly all have no site, and cost no call.
pub fn candidates(
    env: Env,
    loader: Option<Object>,
    name: &str,
    bytes: &[u8],
    is_new: bool,
) -> Option<Candidates> {
    let (catalog, known) =
        with_rewriter(|it| (it.hooks.catalog.clone(), it.hooks.subtypes.get(name).cloned()))?;
    let mut sites = catalog.naming(name);
    if loader.is_some() && !name.starts_with("java/") {
        sites.extend(catalog.by_possible_type(bytes).chain(known.into_iter().flatten()));
    }
    // A check loads classes, which no retransformation may. `wanted` has run it for the classes that
    // have sites, but others may look as if they had one by type.
    Some(check(env, &catalog, (loader, name), sites, is_new))
}

/// Checks the libraries of those sites in the class's loader, unless that has been done.
fn check(
    env: Env,
    catalog: &Catalog,
    (loader, name): (Option<Object>, &str),
    sites: Sites,
    checks_types: bool,
) -> Candidates {
    let mut id = ANY_LOADER;
    for site in sites.iter().map(|&index| &catalog.sites[index]) {
        let library = &catalog.libraries[site.library];
        let Some(marker) = library.marker.as_ref().filter(|_| !library.is_in_jdk) else { continue };
        if id == ANY_LOADER {
            id = helper::loader_id(env, loader).unwrap_or_else(|error| {
                with_rewriter(|rewriter| rewriter.hooks.left_out(name, &error.cause));
                ANY_LOADER
            });
        }
        let is_due = with_rewriter(|it| !it.hooks.is_checked(site.library, id)) == Some(true);
        if is_due && (checks_types || !site.is_by_type) && id != ANY_LOADER {
            let class = if site.is_by_type { &site.owner } else { name };
            let mut files = Files::new(|name: &str| helper::class_file(env, loader, name));
            let verdict = files.check(catalog, site.library, Some(class));
            let release = match verdict {
                Verdict::Fits(_) => None,
                // A class may name a library that its loader does not have.
                Verdict::Hidden if site.is_by_type => continue,
                _ => helper::release(env, loader, marker).ok().flatten(),
            };
            with_rewriter(|rewriter| rewriter.hooks.settle((site.library, id), verdict, release));
        }
    }
    Candidates { sites, loader: id }
}

/// The internal names of the loaded classes that need hooks.
pub fn wanted(env: Env, jvmti: Jvmti) -> Result<HashSet<String>> {
    let catalog = with_rewriter(|it| it.hooks.catalog.clone()).ok_or("tracing has ended")?;
    let mut wanted = HashSet::new();
    let mut consider = |class: Object, name: String, sites: Sites| {
        let found = check(env, &catalog, (jvmti.loader(class), &name), sites, true);
        let is_on = |hooks: &Hooks| found.sites.iter().any(|&it| hooks.is_on(it, found.loader));
        wanted.extend((with_rewriter(|it| is_on(&it.hooks)) == Some(true)).then_some(name));
        Ok(())
    };
    env.scoped(|| {
        let named = |class| Some((class, jvmti.class_name(class)?));
        let loaded: Vec<_> = jvmti.loaded_classes()?.into_iter().filter_map(named).collect();
        for (class, name) in &loaded {
            let sites = catalog.naming(name);
            if !sites.is_empty() {
                env.scoped(|| consider(*class, name.clone(), sites))?;
            }
            let Some(sites) = catalog.by_type.get(name) else { continue };
            for (subtype, _) in loaded.iter().filter(|it| env.is_assignable(it.0, *class)) {
                env.scoped(|| {
                    implementers(env, jvmti, *subtype, &catalog, sites).try_for_each(
                        |(class, name)| {
                            with_rewriter(|it| {
                                it.hooks.subtypes.entry(name.clone()).or_default().extend(sites)
                            });
                            consider(class, name, sites.clone())
                        },
                    )
                })?;
            }
        }
        Ok(())
    })?;
    Ok(wanted)
}

/// Those of a class and its superclasses that have a method at one of the sites. A class can
/// inherit such a method from one that implements nothing.
fn implementers(
    env: Env,
    jvmti: Jvmti,
    class: Object,
    catalog: &Catalog,
    sites: &Sites,
) -> impl Iterator<Item = (Object, String)> {
    let has_method = move |class: &Object| {
        // A class that is not yet linked cannot list its methods.
        let Ok(methods) = jvmti.methods(*class) else { return true };
        let mut methods = methods.iter().filter(|method| method.can_have_probes());
        methods.any(|it| {
            sites.iter().any(|&site| catalog.sites[site].matches(&it.name, &it.descriptor))
        })
    };
    let lineage = std::iter::successors(Some(class), move |&class| env.superclass(class));
    let own = lineage.filter(move |&class| jvmti.loader(class).is_some()).filter(has_method);
    own.filter_map(move |it| {
        Some((it, jvmti.class_name(it).filter(|name| !name.starts_with("java/"))?))
    })
}
