//! Sends a held thread through the stub, which runs a command and goes back to the poll.
//!
//! All that it needs is in place before the one step that diverts the thread, and it finds the
//! way back by itself. So nothing depends on ajaxtrace living on.

use anyhow::{Context, Result, ensure};
use tracer_common::observe::RED_ZONE;
use tracer_decode::memory::Memory;

use super::{Command, Entrance, hold::Held, stack::Environment};
use crate::{
    arch::node_stub::{CODE, CODE_LENGTH, DO_NOTHING, Frame},
    process::Process,
};

/// For the inspector and the agent's start.
const STACK_NEEDED: u64 = 256 << 10;

/// A delegate has two destructors and a method that takes the reply. Later ones may have more.
const DELEGATE_METHODS: usize = 7;

/// The code, then an `InspectorSessionDelegate` whose methods do nothing, then their table.
pub fn image(address: u64) -> Vec<u8> {
    let table = address + CODE_LENGTH as u64 + 8;
    let words = [table].into_iter().chain([address + DO_NOTHING; DELEGATE_METHODS]);
    CODE.into_iter().chain(words.flat_map(u64::to_le_bytes)).collect()
}

pub fn divert(
    process: &Process,
    memory: &dyn Memory,
    held: &Held,
    entrance: &Entrance,
    environment: &Environment,
    command: &Command,
) -> Result<()> {
    let (name, content) = command.anonymous_file.unwrap_or_default();
    let data = [command.text.as_bytes(), name.as_bytes(), b"\0", content].concat();
    let sp = held.registers.frame().sp();
    let length = (size_of::<Frame>() + data.len()) as u64;
    let start = sp.saturating_sub(RED_ZONE + length) & !15;
    let deepest = start.saturating_sub(STACK_NEEDED);
    held.touch(deepest);
    let has_room = process.mapping_at(sp).is_some_and(|stack| stack.contains(&deepest));
    ensure!(has_room, "its stack is too small for the agent");

    let text = start + size_of::<Frame>() as u64;
    let (text_length, content_length) = (command.text.len() as u64, content.len() as u64);
    let frame = Frame {
        session: 0,
        delegate: entrance.stub + CODE_LENGTH as u64,
        inspector: environment.inspector,
        connect: entrance.connect,
        environment: environment.address,
        wake: entrance.wake,
        command: [1, text_length, text],
        file_name: if name.is_empty() { 0 } else { text + text_length },
        file_content: [start + length - content_length, content_length],
        saved: held.registers.to_restore(),
    };
    let image = image(entrance.stub);
    // It stays, as another thread may be in it at any time.
    if memory.run(entrance.stub, image.len())? != image {
        held.patch(entrance.stub, &image).context("cannot write to its code")?;
    }
    process
        .write(start, &[bytemuck::bytes_of(&frame), &data].concat())
        .context("cannot write to it")?;
    Ok(held.go_on_at(entrance.stub, start)?)
}
