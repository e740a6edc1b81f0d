//! Installs compilers. All but Debian's packages go to the user's cache.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use anyhow::{Context, Result};
pub use testbed::install::{from_conda_forge, npm, once, packages};
use testbed::paths;

use crate::shell::{self, cargo, run};

/// The last that builds with Rust 1.95.
const BPF_LINKER: &str = "0.13.0";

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
