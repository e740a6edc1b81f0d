//! Where the sources, the builds and the cache of tools are.

use std::{
    env,
    path::{Path, PathBuf},
};

/// Overrides where runtimes are installed.
pub const TOOLS_VARIABLE: &str = "AJAXTRACE_TOOLS";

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

/// A temporary folder outside `/tmp`, so that a namespace with a `/tmp` of its own has it too.
pub fn scratch() -> std::io::Result<tempfile::TempDir> {
    tempfile::tempdir_in("/var/tmp")
}

pub fn tools() -> PathBuf {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let cache = || {
        variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"))
    };
    variable(TOOLS_VARIABLE).unwrap_or_else(|| cache().join("ajaxtrace"))
}
