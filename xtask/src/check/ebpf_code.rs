//! What the kernel would be given of an eBPF object. Its symbols' names, and with them the order of
//! its functions, depend on where it was built, so two objects cannot be compared byte by byte.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use aya_obj::Object;

/// Each program with the functions that it calls, and each map with its first contents.
fn parts(bytes: &[u8]) -> Result<BTreeMap<String, String>> {
    let mut object = Object::parse(bytes)?;
    let maps = BTreeMap::from_iter(std::mem::take(&mut object.maps));
    let sections = object.functions.keys().map(|(section, _)| *section).collect();
    let numbered = maps.iter().zip(0..).map(|((name, map), number)| (name.as_str(), number, map));
    object.relocate_maps(numbered, &sections)?;
    object.relocate_calls(&sections)?;

    let maps = maps.iter().map(|(name, map)| {
        let shape = [map.map_type(), map.key_size(), map.value_size(), map.max_entries()];
        (name.clone(), format!("{shape:?} {} {:?}", map.map_flags(), map.data()))
    });
    let programs = object.programs.iter().map(|(name, program)| {
        let code = &object.functions[&program.function_key()].instructions;
        (name.clone(), format!("{:?} {:?} {code:?}", program.section, program.license))
    });
    Ok(maps.chain(programs).collect())
}

pub fn ensure_same(fresh: &[u8], checked_in: &[u8]) -> Result<()> {
    let (fresh, checked_in) = (parts(fresh)?, parts(checked_in)?);
    let names = fresh.keys().chain(checked_in.keys().filter(|name| !fresh.contains_key(*name)));
    let changed: Vec<_> = names.filter(|name| fresh.get(*name) != checked_in.get(*name)).collect();
    ensure!(
        changed.is_empty(),
        "the eBPF object differs in {changed:?} from what this Rust makes of its sources: \
         run `cargo xtask build-ebpf`"
    );
    Ok(())
}
