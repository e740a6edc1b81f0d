//! What goes to stderr: progress, warnings, and errors with their remedies.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use tracer_core::model::text::{counted, printable};

use crate::terminal::Spool;

/// What may wait for stderr's reader during a capture.
const MAX_BACKLOG: u64 = 1 << 20;
/// A message waits this long to be written, which keeps its place among other output.
const MOMENT: Duration = Duration::from_millis(100);
/// At the end, a reader that has taken nothing for this long is not waited for.
pub const TIMEOUT: Duration = Duration::from_secs(2);

static SPOOL: OnceLock<Spool> = OnceLock::new();
static UNSAID: AtomicU64 = AtomicU64::new(0);

/// A cause that the user can do something about.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    cause: String,
    help: String,
    is_temporary: bool,
}

pub fn refusal(cause: impl Into<String>, help: impl Into<String>) -> anyhow::Error {
    Refusal { cause: cause.into(), help: help.into(), is_temporary: false }.into()
}

/// Of an attach that has changed nothing, and may work if it is tried again later.
pub fn temporary_refusal(cause: String, help: &str) -> anyhow::Error {
    Refusal { cause, help: help.into(), is_temporary: true }.into()
}

pub fn is_temporary(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.is_temporary)
}

pub fn help_for(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.help.as_str())
}

/// From now on nothing waits for stderr to be read, least of all a target that is to be restored.
pub fn never_block() -> io::Result<()> {
    let spool = Spool::start(io::stderr())?;
    SPOOL.get_or_init(|| spool);
    Ok(())
}

/// Waits for the messages to be written. `gives_up` is told for how long none has been.
pub fn settle(gives_up: impl FnMut(Duration) -> bool) {
    Stderr::put(b"");
    SPOOL.get().map(|spool| spool.wait(0, gives_up));
}

/// Writing to it never fails: a closed stderr is no reason to stop.
pub struct Stderr;

impl Stderr {
    pub fn put(bytes: &[u8]) {
        let Some(mut spool) = SPOOL.get().cloned() else {
            return drop(io::stderr().write_all(bytes));
        };
        let (backlog, began) = (spool.backlog(), Instant::now());
        if backlog > MAX_BACKLOG {
            UNSAID.fetch_add((!bytes.is_empty()).into(), Ordering::Relaxed);
            return;
        }
        if let count @ 1.. = UNSAID.swap(0, Ordering::Relaxed) {
            let messages = counted(count, "message", "messages");
            let warning = format!("warning: left out {messages}, as stderr was not read in time\n");
            let _ = spool.write_all(warning.as_bytes());
        }
        if spool.write_all(bytes).is_ok() && backlog == 0 {
            spool.wait(0, |_| began.elapsed() > MOMENT);
        }
    }
}

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Self::put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn say(line: impl Display) {
    crate::terminal::progress::end();
    Stderr::put(format!("{line}\n").as_bytes());
}

pub fn warn(warning: impl Display) {
    say(format_args!("warning: {warning}"));
}

/// A cause may quote the target, so it is made printable.
pub fn error(error: &anyhow::Error) {
    say(format_args!("error: {}", printable(&format!("{error:#}"))));
    if let Some(help) = help_for(error) {
        say(format_args!("  help: {}", printable(help)));
    }
}

/// Lists a few names, and says how many more there are.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<T> = names.into_iter().collect();
    let shown: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Why a pattern found nothing, with the names that are most like it.
pub fn nothing_matches(pattern: &str, existing: &[String]) -> String {
    let literal = pattern.replace('*', "");
    let likeness = |name: &str| {
        let last_part = name.rsplit('/').next().unwrap_or(name);
        strsim::sorensen_dice(name, &literal).max(strsim::sorensen_dice(last_part, &literal))
    };
    let mut nearest: Vec<(f64, &str)> = existing
        .iter()
        .filter(|name| !name.is_empty())
        .map(|name| (likeness(name), &**name))
        .collect();
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<&str> = nearest.iter().take(3).map(|(_, name)| *name).collect();
    match nearest.is_empty() {
        true => "it matches nothing that is loaded now".into(),
        false => {
            format!("it matches nothing that is loaded now; the nearest are {}", nearest.join(", "))
        }
    }
}

/// As a shell would read it back.
pub fn command_line(words: &[String]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+%".contains(c);
    let quoted = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
