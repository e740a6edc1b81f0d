//! HotSpot JVMs, through the agent in `tracer-agents/jvm`.

mod attach;
mod classes;
mod limits;
mod socket;
pub mod unfollowed;

use anyhow::Result;
pub use attach::{AGENT, AGENT_NAME, Starting, examine};
use tracer_common::protocol::control::Command;
use tracer_decode::Emitter;

use super::{
    agent::{Received, Transport},
    lease::Lease,
};
use crate::kernel::{Kernel, Probes};

struct Jvm {
    lease: Lease,
    _probes: Probes,
}

impl Transport for Jvm {
    fn send(&mut self, command: Command) {
        self.lease.send(&command);
    }

    fn receive(&mut self, _: &mut Kernel, _: &mut Emitter) -> Result<Option<Received>> {
        Ok(self.lease.receive()?.map(Received::Message))
    }

    fn is_closed(&self) -> bool {
        self.lease.is_closed()
    }
}
