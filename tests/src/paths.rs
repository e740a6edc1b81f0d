//! Where the sources, the builds and the installed runtimes are.

use std::{
    env,
    path::{Path, PathBuf},
};

/// Overrides where runtimes are installed.
pub const TOOLS_VARIABLE: &str = "AJAXTRACE_TOOLS";
/// Debian's default JDK.
pub const SYSTEM_JDK: &str = "/usr/lib/jvm/default-java";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().map(Path::to_owned).unwrap_or_default()
}

/// Cargo's output folder, which the running program is in.
pub fn target() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    let profile =
        program.ancestors().find(|folder| folder.ends_with("debug") || folder.ends_with("release"));
    profile.and_then(Path::parent).map_or_else(|| root().join("target"), Path::to_owned)
}

pub fn ajaxtrace(profile: &str) -> PathBuf {
    target().join(profile).join("ajaxtrace")
}

/// Where the tarball and the Debian package of that build are.
pub fn packed(profile: &str) -> PathBuf {
    target().join(profile).join("dist")
}

pub fn app(path: &str) -> PathBuf {
    root().join("tests/apps").join(path)
}

pub fn built(name: &str) -> PathBuf {
    target().join("apps").join(name)
}

pub fn tools() -> PathBuf {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let cache = || {
        variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"))
    };
    variable(TOOLS_VARIABLE).unwrap_or_else(|| cache().join("ajaxtrace"))
}

pub fn jars(profile: &str) -> PathBuf {
    tools().join(format!("jars-{profile}"))
}

pub fn node_home(major: u32) -> PathBuf {
    tools().join(format!("node-{major}"))
}

pub fn node(major: u32) -> PathBuf {
    node_home(major).join("bin/node")
}

/// Bun or Deno.
pub fn launched(name: &str) -> PathBuf {
    program_of(name, name)
}

/// A program of a package from conda-forge.
pub fn program_of(package: &str, name: &str) -> PathBuf {
    tools().join(package).join("bin").join(name)
}

/// Programs from npm.
pub fn packages() -> PathBuf {
    tools().join("npm/node_modules")
}

pub fn jdk_home(major: u32) -> PathBuf {
    tools().join(format!("jdk-{major}"))
}

pub fn jdk_tool(major: u32, tool: &str) -> PathBuf {
    jdk_home(major).join("bin").join(tool)
}

pub fn system_java() -> PathBuf {
    Path::new(SYSTEM_JDK).join("bin/java")
}
