//! Threads send their batches in any order, so work may be heard of before its hand-off.

use proptest::{prelude::*, test_runner::RngSeed};
use tracer_core::model::event::{Action, Token};

use crate::script::*;

/// Thread `n` takes up the work of the one before it, and hands some on.
fn link_of_chain(script: &mut Script, n: u64) {
    let start = 100 * n;
    script.on(SERVER, n as u32);
    if n > 1 {
        script.at(start, Action::TakeUp(Token(n - 1)));
    }
    script
        .enter(start + 1, &format!("step{n}"))
        .at(start + 2, Action::HandOff(Token(n)))
        .exit(start + 9);
    if n > 1 {
        script.exit(start + 10);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_chain_of_hand_offs_is_one_tree_in_whatever_order_it_arrives(
        order in Just((1..=6).collect::<Vec<u64>>()).prop_shuffle(),
    ) {
        let mut script = Script::new();
        order.into_iter().for_each(|n| link_of_chain(&mut script, n));
        let outcome = script.progress(100_000).finish();
        for n in 2..=6 {
            prop_assert_eq!(outcome.parent_of(&format!("step{n}")), format!("step{}", n - 1));
            let step = outcome.only(&format!("step{n}"));
            prop_assert!(step.is_async);
        }
    }
}

#[test]
fn work_whose_hand_off_never_arrives_is_a_flow_of_its_own_and_that_is_said() {
    let mut script = Script::new();
    link_of_chain(&mut script, 2);
    let outcome = script.progress(100_000).finish();
    assert_eq!(outcome.parent_of("step2"), "");
    assert_eq!(outcome.catalog.skipped[0].name, "the callers of some handed-off work");
}
