//! The analysis, from events: no root, no runtimes.

mod allocations;
mod browser;
mod files;
mod floods;
mod hand_offs;
mod hosts;
mod kernel_events;
mod linking;
mod newest;
mod operations;
mod recorded;
mod routes;
mod script;
mod trees;
mod views;

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
