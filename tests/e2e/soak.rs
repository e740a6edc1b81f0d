//! Short forms of `cargo xtask soak`.

use anyhow::Result;
use testbed::{paths, soak};

#[test]
fn requests_over_every_kind_of_hand_off_are_all_linked_and_none_wrongly() -> Result<()> {
    soak::requests(&paths::ajaxtrace("debug"), 10_000).map(drop)
}

#[test]
fn kills_at_random_moments_under_load_fail_no_request() -> Result<()> {
    soak::kills(&paths::ajaxtrace("debug"), 8).map(drop)
}
