//! That rewritten classes verify and behave is tested end to end, on real JVMs.

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use super::*;
use crate::agent::{INTEGRATIONS, class_files, library_packages};

fn rewrite_all(bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut class = Class::parse(bytes)?;
    class.function_id = |_, _, _| Some(50_000);
    for (method, recurses) in class.recursive_methods().into_iter().enumerate() {
        match recurses {
            true => class.add_probe(method, Probe::Recursive(1), "a/Probe", None),
            false => {
                class.add_probe(method, Probe::Call(40_000), "a/Probe", Some(&mut |_, _| Some(7)))
            }
        }?;
    }
    Ok(class.finish())
}

#[test]
fn a_rewritten_class_keeps_its_methods_and_can_be_rewritten_again() {
    let names = |bytes: &[u8]| -> Vec<String> {
        Class::parse(bytes).unwrap().methods.into_iter().map(|method| method.name).collect()
    };
    for bytes in class_files().filter(|bytes| !names(bytes).is_empty()) {
        let once = rewrite_all(bytes).unwrap().unwrap();
        let twice = rewrite_all(&once).unwrap().unwrap();
        assert!(bytes.len() < once.len() && once.len() < twice.len());
        assert_eq!(names(&twice), names(bytes));
    }
}

#[test]
fn a_later_version_is_refused_only_for_what_it_holds() {
    let has_lines =
        |bytes: &&[u8]| Class::parse(bytes).unwrap().pool.find_text("LineNumberTable").is_some();
    let mut bytes = class_files().find(has_lines).unwrap().to_vec();
    let mut expected = rewrite_all(&bytes).unwrap().unwrap();
    (bytes[7], expected[7]) = (71, 71);
    assert_eq!(rewrite_all(&bytes), Ok(Some(expected)));
    let unknown = Class::parse(&bytes).unwrap().renamed(|it| it.replace("LineNumber", "Later"));
    assert_eq!(rewrite_all(&unknown), Err(Error::TooNew));
}

#[test]
fn nothing_that_the_scheduler_of_virtual_threads_runs_takes_a_lock() {
    const ACC_SYNCHRONIZED: u16 = 0x20;
    const MONITORENTER: u8 = 0xc2;
    let run = "Allowance Budget Clock Identities Mounts Outgoing Path Pools Position Probe Records Session \
               Tasks Track";
    let locking = ["java/util/concurrent/ConcurrentHashMap", "allocateDirect", "lock", "park"];
    let classes: Vec<_> = class_files().map(|bytes| Class::parse(bytes).unwrap()).collect();
    for name in run.split(' ') {
        let is_part = |it: &&Class| {
            it.name().unwrap().split('$').next() == Some(&format!("java/ajaxtrace/{name}"))
        };
        assert!(classes.iter().any(|class| is_part(&class)), "there is no {name}");
        for class in classes.iter().filter(is_part) {
            assert_eq!(
                locking.iter().find(|text| class.pool.find_text(text).is_some()),
                None,
                "{name}"
            );
            for method in &class.methods {
                let code = code::Code::parse(&class.bytes[method.code.clone()], &class.pool);
                let enters = code.unwrap().instructions.iter().any(|it| it.opcode == MONITORENTER);
                assert!(!enters && method.access & ACC_SYNCHRONIZED == 0, "{name}.{}", method.name);
            }
        }
    }
}

#[test]
fn every_file_in_integrations_is_found_in_order_with_what_it_declares() {
    let files = std::fs::read_dir("../integrations").unwrap().map(|it| it.unwrap().path());
    // The others are parts of one.
    let files = files.filter(|it| std::fs::read_to_string(it).unwrap().contains("@Integration"));
    let mut classes: Vec<_> =
        files.map(|it| format!("java/ajaxtrace/{}", it.file_stem().unwrap().display())).collect();
    classes.sort();
    assert_eq!(INTEGRATIONS.iter().map(|it| it.class.clone()).collect::<Vec<_>>(), classes);
    let server = |name| INTEGRATIONS.iter().find(|it| it.server.as_deref() == Some(name)).unwrap();
    assert!(server("servlets").is_fallback && !server("Undertow").is_fallback);
    assert_eq!(server("Undertow").signs, ["XNIO-", "undertow-core", "io.undertow.undertow-core"]);
    assert!(library_packages().any(|package| package == "org.eclipse.jetty."));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_class_is_refused_or_comes_out_readable(
        which: Index,
        damage in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut bytes = which.get(&class_files().collect::<Vec<_>>()).to_vec();
        for (place, value) in damage {
            *place.get_mut(&mut bytes) = value;
        }
        if let Ok(Some(rewritten)) = rewrite_all(&bytes) {
            prop_assert!(Class::parse(&rewritten).is_ok());
        }
    }
}
