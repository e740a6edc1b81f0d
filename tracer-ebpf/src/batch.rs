//! The USDT probe `ajaxtrace:batch`, which agents fire once for many records.

use core::mem::offset_of;

use aya_ebpf::{macros::uprobe, programs::ProbeContext};
use aya_log_ebpf::debug;
use tracer_common::{protocol::batch::Header, ring::kind};

use crate::{memory::user_word, ring::Source, syscall};

#[uprobe]
pub fn batch(context: ProbeContext) -> u32 {
    let (Some(address), Some(length)) = (context.arg::<u64>(0), context.arg::<u64>(1)) else {
        return 0;
    };
    let Some(mut source) = Source::of_uprobe(&context) else { return 0 };

    let position = user_word(address + offset_of!(Header, position) as u64);
    if position != 0 {
        syscall::watch_this_thread(&mut source, position);
    }
    let records = user_word(address + offset_of!(Header, records) as u64) as u32;
    if !source.forward(kind::BATCH, address, length, u64::from(records)) {
        debug!(&context, "dropped a batch of {} records from target {}", records, source.index);
    }
    0
}
