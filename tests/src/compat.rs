//! The two forms of the checks in `tests/compat`: short in CI, long in `cargo xtask compat`.

use std::{env, fs};

use crate::paths;

/// `cargo xtask compat` sets it.
pub const LONG_VARIABLE: &str = "AJAXTRACE_COMPAT_LONG";

pub fn is_long() -> bool {
    env::var_os(LONG_VARIABLE).is_some()
}

/// The value for the form that is running.
pub fn pick<T>(short: T, long: T) -> T {
    if is_long() { long } else { short }
}

/// The releases that the manual claims in the row `| name | 1.0, 1.4, 1.9 |`, oldest first. They
/// are read from there so that it cannot claim what was not run.
pub fn all_releases(name: &str) -> Vec<String> {
    let page = paths::root().join("docs/compatibility.md");
    let manual = fs::read_to_string(page).expect("the manual is there");
    let row = manual.lines().find_map(|row| row.strip_prefix(&format!("| {name} | ")));
    let cell = row.and_then(|rest| rest.split(" |").next());
    let cell = cell.unwrap_or_else(|| panic!("the manual has no releases of {name}"));
    cell.split(", ").map(str::to_owned).collect()
}

/// All of them in the long form, and the newest in the short.
pub fn releases(name: &str) -> Vec<String> {
    let mut releases = all_releases(name);
    releases.split_off(pick(releases.len() - 1, 0))
}
