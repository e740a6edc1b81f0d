//! What goes to stderr: progress, warnings, and errors with their remedies.

use std::{fmt::Display, io::Write};

use tracer_core::view::text::printable;

/// A cause that the user can do something about.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    cause: String,
    help: String,
}

pub fn refusal(cause: impl Into<String>, help: impl Into<String>) -> anyhow::Error {
    Refusal { cause: cause.into(), help: help.into() }.into()
}

pub fn help_for(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.help.as_str())
}

/// A closed stderr is no reason to stop, least of all while targets wait to be restored.
pub fn say(line: impl Display) {
    crate::terminal::progress::end();
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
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
