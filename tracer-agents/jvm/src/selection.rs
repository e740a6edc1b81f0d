//! Which classes are the application's, and which methods open a flow. Names here are dotted.

use std::collections::BTreeSet;

use tracer_classfile::agent::library_packages;
use tracer_common::protocol::control::Settings;
use wildmatch::WildMatch;

/// Parts of the names of classes that are made at run time, and only pass calls on.
const GENERATED: &[&str] = &[
    "$$EnhancerBy",
    "$$FastClassBy",
    "$$Lambda",
    "$$SpringCGLIB$$",
    "$ByteBuddy$",
    "$HibernateProxy",
    "$Proxy",
    "$quarkusrestinvoker$",
    ".reflect.Generated",
];
/// Quarkus writes these into the application's packages.
const GENERATED_ENDS: &[&str] = &["_Bean", "_ClientProxy", "_Subclass"];
/// Where a build puts the libraries that it has copied into the application's packages.
const SHADED: &[&str] = &[".relocated.", ".repackaged.", ".shade.", ".shaded.", ".shadow."];
/// Packages beneath which unrelated people have theirs.
const HOSTS: &[&str] = &[
    "com.github",
    "com.gitlab",
    "io.github",
    "io.gitlab",
    "net.sf",
    "net.sourceforge",
    "org.codehaus",
];

pub struct Selection {
    include: Vec<WildMatch>,
    replaces_default: bool,
    exclude: Vec<WildMatch>,
    roots: Vec<WildMatch>,
    values: Vec<WildMatch>,
    /// Packages that are the application's even in a jar.
    packages: BTreeSet<String>,
}

pub fn package_of(class: &str) -> &str {
    class.rsplit_once('.').map_or("", |(package, _)| package)
}

