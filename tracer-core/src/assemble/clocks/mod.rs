//! Sets the clocks of several hosts by one another, from the requests that both ends saw.
//!
//! A server reads a request after its client began to send it, and before the reply arrives. So
//! each request bounds the difference of the two clocks. [`pairing`] finds which requests are the
//! same, and a [`Correction`] then follows the bounds, and with them any drift.

mod correction;
mod pairing;
mod sightings;

use correction::Bound;
pub use correction::Correction;
use pairing::Doubt;
pub use sightings::Sightings;

use super::link::Bridge;
use crate::model::{SkipCode, catalog::Catalog, text::count};

/// Nanoseconds since 1970, by some host's clock.
pub type Wall = i64;

/// One boot of one machine, and what its recordings saw.
pub struct Host {
    pub boot: String,
    pub sightings: Sightings,
}

#[derive(Default)]
pub struct Alignment {
    /// For each host, what puts its times on the first one's clock.
    pub corrections: Vec<Correction>,
    pub bridges: Vec<Bridge>,
}

/// What the hosts that are already set say of another one.
#[derive(Default)]
struct Evidence {
    bounds: Vec<Bound>,
    bridges: Vec<Bridge>,
}

fn evidence(hosts: &[Host], set: &[usize], newcomer: usize, catalog: &mut Catalog) -> Evidence {
    let mut evidence = Evidence::default();
    for (client, server) in set.iter().flat_map(|&other| [(other, newcomer), (newcomer, other)]) {
        let (from, to) = (&hosts[client], &hosts[server]);
        match pairing::pair(&from.sightings, &to.sightings) {
            Ok(pairs) => {
                let bound = if server == newcomer { Bound::of_server } else { Bound::of_client };
                evidence.bounds.extend(pairs.iter().map(bound));
                evidence.bridges.push(Bridge {
                    client: from.boot.clone(),
                    server: to.boot.clone(),
                    pairs: pairs.iter().map(|it| (it.attempt.token, it.record.token)).collect(),
                });
            }
            Err(Doubt::NothingShared) => {}
            Err(Doubt::OneAfterTheOther) => catalog.skip(
                SkipCode::Clocks, format!("links from {} to {}", from.sightings.host, to.sightings.host),
                "by their own clocks the two did not record at the same time, and their look-alike \
                 requests may be different ones; if they did, record the client with --propagate ORIGIN",
            ),
            Err(Doubt::Ambiguous) => catalog.skip(
                SkipCode::Clocks, format!("links from {} to {}", from.sightings.host, to.sightings.host),
                "their requests are too alike to tell how the clocks differ; \
                 record both at the same time, and the client with --propagate ORIGIN",
            ),
        }
    }
    evidence
}

/// Notes in the catalog how each clock was shifted, or why it could not be.
pub fn align(mut hosts: Vec<Host>, catalog: &mut Catalog) -> Alignment {
    let mut alignment = Alignment::default();
    alignment.corrections.resize_with(hosts.len(), Correction::default);
    for Host { sightings, .. } in hosts.iter_mut() {
        sightings.settle();
        if sightings.is_full {
            catalog.skip(
                SkipCode::Limit,
                format!("links between {} and other hosts, late in the trace", sightings.host),
                format!("clocks are set by the first {} requests", count(sightings::MOST as u64)),
            );
        }
    }

    let mut unset: Vec<usize> = (0..hosts.len()).collect();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    while !unset.is_empty() {
        let mut set = vec![unset.remove(0)];
        loop {
            let heard = unset.iter().map(|&host| evidence(&hosts, &set, host, catalog)).enumerate();
            let best = heard.max_by_key(|(_, evidence)| evidence.bounds.len());
            let Some((at, Evidence { bounds, bridges })) =
                best.filter(|(_, evidence)| !evidence.bounds.is_empty())
            else {
                break;
            };
            let host = unset.remove(at);
            let correction = Correction::within(bounds);
            let names = [host, set[0]].map(|host| hosts[host].sightings.host.clone());
            catalog.clocks.push(correction.summary(names));
            hosts[host].sightings.correct(&correction);
            alignment.corrections[host] = correction;
            alignment.bridges.extend(bridges);
            set.push(host);
        }
        groups.push(set);
    }
    for group in groups.iter().skip(1) {
        let [own, first] = [group[0], 0].map(|host| &hosts[host].sightings.host);
        catalog.skip(
            SkipCode::Clocks,
            format!("setting the clock of {own} by that of {first}"),
            "no request is known to be in both recordings, so each keeps its own time; \
             through a proxy or NAT, record the client with --propagate ORIGIN",
        );
    }
    alignment
}
