//! What the recorder does at a throw.

use core::cell::Cell;

use super::{Recorder, Recording, tell};
use crate::{arch::Frame, posix, throws::Exception, v8::Position};

impl Recorder {
    /// Which calls it ends is seen only later, but they end now. Returns where the exception is,
    /// if it is still to be read.
    pub fn on_throw(&mut self, from: Frame, calls: Recording) -> Option<&'static Cell<usize>> {
        self.catch_up(self.frames.callers_of(from), calls);
        self.thrown_at = calls.as_mut().map(|calls| calls.clock.now());
        self.thrown_at.and(self.frames.0.last())?;
        self.throws.begin(self.isolate, self.last_serial)
    }

    pub fn add_exception(
        &mut self,
        exception: Exception,
        (start, has_trace): (u64, bool),
        calls: Recording,
    ) {
        let (time, track) = ((start, posix::monotonic()), self.track.batch.track);
        if let Some((id, Position { script, line, column })) =
            self.throws.add(exception, time, &mut self.functions)
        {
            let place = format_args!(r#""script":{script},"line":{line},"column":{column}"#);
            tell(calls, format_args!(r#"{{"type":"thrown","track":{track},"id":{id},{place}}}"#));
        } else if !has_trace && !core::mem::replace(&mut self.throws.has_skipped, true) {
            let name = "the lines of some exceptions";
            let reason = "so many were thrown that finding them all would have slowed it";
            tell(
                calls,
                format_args!(
                    r#"{{"type":"skipped","code":"limit","name":"{name}","reason":"{reason}"}}"#
                ),
            );
        }
    }
}
