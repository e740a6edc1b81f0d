//! Joins the agent's checked-in classes, in the order of their sources' names.

use std::{collections::BTreeSet, env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../prebuilt");
    let files = fs::read_dir("../prebuilt")?.flatten().map(|entry| entry.path());
    let mut all = Vec::new();
    for file in BTreeSet::from_iter(files.filter(|it| it.extension() == Some("classes".as_ref()))) {
        // The first line is the hash of the source, which the build of ajaxtrace checks.
        all.extend(fs::read(file)?.into_iter().skip_while(|&byte| byte != b'\n').skip(1));
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("agent.classes"), all)?)
}
