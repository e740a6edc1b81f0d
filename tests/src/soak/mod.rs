//! The three promises under load and faults. The tests run short forms of these.

mod classes;
mod kills;
mod requests;

use anyhow::{Context, Result};
pub use classes::every_class;
pub use kills::kills;
pub use requests::requests;

use crate::{program::Program, server::Server};

/// The ways in which the tests' servlet hands work off, each with how many pieces there are.
pub const WAYS: [(&str, usize); 10] = [
    ("execute", 1),
    ("submit", 1),
    ("schedule", 1),
    ("future", 3),
    ("sharedFuture", 2),
    ("forkJoin", 4),
    ("stream", 4),
    ("thread", 1),
    ("virtualThread", 1),
    ("asyncContext", 1),
];

/// What `load.js` has counted.
struct Tally {
    sent: u64,
    answered: u64,
    failed: u64,
}

impl Tally {
    fn ask(client: &mut Program, command: &str) -> Result<Self> {
        let reply = client.ask(command)?;
        let mut numbers = reply.split(' ').map_while(|word| word.parse().ok());
        let mut next = || numbers.next().with_context(|| format!("no tally: {reply}"));
        Ok(Self { sent: next()?, answered: next()?, failed: next()? })
    }
}

fn start_load(client: &mut Program, server: &Server, total: u64, abort_every: u64) -> Result<()> {
    let ways = WAYS.map(|(way, _)| way).join(",");
    client.ask(&format!("start {} {ways} {total} {abort_every}", server.origin())).map(drop)
}
