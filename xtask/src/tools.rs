//! Installs runtimes and compilers. All but Debian's packages go to the user's cache.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use testbed::paths;

use crate::shell::{self, cargo, run};

/// The last that builds with Rust 1.95.
const BPF_LINKER: &str = "0.13.0";
const MICROMAMBA: &str =
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64";

pub fn packages(names: &[&str]) -> Result<()> {
    run(Command::new("scripts/install-packages.sh").args(names))
}

/// Runs `install` unless it has finished before. What an interrupted run left is removed.
pub fn once(folder: &Path, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let stamp = folder.join(".installed");
    if !stamp.exists() {
        eprintln!("Installing {}", folder.display());
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(paths::tools())?;
        install()?;
        fs::write(stamp, "")?;
    }
    Ok(())
}

fn micromamba() -> Result<PathBuf> {
    if let Some(installed) = shell::on_path("micromamba") {
        return Ok(installed);
    }
    let folder = paths::tools().join("micromamba");
    let program = folder.join("micromamba");
    once(&folder, || {
        packages(&["curl", "ca-certificates"])?;
        run(Command::new("curl")
            .args(["--fail", "--location", "--create-dirs", MICROMAMBA, "--output"])
            .arg(&program))
        .context("cannot fetch micromamba; install it, and run this again")?;
        Ok(fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?)
    })?;
    Ok(program)
}

pub fn from_conda_forge(folder: &Path, package: &str) -> Result<()> {
    once(folder, || {
        let options = ["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"];
        run(Command::new(micromamba()?).args(options).arg(folder).arg(package))
    })
}

/// Debian's own Node lacks the symbols that attaching needs.
pub fn node(major: u32) -> Result<PathBuf> {
    from_conda_forge(&paths::node_home(major), &format!("nodejs={major}"))?;
    Ok(paths::node(major))
}

/// With Node 24 first on its path.
pub fn npm() -> Result<Command> {
    let (bin, path) = (node(24)?.with_file_name(""), env::var_os("PATH").unwrap_or_default());
    let mut npm = Command::new("npm");
    npm.env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?);
    Ok(npm)
}

pub fn npm_packages(names: &[&str]) -> Result<()> {
    let folder = paths::packages().with_file_name("");
    once(&folder, || {
        run(npm()?
            .args(["install", "--silent", "--ignore-scripts", "--prefix"])
            .arg(&folder)
            .args(names))
    })
}

/// Bun and Deno.
pub fn launched() -> Result<()> {
    testbed::LAUNCHED.into_iter().try_for_each(|(name, version)| {
        from_conda_forge(&paths::tools().join(name), &format!("{name}={version}"))
    })
}

/// PostgreSQL and nginx. Debian's packages would start as services.
pub fn servers() -> Result<()> {
    ["postgresql", "nginx"]
        .into_iter()
        .try_for_each(|name| from_conda_forge(&paths::tools().join(name), name))
}

pub fn jdk(major: u32) -> Result<()> {
    from_conda_forge(&paths::jdk_home(major), &format!("openjdk={major}"))
}

/// What builds eBPF programs with the stable compiler.
pub struct BpfToolchain {
    pub linker_folder: PathBuf,
    /// The source of `core`, which has no prebuilt form for this target.
    pub library_source: PathBuf,
}

pub fn bpf_toolchain() -> Result<BpfToolchain> {
    let sysroot = PathBuf::from(shell::output(Command::new("rustc").args(["--print", "sysroot"]))?);
    let about = shell::output(Command::new("rustc").arg("-vV"))?;
    let field = |name: &str| {
        about.lines().find_map(|line| line.strip_prefix(name)).context("rustc -vV has changed")
    };
    let (release, llvm) =
        (field("release: ")?, field("LLVM version: ")?.split('.').next().unwrap_or_default());

    let mut library_source = sysroot.join("lib/rustlib/src/rust/library");
    if !library_source.exists() {
        let folder = paths::tools().join(format!("rust-src-{release}"));
        from_conda_forge(&folder, &format!("rust-src={release}"))?;
        library_source = folder.join("lib/rustlib/src/rust/library");
    }

    // The linker must use the compiler's own LLVM, to read its bitcode.
    let folder = paths::tools().join(format!("bpf-linker-{BPF_LINKER}-{release}"));
    once(&folder, || {
        let is_llvm = |path: &PathBuf| path.to_string_lossy().contains("/libLLVM.so.");
        let mut libraries = fs::read_dir(sysroot.join("lib"))?.flatten().map(|entry| entry.path());
        let library =
            libraries.find(is_llvm).context("this Rust has no libLLVM; install it with rustup")?;
        let links = folder.join("llvm/lib");
        fs::create_dir_all(&links)?;
        symlink(&library, links.join("libLLVM.so"))?;
        symlink(&library, links.join(library.file_name().unwrap_or_default()))?;
        run(cargo()
            .env("LLVM_PREFIX", folder.join("llvm"))
            .args([
                "install",
                "--quiet",
                "--locked",
                "--debug",
                &format!("bpf-linker@{BPF_LINKER}"),
            ])
            .args(["--no-default-features", "--features", &format!("llvm-{llvm}"), "--root"])
            .arg(&folder))
    })?;
    Ok(BpfToolchain { linker_folder: folder.join("bin"), library_source })
}
