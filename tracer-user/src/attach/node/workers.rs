//! A Node's worker threads. Each has an agent, a lease and a decoder of its own.

use std::{
    collections::BTreeMap,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
};

use anyhow::Result;
use tracer_common::protocol::control::{self, Message};
use tracer_core::model::SkipCode;
use tracer_decode::Emitter;

use super::{
    decode::Decoder,
    entry::{Command, Entrance},
    search::{Finding, Search},
};
use crate::{
    attach::lease::{self, Lease},
    clock,
    kernel::{Kernel, Slot},
    process::Process,
};

/// Some Nodes pad an abstract socket's name with NULs, so it is as long as one can be.
const NAME_LENGTH: usize = 107;

struct Worker {
    lease: Lease,
    decoder: Decoder,
    /// When its lease was found closed. The ring may still hold its last records.
    left: Option<u64>,
    /// Node's number for it.
    thread_id: u64,
    is_ready: bool,
    /// Why its agent could not start. None can in a worker that is being terminated.
    failure: Option<String>,
}

pub struct Workers {
    /// It has no file, as it must outlast the attach. Anyone can connect, so peers are checked.
    listener: UnixListener,
    start: control::Command,
    /// Until the trace stops.
    search: Option<Search>,
    /// By a number that is not 0.
    threads: BTreeMap<u16, Worker>,
    last_number: u16,
    /// Those whose threads were found, and whose agents have not become ready.
    found: u64,
    /// The same of those whose start an agent saw, which may end before they are found.
    started: u64,
    /// Node numbers its workers in the order of their starts.
    first_started: u64,
}

impl Workers {
    /// `loading` gives the command that loads an agent, from the address of its socket.
    pub fn new(
        process: &Process,
        entrance: &Entrance,
        loading: impl FnOnce(&str) -> Command,
        start: control::Command,
    ) -> Result<Self> {
        let socket_name = format!("{:-<NAME_LENGTH$}", lease::random_name()?);
        let address = SocketAddr::from_abstract_name(&socket_name)?;
        let listener = process.in_its_network(|| Ok(UnixListener::bind_addr(&address)?))?;
        listener.set_nonblocking(true)?;
        let command = loading(&format!("\0{socket_name}"));
        Ok(Self {
            listener,
            start,
            search: Some(Search::start(process.try_clone()?, entrance.clone(), command)),
            threads: BTreeMap::new(),
            last_number: 0,
            found: 0,
            started: 0,
            first_started: u64::MAX,
        })
    }

    pub fn look(&self) {
        self.search.iter().for_each(Search::look);
    }

    /// An agent has seen this worker start.
    pub fn expect(&mut self, thread_id: u64) {
        self.started += 1;
        self.first_started = self.first_started.min(thread_id);
        self.look();
    }

    /// At least so many have run untraced.
    pub fn unreached(&self) -> u64 {
        self.found.max(self.started)
    }

    pub fn decoder(&mut self, number: u16) -> Option<&mut Decoder> {
        self.threads.get_mut(&number).map(|worker| &mut worker.decoder)
    }

    pub fn decoders(&mut self) -> impl Iterator<Item = &mut Decoder> {
        self.threads.values_mut().map(|worker| &mut worker.decoder)
    }

    pub fn listen(
        &mut self,
        process: &Process,
        kernel: &mut Kernel,
        slot: Slot,
        out: &mut Emitter,
    ) -> Result<()> {
        while let Some(finding) = self.search.as_ref().and_then(Search::next_finding) {
            match finding {
                Finding::Worker => self.found += 1,
                Finding::Failed(cause) => out.skip(SkipCode::AgentFailed, "a worker thread", cause),
            }
        }
        while let Ok((socket, _)) = self.listener.accept() {
            let mut numbers =
                (self.last_number..u16::MAX).chain(0..self.last_number).map(|it| it + 1);
            let free = numbers.find(|number| !self.threads.contains_key(number));
            if let Some(number) = free.filter(|_| lease::is_connected_to(&socket, process)) {
                self.last_number = number;
                let (decoder, mut lease) = (Decoder::new(number, 0), Lease::new(socket)?);
                lease.send(&self.start);
                self.threads.insert(
                    number,
                    Worker {
                        lease,
                        thread_id: 0,
                        decoder,
                        left: None,
                        is_ready: false,
                        failure: None,
                    },
                );
            }
        }
        let mut started = Vec::new();
        for (&number, worker) in self.threads.iter_mut().filter(|(_, worker)| worker.left.is_none())
        {
            while let Some(message) = worker.lease.receive()? {
                match message {
                    Message::Source { id, path, source } => {
                        worker.decoder.learn(id, path, &source, process, out)
                    }
                    Message::Pinned { tid, thread_id, .. } => {
                        (worker.decoder.tid, worker.thread_id) = (tid, thread_id);
                        worker.lease.send(&control::Command::Probed { track: number.into() });
                    }
                    Message::Ready { .. } => {
                        worker.is_ready = true;
                        let was_seen_to_start = worker.thread_id >= self.first_started;
                        self.started = self.started.saturating_sub(was_seen_to_start.into());
                        self.found = self.found.saturating_sub(1);
                        // It may have started workers of its own before it had an agent.
                        self.search.iter().for_each(Search::look);
                    }
                    Message::Worker { thread_id } => started.push(thread_id),
                    Message::Skipped(skipped) => out.add_skipped(skipped),
                    Message::Failed { cause, .. } if !worker.is_ready => {
                        worker.failure = Some(cause)
                    }
                    Message::Failed { cause, .. } => {
                        out.skip(SkipCode::AgentFailed, "a worker thread", cause)
                    }
                    _ => {}
                }
            }
            if worker.lease.is_closed() {
                worker.left = Some(clock::now());
                kernel.forget_workers(slot, Some(number))?;
            }
        }
        started.into_iter().for_each(|thread_id| self.expect(thread_id));
        Ok(())
    }

    /// Lets go of those that left before the ring was `complete`.
    pub fn flush(&mut self, complete: Option<u64>, out: &mut Emitter) {
        self.threads.retain(|_, worker| {
            let is_gone = worker.left.zip(complete).is_some_and(|(left, complete)| left < complete);
            if is_gone {
                worker.decoder.end();
            }
            worker.decoder.flush(out);
            !is_gone
        });
    }

    pub fn stop(&mut self, out: &mut Emitter) {
        self.search = None;
        for worker in self.threads.values_mut().filter(|worker| worker.left.is_none()) {
            worker.lease.end();
            if let Some(cause) = worker.failure.take() {
                out.skip(SkipCode::AgentFailed, "a worker thread", cause);
            }
        }
    }
}
