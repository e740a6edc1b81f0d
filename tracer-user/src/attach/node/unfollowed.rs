//! Well-known packages that a Node could load, and that have no integration.

use std::{collections::BTreeMap, fs, path::Path};

use crate::{attach::bundle, process::Process};

/// Those that lie where its script or its folder would find them. Only the agent sees what is loaded.
pub fn installed(process: &Process) -> Vec<String> {
    let packages: BTreeMap<String, String> =
        serde_json::from_str(bundle::source("shared/unfollowed.json")).expect("it is tested");
    let folder = fs::read_link(process.path("cwd")).unwrap_or_default();
    let script = process.arguments().into_iter().skip(1).find(|it| !it.starts_with('-'));
    let script = folder.join(script.unwrap_or_default());
    let has = |file: &str| {
        let is_in = |folder: &Path| folder.join("node_modules").join(file).is_file();
        script.ancestors().chain(folder.ancestors()).any(is_in)
    };
    let found = || Ok(packages.into_iter().filter(|it| has(&it.1)).map(|it| it.0).collect());
    process.as_its_user(found).unwrap_or_default()
}
