//! Takes the literals and comments out of SQL, before it leaves a JVM or is recorded.
//!
//! A statement is read in every way that its database might read it, and a character is kept only
//! if it is code in all of them. Nothing is written until every reading is done.

mod dialect;
mod reading;
#[cfg(test)]
mod tests;

use dialect::{Dialect, Rules};
use reading::{Piece, Reading, is_word};

/// In characters.
const MAX_KEPT: usize = 2048;
/// Bounds the time that the JVM spends on one statement.
const MAX_READINGS: usize = 64;
/// `Statements.java` ends a text that it has cut with this.
const CUT: &str = " …";

/// `driver` is the name of the statement's class, or its origin.
pub fn masked(sql: &str, driver: &str) -> String {
    let is_cut = sql.ends_with(CUT);
    let sql = sql.strip_suffix(CUT).unwrap_or(sql);
    let mut pieces = vec![Piece::Code; sql.len()];
    let mut doubt = value_of_setting(sql);
    for reading in readings(sql, is_cut, Dialect::of(driver)) {
        doubt = doubt.into_iter().chain(reading.doubt).min();
        for (range, piece) in reading.hidden {
            pieces[range].iter_mut().for_each(|known| *known = piece.max(*known));
        }
    }

    let (mut out, mut last) = (String::new(), Piece::Code);
    for (at, character) in sql[..doubt.unwrap_or(sql.len())].char_indices() {
        match (std::mem::replace(&mut last, pieces[at]), pieces[at]) {
            (Piece::Literal, Piece::Literal) => {}
            (_, Piece::Literal) => out.push('?'),
            (_, Piece::Code) if !character.is_whitespace() => out.push(character),
            _ if out.is_empty() || out.ends_with(' ') => {}
            _ => out.push(' '),
        }
    }
    out.truncate(out.trim_end().len());
    if doubt.is_some() || is_cut {
        out += if out.is_empty() { CUT.trim_start() } else { CUT };
    }
    bounded(out)
}

pub fn bounded(text: String) -> String {
    match text.char_indices().nth(MAX_KEPT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// One for each choice of the possible rules that make a difference to this text. Most have one.
fn readings(sql: &str, is_cut: bool, dialect: Dialect) -> Vec<Reading> {
    let mut all = Vec::new();
    // Each with the rules that hold, and those that are still open.
    let mut choices = vec![(dialect.certain, dialect.possible)];
    while let Some((rules, mut open)) = choices.pop() {
        if all.len() == MAX_READINGS {
            let is_plain = |it: char| it.is_ascii_alphabetic() || " _.,*()".contains(it);
            return vec![Reading { doubt: sql.find(|it| !is_plain(it)), ..Reading::default() }];
        }
        let reading = reading::read(sql, is_cut, rules);
        for rule in (0..Rules::BITS).map(|bit| 1 << bit) {
            if open & reading.consulted & rule != 0 {
                open &= !rule;
                choices.push((rules | rule, open));
            }
        }
        all.push(reading);
    }
    // If one reading is flawless, its author meant none that leaves a quote open.
    if !is_cut && all.iter().any(|it| it.doubt.is_none() && !it.swallows_quote) {
        all.retain(|reading| !reading.is_unclosed);
    }
    all
}

/// Where the value begins in `SET a.b = value`, which Spark and PostgreSQL take without quotes.
fn value_of_setting(sql: &str) -> Option<usize> {
    let lower = sql.to_ascii_lowercase();
    lower.match_indices("set").find_map(|(at, _)| {
        let before = lower[..at].trim_end();
        let is_first = before.ends_with(';')
            || before.ends_with("*/")
            || before.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with("--"));
        let rest = lower[at + 3..].strip_prefix(char::is_whitespace)?.trim_start();
        let scoped = ["local ", "session "].iter().find_map(|scope| rest.strip_prefix(scope));
        let name = scoped.unwrap_or(rest).trim_start();
        let after = name.trim_start_matches(|it| is_word(it) || ".-:`".contains(it));
        let is_dotted = name[..name.len() - after.len()].contains('.');
        (is_first && is_dotted).then_some(lower.len() - after.len())
    })
}
