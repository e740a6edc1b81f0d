//! Puts the agents where a launched program can load them.
//!
//! They stay in the user's cache. A Node or a Bun dies if it cannot read the file that it is told to
//! load, even after ajaxtrace has gone, so that one is small, and is kept where all can read it.

use std::{
    env, fs,
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::{
    attach::{bundle, jvm, launched::ADDON_NAME, lease::unfit},
    messages::refusal,
    user::User,
};

/// Only root can write here, and nothing is removed from here while any process lives.
const PUBLIC: &str = "/run/ajaxtrace-launch";
const ENTRY: &str = "launch/entry.cjs";
static ADDON: &[u8] = include_bytes!(env!("AJAXTRACE_JS_ADDON"));

/// The first of the user's cache and a folder in `/tmp` that is theirs alone, and can hold code.
pub fn cache_folder(user: Option<&User>) -> Result<PathBuf> {
    let own = || {
        let home = || Some(PathBuf::from(env::var_os("HOME")?).join(".cache"));
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home)
    };
    let cache = user.map_or_else(own, |user| Some(user.home()?.join(".cache")));
    let uid = rustix::process::geteuid().as_raw();
    let try_folder = |folder: PathBuf| {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let found = fs::symlink_metadata(&folder)?;
        ensure!(
            found.is_dir() && found.uid() == uid && found.mode() & 0o022 == 0,
            "it is not private"
        );
        let text = folder
            .to_str()
            .filter(|it| !it.contains([' ', '"', '\\', '=']))
            .context("its path is unusual")?;
        unfit(text, true).map_or(Ok(folder.clone()), |problem| Err(anyhow::anyhow!(problem)))
    };
    let mut problems = Vec::new();
    for folder in cache
        .map(|it| it.join("ajaxtrace"))
        .into_iter()
        .chain([format!("/tmp/ajaxtrace-{uid}").into()])
    {
        match try_folder(folder.clone()) {
            Ok(folder) => return Ok(folder),
            Err(error) => problems.push(format!("{}: {error}", folder.display())),
        }
    }
    let cause = format!("there is no folder for the agents: {}", problems.join("; "));
    Err(refusal(cause, "make one of those the user's own, writable, and not noexec"))
}

fn entry_text(folder: &Path) -> String {
    let literal = serde_json::json!(folder.to_string_lossy()).to_string();
    bundle::source("launch/entry.js").replace("'AGENT_FOLDER'", &literal)
}

/// The file that loads the agents in this folder. Without root, it is the one among them.
pub fn entry_for(folder: &Path) -> PathBuf {
    let text = entry_text(folder);
    let hash = data_encoding::HEXLOWER.encode(&Sha256::digest(&text)[..8]);
    let path = Path::new(PUBLIC).join(hash).with_extension("cjs");
    let publish = || -> Result<()> {
        fs::create_dir_all(PUBLIC)?;
        fs::set_permissions(PUBLIC, fs::Permissions::from_mode(0o755))?;
        let mut file = tempfile::NamedTempFile::new_in(PUBLIC)?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
        Ok(file.persist(&path).map(drop)?)
    };
    if path.exists() || publish().is_ok() { path } else { folder.join(ENTRY) }
}

/// Returns their folder, which appears whole or not at all.
pub fn agents_in(cache: &Path) -> Result<PathBuf> {
    let folder = cache.join(concat!("agents-", env!("AJAXTRACE_JS_VERSION")));
    if folder.exists() {
        return Ok(folder);
    }
    let draft = tempfile::tempdir_in(cache)?;
    let texts = bundle::FILES.iter().map(|(path, text)| ((*path).to_owned(), text.as_bytes()));
    let bundle = bundle::bundle(&["integrations/", "launch/", "rewritten/"]);
    let bundle = format!("const builtin = require; module.exports = ({bundle});");
    let entry = entry_text(&folder);
    let others = [
        (ENTRY.to_owned(), entry.as_bytes()),
        ("launch/bundle.cjs".to_owned(), bundle.as_bytes()),
        ("package.json".to_owned(), &br#"{"type": "commonjs"}"#[..]),
        (format!("launch/{ADDON_NAME}"), ADDON),
        (jvm::AGENT_NAME.to_owned(), jvm::AGENT),
    ];
    for (path, bytes) in texts.chain(others) {
        let path = draft.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(cache))?;
        fs::write(path, bytes)?;
    }
    // Another ajaxtrace may have been quicker.
    fs::rename(draft.path(), &folder)
        .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    Ok(folder)
}
