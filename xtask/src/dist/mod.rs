//! The tarball and the Debian package, both of one tree that is laid out as a prefix.

mod notices;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use testbed::paths;

use crate::{
    prebuilt,
    shell::{self, cargo, run},
    tools,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCS: &str = "share/doc/ajaxtrace";
/// Each shell, and where it looks in a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/ajaxtrace"),
    ("zsh", "share/zsh/site-functions/_ajaxtrace"),
    ("fish", "share/fish/vendor_completions.d/ajaxtrace.fish"),
];
/// Files and folders of the repository, and where they go. The manual's links keep working.
const COPIES: [(&str, &str); 5] = [
    ("packaging/ajaxtrace.service", "lib/systemd/system"),
    ("README.md", DOCS),
    ("LICENSE-APACHE", DOCS),
    ("LICENSE-MIT", DOCS),
    ("docs", DOCS),
];

pub fn release() -> Result<()> {
    run(cargo().args(["build", "--locked", "--release"]))?;
    pack("release", 9)?.iter().for_each(|package| println!("{}", package.display()));
    Ok(())
}

/// Packs the binary that was built with this profile. The level is gzip's.
pub fn pack(profile: &str, level: u8) -> Result<[PathBuf; 2]> {
    tools::packages(&["binutils", "dpkg-dev"])?;
    let (stage, folder) = (tempfile::tempdir()?, paths::packed(profile));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;

    let name = format!("ajaxtrace-{VERSION}-x86_64-linux");
    let (prefix, tarball) = (stage.path().join(&name), folder.join(format!("{name}.tar.gz")));
    lay_out(&paths::ajaxtrace(profile), &prefix)?;
    run(Command::new("tar")
        .args(["--create", "--sort=name", "--owner=root:0", "--group=root:0"])
        .arg(format!("--use-compress-program=gzip -n{level}"))
        .args([Path::new("--file"), &tarball, Path::new("--directory"), stage.path()])
        .arg(&name))?;

    let (root, deb) =
        (stage.path().join("root"), folder.join(format!("ajaxtrace_{VERSION}_amd64.deb")));
    make_debian(&prefix, &root)?;
    let flags = ["--root-owner-group", "-Zgzip", &format!("-z{level}"), "--build"];
    shell::output(Command::new("dpkg-deb").args(flags).args([&root, &deb]))?;
    Ok([tarball, deb])
}

/// Makes the folder that the path is in.
fn place(path: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(path.parent().context("a path without a folder")?)?;
    Ok(path)
}

/// Whatever the umask was.
fn make_readable(folder: &Path) -> Result<()> {
    run(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(folder))
}

fn lay_out(built: &Path, prefix: &Path) -> Result<()> {
    let program = place(prefix.join("bin/ajaxtrace"))?;
    run(Command::new("strip").args(["--strip-debug", "-o"]).args([&program, built]))?;
    for (shell, path) in COMPLETIONS {
        let script = shell::output(Command::new(&program).args(["completions", shell]))?;
        fs::write(place(prefix.join(path))?, script + "\n")?;
    }
    let pages = prefix.join("share/man/man1");
    fs::create_dir_all(&pages)?;
    run(Command::new(&program).arg("man-pages").arg(&pages))?;
    run(Command::new("gzip").arg("-n9").args(prebuilt::files_in(&pages)?))?;
    for (source, folder) in COPIES {
        fs::create_dir_all(prefix.join(folder))?;
        run(Command::new("cp").args(["--recursive", source]).arg(prefix.join(folder)))?;
    }
    fs::write(prefix.join(DOCS).join("copyright"), notices::all()?)?;
    make_readable(prefix)
}

/// Moves the prefix to `usr` in a package's root, and describes it.
fn make_debian(prefix: &Path, root: &Path) -> Result<()> {
    let usr = place(root.join("usr"))?;
    fs::rename(prefix, &usr)?;
    let zsh = usr.join("share/zsh");
    fs::rename(zsh.join("site-functions"), zsh.join("vendor-completions"))?;

    let control_file = place(root.join("DEBIAN/control"))?;
    let sizes = prebuilt::files_in(&usr)?.into_iter().map(|file| Ok(file.metadata()?.len()));
    let kilobytes = sizes.sum::<Result<u64>>()? / 1024;
    let control = fs::read_to_string("packaging/deb/control")?
        .replace("@VERSION@", VERSION)
        .replace("@KILOBYTES@", &kilobytes.to_string())
        .replace("@DEPENDS@", &libraries_of(&usr.join("bin/ajaxtrace"))?);
    fs::write(control_file, control)?;
    for script in ["postinst", "prerm"] {
        let copy = root.join("DEBIAN").join(script);
        fs::copy(Path::new("packaging/deb").join(script), &copy)?;
        fs::set_permissions(copy, fs::Permissions::from_mode(0o755))?;
    }
    make_readable(root)
}

/// The packages that a program needs, as a `Depends` field.
fn libraries_of(program: &Path) -> Result<String> {
    // The tool insists on a source package around it.
    let folder = tempfile::tempdir()?;
    fs::write(place(folder.path().join("debian/control"))?, "")?;
    let mut tool = Command::new("dpkg-shlibdeps");
    let line = shell::output(tool.current_dir(&folder).args(["--warnings=0", "-O"]).arg(program))?;
    Ok(line.strip_prefix("shlibs:Depends=").context("dpkg-shlibdeps found nothing")?.into())
}
