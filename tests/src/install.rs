//! Installs runtimes and libraries into the user's cache, each when it is first asked for.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::paths;

const MICROMAMBA: &str =
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64";

pub fn run(command: &mut Command) -> Result<()> {
    let status =
        command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// From Debian.
pub fn packages(names: &[&str]) -> Result<()> {
    // The lock also keeps two tests from running apt at once.
    static INSTALLED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut installed = INSTALLED.lock().expect("nothing in here panics");
    if !names.iter().all(|name| installed.iter().any(|it| it == name)) {
        run(Command::new(paths::root().join("scripts/install-packages.sh")).args(names))?;
        installed.extend(names.iter().map(|name| name.to_string()));
    }
    Ok(())
}

/// Every file at or beneath a path, in a fixed order, except hidden ones.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.extend(files_in(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

pub fn java_sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = files_in(folder)?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "java"));
    Ok(files)
}

/// Runs `install` unless it has finished before.
pub fn once(folder: &Path, install: impl FnOnce() -> Result<()>) -> Result<()> {
    unless_stamped(folder, ".installed", "", install)
}

/// Runs `build` unless `folder` was last built from these very files and folders.
pub fn unless_current(
    folder: &Path,
    sources: &[PathBuf],
    build: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut hash = Sha256::new();
    for source in sources {
        files_in(source)?.iter().try_for_each(|file| fs::read(file).map(|it| hash.update(it)))?;
    }
    unless_stamped(folder, ".sources", &format!("{:x}", hash.finalize()), build)
}

/// Makes the folder anew, unless its file `stamp` holds `text`.
fn unless_stamped(
    folder: &Path,
    stamp: &str,
    text: &str,
    make: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let is_done = || fs::read_to_string(folder.join(stamp)).is_ok_and(|old| old == text);
    if is_done() {
        return Ok(());
    }
    // Tests run side by side, and two checkouts may share the cache.
    let lock_file = paths::tools().join(folder.file_name().unwrap_or_default());
    let lock_file = lock_file.with_added_extension("lock");
    fs::create_dir_all(paths::tools())?;
    let lock = fs::File::open(&lock_file).or_else(|_| fs::File::create(&lock_file))?;
    lock.lock()?;
    if !is_done() {
        eprintln!("Installing {}", folder.display());
        let _ = fs::remove_dir_all(folder);
        make()?;
        fs::write(folder.join(stamp), text)?;
        // Tests run under sudo, and what they install is still the user's to delete.
        if let Ok(user) = env::var("SUDO_UID") {
            run(Command::new("chown").args(["-Rh", &user]).arg(folder))?;
        }
    }
    Ok(())
}

