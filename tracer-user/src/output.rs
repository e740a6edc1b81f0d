//! Where results go: stdout, and files that replace old ones only once there is something to keep.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    os::unix::fs::fchown,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::fs::FileType;
use tempfile::TempPath;

use crate::user::User;

const BUFFER: usize = 64 << 10;

pub type Sink = BufWriter<Box<dyn Write + Send>>;

pub fn stdout() -> Sink {
    BufWriter::with_capacity(BUFFER, Box::new(io::stdout()))
}

pub fn stdout_is_file() -> bool {
    rustix::fs::fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file())
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// A file under a temporary name, which is removed unless it is published.
pub struct Destination {
    path: PathBuf,
    temporary: Option<TempPath>,
    /// `None` for stdout, a pipe or a device.
    file: Option<File>,
}

impl Destination {
    /// The file has mode 0600, and under sudo belongs to the calling user.
    pub fn create(path: &Path) -> Result<(Self, Sink)> {
        let mut destination = Self { path: path.to_owned(), temporary: None, file: None };
        if is_stdout(path) {
            return Ok((destination, stdout()));
        }
        let file = destination.open().with_context(|| destination.failure())?;
        Ok((destination, BufWriter::with_capacity(BUFFER, Box::new(file))))
    }

    fn open(&mut self) -> io::Result<File> {
        let folder =
            self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        // A device or a pipe is written to, never replaced. `/dev/stdout` may lead to a plain file.
        let is_device_name =
            folder == Path::new("/dev") || fs::canonicalize(folder)?.starts_with("/proc");
        if is_device_name || fs::metadata(&self.path).is_ok_and(|existing| !existing.is_file()) {
            return File::options().append(true).open(&self.path);
        }
        let (file, temporary) =
            tempfile::Builder::new().prefix(".ajaxtrace").tempfile_in(folder)?.into_parts();
        if let Some(user) = User::behind_sudo() {
            // Some file systems have no owners.
            let _ = fchown(&file, Some(user.uid.as_raw()), Some(user.gid.as_raw()));
        }
        (self.temporary, self.file) = (Some(temporary), Some(file.try_clone()?));
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// To read back what was written, whatever has become of its name.
    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    pub fn is_published(&self) -> bool {
        self.temporary.is_none()
    }

    /// Gives the file its name. Renaming follows no link that someone planted there.
    pub fn publish(&mut self) -> Result<()> {
        let Some(temporary) = self.temporary.take() else { return Ok(()) };
        temporary.persist(&self.path).map_err(|failed| failed.error).with_context(|| self.failure())
    }

    pub fn failure(&self) -> String {
        match is_stdout(&self.path) {
            true => "cannot write to stdout".into(),
            false => format!("cannot write {}", self.path.display()),
        }
    }
}
