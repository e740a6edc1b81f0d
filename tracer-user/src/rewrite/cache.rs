//! Keeps each source's plan in a file that is named for the source's hash.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::probes::Plan;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// It only saves time, so none of its failures is an error.
pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn open(folder: &Path) -> Self {
        let _ = fs::create_dir_all(folder);
        Self { folder: folder.to_owned() }
    }

    pub fn remove_old(&self) {
        let is_old = |entry: &fs::DirEntry| {
            let written = entry.metadata().and_then(|it| it.modified());
            written.is_ok_and(|time| time + KEPT_FOR < SystemTime::now())
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter(is_old).for_each(|entry| drop(fs::remove_file(entry.path())));
    }

    pub fn get(&self, hash: &str) -> Option<Plan> {
        let bytes = fs::read(self.folder.join(hash)).ok()?;
        let (checksum, encoded) = bytes.split_first_chunk()?;
        (crc32fast::hash(encoded).to_le_bytes() == *checksum)
            .then(|| postcard::from_bytes(encoded).ok())?
    }

    pub fn put(&self, hash: &str, plan: &Plan) -> Option<()> {
        let encoded = postcard::to_stdvec(plan).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder).ok()?;
        file.write_all(&[&crc32fast::hash(&encoded).to_le_bytes()[..], &encoded].concat()).ok()?;
        file.persist(self.folder.join(hash)).map(drop).ok()
    }
}