fn micromamba() -> Result<PathBuf> {
    if let Some(installed) = on_path("micromamba") {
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

/// A program from conda-forge, as in `("nodejs=22.17", "node")`.
pub fn program(package: &str, name: &str) -> Result<PathBuf> {
    let folder = paths::tools().join(package.replace('=', "-"));
    from_conda_forge(&folder, package)?;
    Ok(folder.join("bin").join(name))
}

/// Returns its home.
pub fn node(major: u32) -> Result<PathBuf> {
    let home = paths::tools().join(format!("node-{major}"));
    from_conda_forge(&home, &format!("nodejs={major}")).map(|()| home)
}

/// Returns its home.
pub fn jdk(major: u32) -> Result<PathBuf> {
    let home = paths::tools().join(format!("jdk-{major}"));
    from_conda_forge(&home, &format!("openjdk={major}")).map(|()| home)
}

/// Returns the home of Debian's default JDK.
pub fn system_jdk() -> Result<PathBuf> {
    packages(&["default-jdk-headless"]).map(|()| "/usr/lib/jvm/default-java".into())
}

pub fn maven() -> Result<Command> {
    packages(&["maven"])?;
    let mut maven = Command::new("mvn");
    maven.env("JAVA_HOME", system_jdk()?).args(["--batch-mode", "--quiet"]);
    Ok(maven)
}

/// A `PATH` on which the programs beside this one come first.
pub fn path_with(program: &Path) -> Result<std::ffi::OsString> {
    let (first, rest) = (program.with_file_name(""), env::var_os("PATH").unwrap_or_default());
    Ok(env::join_paths([first].into_iter().chain(env::split_paths(&rest)))?)
}

/// With Node 24 first on its path.
pub fn npm() -> Result<Command> {
    let mut npm = Command::new("npm");
    npm.env("PATH", path_with(&node(24)?.join("bin/node"))?);
    Ok(npm)
}

/// A folder in the cache for this very set of packages.
fn folder_for(registry: &str, names: &[&str]) -> PathBuf {
    let first = names[0].replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "-");
    let hash = format!("{:x}", Sha256::digest(names.join(" ")));
    paths::tools().join(format!("{registry}-{first}-{}", &hash[..8]))
}

/// Returns the `node_modules` that holds these packages, each given as `name@version`.
pub fn from_npm(names: &[&str]) -> Result<PathBuf> {
    let folder = folder_for("npm", names);
    once(&folder, || {
        let options = ["--no-audit", "--no-fund", "--ignore-scripts", "--legacy-peer-deps"];
        run(npm()?
            .args(["install", "--loglevel=error"])
            .args(options)
            .arg("--prefix")
            .arg(&folder)
            .args(names))
    })?;
    Ok(folder.join("node_modules"))
}

/// Returns a class path of these artifacts, each given as `group:name:version[:classifier]`, and
/// of all that they depend on.
pub fn from_maven(artifacts: &[&str]) -> Result<PathBuf> {
    let folder = folder_for("maven", artifacts);
    once(&folder, || {
        let element = |(tag, text)| format!("<{tag}>{text}</{tag}>");
        let fields = |artifact: &str| -> String {
            let tags = ["groupId", "artifactId", "version", "classifier"];
            tags.into_iter().zip(artifact.split(':').map(str::to_owned)).map(element).collect()
        };
        let dependencies = artifacts.iter().map(|it| element(("dependency", fields(it))));
        let project = element(("modelVersion", "4.0.0".into()))
            + &fields("com.example:jars:1")
            + &element(("dependencies", dependencies.collect()));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("pom.xml"), element(("project", project)))?;
        let goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
        run(maven()?.current_dir(&folder).args(["-DoutputDirectory=.", goal]))
    })?;
    Ok(folder.join("*"))
}

/// Compiles the Java sources in a folder of `tests/apps`, for JDK `release` and later. Returns a
/// class path of the result and the `libraries`.
pub fn compile(app: &str, release: u32, libraries: &[&str], flags: &[&str]) -> Result<String> {
    compile_folder(&app.replace('/', "-"), &paths::app(app), release, libraries, flags)
}

/// The same for any folder. The result's folder starts with `name`.
pub fn compile_folder(
    name: &str,
    folder: &Path,
    release: u32,
    libraries: &[&str],
    flags: &[&str],
) -> Result<String> {
    let jars = if libraries.is_empty() { PathBuf::new() } else { from_maven(libraries)? };
    let sources = java_sources(folder)?;
    let mut hash = Sha256::new_with_prefix(format!("{release} {libraries:?} {flags:?}"));
    sources.iter().try_for_each(|source| fs::read(source).map(|text| hash.update(text)))?;
    let classes = paths::built(&format!("{name}-{:.8x}", hash.finalize()));
    once(&classes, || {
        fs::create_dir_all(&classes)?;
        run(Command::new(jdk(if release <= 17 { 17 } else { 25 })?.join("bin/javac"))
            .args(["-g", "-proc:none", "-Xlint:-options", "-encoding", "UTF-8"])
            .arg(format!("--release={release}"))
            .args(flags)
            .args(["-cp".as_ref(), jars.as_os_str(), "-d".as_ref(), classes.as_os_str()])
            .args(&sources))
    })?;
    let jars = if libraries.is_empty() { String::new() } else { format!(":{}", jars.display()) };
    Ok(format!("{}{jars}", classes.display()))
}
