//! Stdout for a person: coloured, fitted to the width and paged. Anything else gets it plain.

pub mod progress;
mod spool;

use std::{
    env,
    io::{self, BufWriter, IsTerminal, Write},
    process::{Child, Command, Stdio},
};

use tracer_core::view::screen::Format;

use crate::output::{self, Sink};
pub use spool::Spool;

/// Colours pass, and what fits on one screen is simply printed.
const LESS: &str = "FRX";

/// Columns and rows, if stdout is a terminal that knows them.
pub fn size() -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0)?;
    Some((size.ws_col.into(), size.ws_row.into()))
}

/// How stdout takes rows. With `fits`, rows are shortened to a terminal's width.
pub fn format(fits: bool) -> Format {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
    let has_colour = io::stdout().is_terminal() && !is_set("NO_COLOR") && !is_dumb;
    Format { width: size().filter(|_| fits).map(|(columns, _)| columns), has_colour }
}

/// Dropping it waits until the pager has been quit.
pub fn open(may_page: bool) -> Sink {
    match io::stdout().is_terminal() {
        true => BufWriter::new(Box::new(Paged { may_page, pager: None })),
        false => output::stdout(),
    }
}

/// The pager starts with the first output, so that progress can be shown until then.
struct Paged {
    may_page: bool,
    pager: Option<Child>,
}

fn start_pager() -> Option<Child> {
    let mut command = match env::var("PAGER") {
        Ok(pager) if pager.trim().is_empty() => return None,
        Ok(pager) => {
            let mut shell = Command::new("sh");
            // A pager that is not installed must not swallow the output.
            shell.arg("-c").arg(format!("{pager}\n[ $? -ne 127 ] || exec cat"));
            shell
        }
        Err(_) if env::var("TERM").is_ok_and(|term| term != "dumb") => Command::new("less"),
        Err(_) => return None,
    };
    command.env("LESS", format!("-{LESS} {}", env::var("LESS").unwrap_or_default()));
    let pager = command.stdin(Stdio::piped()).spawn().ok()?;
    // Ctrl-C is the pager's now. If we died of it, the shell and the pager would share the screen.
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    Some(pager)
}

impl Write for Paged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        progress::end();
        if std::mem::take(&mut self.may_page) {
            self.pager = start_pager();
        }
        match self.pager.as_mut().and_then(|pager| pager.stdin.as_mut()) {
            Some(pager) => pager.write(bytes),
            None => io::stdout().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

impl Drop for Paged {
    fn drop(&mut self) {
        if let Some(pager) = &mut self.pager {
            let _ = pager.wait();
        }
    }
}
