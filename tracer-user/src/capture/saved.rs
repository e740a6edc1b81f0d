//! A file that a capture writes. If it is a pipe, its reader cannot hold the other outputs up.

use std::{path::Path, sync::atomic::AtomicBool};

use anyhow::{Context, Result, ensure};

use super::outlet::Outlet;
use crate::output::{self, Destination, Sink};

/// Why a part of such an output is missing.
pub const UNREAD: &str = "the pipe that it went to was not read in time";

pub struct Saved {
    pub destination: Destination,
    outlet: Option<Outlet>,
}

impl Saved {
    pub fn create(path: &Path, is_only_output: bool) -> Result<(Self, Sink)> {
        let (destination, sink) = Destination::create(path)?;
        if destination.file().is_some() {
            return Ok((Self { destination, outlet: None }, sink));
        }
        let is_file = match output::is_stdout(path) {
            true => output::stdout_is_file(),
            false => path.is_file(),
        };
        let (outlet, sink) = Outlet::before(sink, is_only_output || is_file)?;
        Ok((Self { destination, outlet: Some(outlet) }, sink))
    }

    pub fn has_room(&mut self) -> bool {
        self.outlet.as_mut().is_none_or(Outlet::has_room)
    }

    pub fn check(&self) -> std::io::Result<()> {
        self.outlet.as_ref().map_or(Ok(()), |outlet| outlet.spool.check())
    }

    pub fn finish(&self, is_hurried: &AtomicBool) -> Result<()> {
        let Some(outlet) = &self.outlet else { return Ok(()) };
        let failure = || self.destination.failure();
        let is_whole = outlet.finish(is_hurried).with_context(failure)?;
        ensure!(is_whole, "{}: nobody read it, so it is cut short", failure());
        Ok(())
    }
}
