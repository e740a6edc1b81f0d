//! A line on stderr that says how far a long read has come, if stderr is a terminal.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use tracer_core::input::Progress;

/// Work that is shorter than this shows nothing.
const INTERVAL: Duration = Duration::from_millis(300);

#[derive(PartialEq)]
enum Line {
    Ended,
    Waiting,
    Shown,
}

static LINE: Mutex<Line> = Mutex::new(Line::Ended);

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn begin() -> Arc<Progress> {
    let progress = Arc::<Progress>::default();
    if io::stderr().is_terminal() {
        *line() = Line::Waiting;
        let progress = progress.clone();
        thread::spawn(move || while show_later(&progress) {});
    }
    progress
}

fn show_later(progress: &Progress) -> bool {
    thread::sleep(INTERVAL);
    let mut line = line();
    if *line == Line::Ended {
        return false;
    }
    *line = Line::Shown;
    let words = match progress.so_far() {
        (read, Some(total)) => format!("{}%", 100 * read / total.max(1)),
        (read, None) => format!("{} MB", read >> 20),
    };
    write!(io::stderr(), "Reading: {words}\x1b[K\r").is_ok()
}

/// Takes the line away for good, since something else is about to be printed.
pub fn end() {
    if std::mem::replace(&mut *line(), Line::Ended) == Line::Shown {
        let _ = write!(io::stderr(), "\x1b[K");
    }
}