fn without_package(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

pub fn is_servlet_type(class: &str) -> bool {
    class.ends_with("Servlet")
}

fn is_generated(class: &str) -> bool {
    GENERATED.iter().any(|part| match class.split_once(part) {
        // `$Proxy12` is the JDK's, but `Outer$ProxyFactory` is somebody's own.
        Some((_, rest)) if *part == "$Proxy" => rest.parse::<u32>().is_ok(),
        found => found.is_some(),
    }) || GENERATED_ENDS.iter().any(|end| class.ends_with(end))
}

/// Whether all that lies beneath a package is likely to be one team's.
fn is_one_teams(package: &str) -> bool {
    let holds = |library: &str| library.strip_prefix(package).is_some_and(|it| it.starts_with('.'));
    // As in `uk.co` and `au.com`.
    let is_country = package
        .split_once('.')
        .is_none_or(|(_, rest)| ["ac", "co", "com", "gov", "org"].contains(&rest));
    !is_country && !HOSTS.contains(&package) && !library_packages().any(holds)
}

fn is_librarys(class: &str) -> bool {
    library_packages().any(|package| class.starts_with(package))
}

fn is_shaded(class: &str) -> bool {
    SHADED.iter().any(|part| class.contains(part))
}

/// Whether a code source's path is a folder of classes, on disk or inside an archive.
fn is_class_folder(location: &str) -> bool {
    let trimmed = location.trim_end_matches(['/', '!']);
    let is_packaged =
        ["WEB-INF/classes", "BOOT-INF/classes"].iter().any(|end| trimmed.ends_with(end));
    is_packaged
        || (location.ends_with('/') && !location.contains("!/") && !trimmed.ends_with(".jar"))
}

impl Selection {
    pub fn new(settings: &Settings) -> Self {
        let compile = |globs: &[String]| globs.iter().map(|glob| WildMatch::new(glob)).collect();
        Self {
            include: compile(&settings.include),
            replaces_default: settings.replaces_default,
            exclude: compile(&settings.exclude),
            roots: compile(&settings.roots),
            values: compile(&settings.values),
            packages: BTreeSet::new(),
        }
    }

    /// Whether it matters where a class came from, and whether it is a servlet.
    pub fn is_default_rule(&self) -> bool {
        !self.replaces_default
    }

    pub fn could_adopt(&self, class: &str) -> bool {
        self.is_default_rule() && !is_librarys(class) && !self.packages.contains(package_of(class))
    }

    /// Takes the package of a main class or servlet for the application's. Returns if it is new.
    pub fn adopt(&mut self, class: &str) -> bool {
        self.could_adopt(class) && self.packages.insert(package_of(class).to_owned())
    }

    /// The same, and with the package above, where the application's other modules are.
    pub fn adopt_with_siblings(&mut self, class: &str) -> bool {
        let (is_new, above) = (self.adopt(class), package_of(package_of(class)));
        if is_new && is_one_teams(above) {
            self.packages.insert(above.to_owned());
        }
        is_new
    }

    /// Quarkus has the application's own jar in this folder, and moves some of its classes to another.
    pub fn adopt_by_location(&mut self, class: &str, location: Option<&str>) -> bool {
        let is_own = location.is_some_and(|it| it.contains("/quarkus-app/app/"));
        is_own && !self.is_in_adopted_package(class) && self.adopt(class)
    }

    /// Whether a class that is not selected has the application's organisation.
    pub fn looks_like_own(&self, class: &str) -> bool {
        let organisation = class.match_indices('.').nth(1).map_or("", |(end, _)| &class[..end]);
        let is_its =
            |own: &String| own.strip_prefix(organisation).is_some_and(|it| it.starts_with('.'));
        is_one_teams(organisation)
            && self.packages.iter().any(is_its)
            && !(is_shaded(class) || is_generated(class) || self.excludes(class))
    }

    fn excludes(&self, class: &str) -> bool {
        self.exclude.iter().any(|glob| glob.matches(class))
    }

    pub fn selects(&self, class: &str, location: Option<&str>) -> bool {
        let is_applications = || {
            (self.is_in_adopted_package(class) && !is_shaded(class))
                || class.starts_with("org.apache.jsp.")
                || location.is_some_and(is_class_folder)
        };
        let chosen = self.include.iter().any(|glob| glob.matches(class))
            || self.is_default_rule() && is_applications();
        chosen && !is_generated(class) && !self.excludes(class)
    }

    fn is_in_adopted_package(&self, class: &str) -> bool {
        let mut outer = class.match_indices('.').map(|(end, _)| &class[..end]);
        self.packages.contains(package_of(class)) || outer.any(|name| self.packages.contains(name))
    }

    /// A cheap test that is true at least for every class that has a root.
    pub fn may_have_roots(&self, class: &str) -> bool {
        self.roots.iter().any(|glob| {
            let pattern = glob.pattern();
            let literal = pattern.split(['*', '?']).next().unwrap_or_default();
            let fits = |name: &str| name.starts_with(literal) || literal.starts_with(name);
            fits(class) || fits(without_package(class))
        })
    }

    /// The `--java-root` patterns that name this method or its whole class, with or without the
    /// package.
    pub fn roots_matching(&self, class: &str, method: &str) -> impl Iterator<Item = String> {
        let name = format!("{class}.{method}");
        let (short, end) = (class.len() - without_package(class).len(), class.len());
        let matches = move |glob: &&WildMatch| {
            [&name, class, &name[short..], &name[short..end]].iter().any(|it| glob.matches(it))
        };
        self.roots.iter().filter(matches).map(WildMatch::pattern)
    }

    /// The method's name alone will do too, as it does for JavaScript.
    pub fn has_values(&self, class: &str, method: &str) -> bool {
        self.values.iter().any(|glob| {
            let of = |class| glob.matches(&format!("{class}.{method}"));
            glob.matches(method) || of(class) || of(without_package(class))
        })
    }

    pub fn includes_matching(&self, class: &str) -> impl Iterator<Item = String> {
        self.include.iter().filter(|glob| glob.matches(class)).map(WildMatch::pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_of_classes_are_the_application_and_jars_are_not() {
        let selection = Selection::new(&Settings::default());
        for (location, selected) in [
            ("/srv/app/classes/", true),
            ("/tomcat/webapps/shop/WEB-INF/classes/", true),
            ("file:/srv/app.jar!/BOOT-INF/classes!/", true),
            ("nested:/srv/app.jar/!BOOT-INF/classes/!/", true),
            ("nested:/srv/app.jar/!BOOT-INF/lib/jackson.jar!/", false),
            ("file:/srv/shop.war*/WEB-INF/lib/guava.jar!/", false),
            ("/srv/lib/guava.jar", false),
        ] {
            assert_eq!(selection.selects("a.B", Some(location)), selected, "{location}");
        }
    }

    #[test]
    fn a_main_class_brings_its_packages_unless_it_is_a_framework() {
        let mut selection = Selection::new(&Settings::default());
        assert!(!selection.adopt("org.apache.catalina.startup.Bootstrap"));
        assert!(selection.adopt("com.acme.Main"));
        assert!(selection.selects("com.acme.store.Users$ProxyFactory", None));
        assert!(!selection.selects("com.acme.Users$$SpringCGLIB$$0", None));
        assert!(!selection.selects("com.acme.$Proxy12", None));
        assert!(!selection.selects("com.acmecorp.Users", None));
    }

    #[test]
    fn sibling_modules_are_picked_and_the_rest_of_their_organisation_is_named() {
        for (main, class, is_picked, is_named) in [
            ("com.acme.shop.web.Main", "com.acme.shop.domain.Order", true, false),
            ("com.acme.shop.web.Main", "com.acme.billing.Invoice", false, true),
            ("com.acme.shop.web.Main", "com.acme.shop.shaded.guava.Lists", false, false),
            ("com.acme.shop.web.Main", "com.acme.shop.domain.Orders_ClientProxy", false, false),
            ("com.acme.Main", "com.other.Parser", false, false),
            ("io.github.ann.Main", "io.github.bob.Parser", false, false),
            ("uk.co.acme.Main", "uk.co.other.Parser", false, false),
            ("org.apache.kafka.Kafka", "org.apache.commons.Lists", false, false),
            (
                "org.springframework.samples.petclinic.Main",
                "org.springframework.core.A",
                false,
                false,
            ),
        ] {
            let mut selection = Selection::new(&Settings::default());
            selection.adopt_with_siblings(main);
            let picks = selection.selects(class, Some("/lib/other.jar"));
            assert_eq!(
                (picks, !picks && selection.looks_like_own(class)),
                (is_picked, is_named),
                "{class}"
            );
        }
    }

    #[test]
    fn an_include_adds_to_the_rule_or_replaces_it_and_an_exclude_wins() {
        let (include, exclude) = (vec!["lib.*".into()], vec!["*Test".into()]);
        let added = Settings { include, exclude, ..Settings::default() };
        for (class, location) in [("lib.a.Parser", "/lib.jar"), ("app.Main", "/classes/")] {
            assert!(Selection::new(&added).selects(class, Some(location)));
        }
        let selection = Selection::new(&Settings { replaces_default: true, ..added });
        assert!(selection.selects("lib.a.Parser", Some("/lib.jar")));
        assert!(!selection.selects("lib.ParserTest", Some("/lib.jar")));
        assert!(!selection.selects("app.Main", Some("/classes/")));
    }
}
