//! Finds where a method takes work from a queue, or waits for some, and adds `Probe.taking(queue)`.
//!
//! From there on a task may be doing anybody's work. The JDK's blocking queues have hooks instead,
//! as libraries take from them too. Its plain collections are too hot for that.
//!
//! A native `Thread.sleep` can take no hook either, so its calls are found here too.

use super::{
    Method, Result,
    instructions::{
        Instruction,
        op::{self, INVOKEINTERFACE, INVOKEVIRTUAL},
        with_operand,
    },
    pool::Pool,
};

const MONITORENTER: u8 = 0xc2;
const ACC_SYNCHRONIZED: u16 = 0x0020;

const OF_COLLECTIONS: &[&str] = &["poll", "pollFirst", "pollLast", "pop", "remove", "removeFirst"];
/// Words in the names of libraries' classes that hand out messages, and the methods that do.
const SOURCES: &[&str] =
    &["Barrier", "Channel", "Client", "Consumer", "Jedis", "Queue", "Template"];
const OF_SOURCES: &[&str] = &[
    "blpop",
    "brpop",
    "dequeue",
    "drain",
    "poll",
    "receive",
    "receiveAndConvert",
    "receiveMessage",
    "receiveNoWait",
    "relaxedPoll",
    "take",
    "waitFor",
];

#[derive(Debug, PartialEq)]
enum Taking {
    Certain,
    /// It may be a collection that only this thread knows, which its class will show.
    IfShared,
}

/// A plain collection can be shared only under a lock.
fn taking(class: &str, name: &str, descriptor: &str, locks: bool) -> Option<Taking> {
    let has_no_arguments = descriptor.starts_with("()");
    let removes = OF_COLLECTIONS.contains(&name) && has_no_arguments;
    let is_certain = match class.strip_prefix("java/util/") {
        Some("Queue" | "Deque") if removes && !locks => return Some(Taking::IfShared),
        Some("concurrent/ConcurrentLinkedQueue" | "concurrent/ConcurrentLinkedDeque") => removes,
        Some("concurrent/locks/Condition") => name.starts_with("await"),
        Some("Queue" | "Deque" | "ArrayDeque" | "PriorityQueue") => locks && removes,
        Some("List" | "ArrayList" | "LinkedList" | "Vector") => {
            locks && (removes || (name == "remove" && descriptor.starts_with("(I)")))
        }
        _ if class.starts_with("java/") => class == "java/lang/Object" && name == "wait",
        _ => {
            let simple_name = class.rsplit('/').next().unwrap_or(class);
            OF_SOURCES.contains(&name) && SOURCES.iter().any(|word| simple_name.contains(word))
        }
    };
    is_certain.then_some(Taking::Certain)
}

/// The code that goes before and after each such instruction, by its offset.
pub fn find(
    instructions: &[Instruction],
    method: &Method,
    helper: &str,
    pool: &mut Pool,
) -> Result<Vec<(usize, [Vec<u8>; 2])>> {
    let calls =
        instructions.iter().filter(|it| matches!(it.opcode, INVOKEVIRTUAL | INVOKEINTERFACE));
    let calls: Vec<_> = calls
        .filter_map(|it| {
            Some((it.offset, pool.callee(u16::from_be_bytes(*it.operands.first_chunk()?))?))
        })
        .collect();
    let locks = method.access & ACC_SYNCHRONIZED != 0
        || instructions.iter().any(|it| it.opcode == MONITORENTER)
        || calls.iter().any(|(_, [class, ..])| class.starts_with("java/util/concurrent/locks/"));
    let mut added = Vec::new();
    for (offset, [class, name, descriptor]) in calls {
        let queue = match taking(class, name, descriptor, locks) {
            Some(Taking::Certain) => op::ACONST_NULL,
            Some(Taking::IfShared) => op::DUP,
            None => continue,
        };
        let probe = pool.add_method(helper, "taking", "(Ljava/lang/Object;)V")?;
        let before = [vec![queue], with_operand(op::INVOKESTATIC, probe)].concat();
        added.push((offset, [before, Vec::new()]));
    }
    Ok(added)
}

/// The same for each call of `Thread.sleep`.
pub fn sleeps(
    instructions: &[Instruction],
    helper: &str,
    pool: &mut Pool,
) -> Result<Vec<(usize, [Vec<u8>; 2])>> {
    let mut added = Vec::new();
    for call in instructions.iter().filter(|it| it.opcode == op::INVOKESTATIC) {
        let callee =
            call.operands.first_chunk().and_then(|&it| pool.callee(u16::from_be_bytes(it)));
        if callee == Some(["java/lang/Thread", "sleep", "(J)V"]) {
            let mut probe =
                |name| Ok(with_operand(op::INVOKESTATIC, pool.add_method(helper, name, "()V")?));
            added.push((call.offset, [probe("sleeping")?, probe("slept")?]));
        }
    }
    Ok(added)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_collection_is_a_queue_of_work_only_under_a_lock() {
        let poll = |class, locks| taking(class, "poll", "()Ljava/lang/Object;", locks);
        assert_eq!(poll("java/util/ArrayDeque", false), None);
        assert_eq!(poll("java/util/ArrayDeque", true), Some(Taking::Certain));
        assert_eq!(poll("java/util/Queue", false), Some(Taking::IfShared));
        assert_eq!(poll("org/jctools/queues/MpscArrayQueue", false), Some(Taking::Certain));
        assert_eq!(taking("java/util/List", "remove", "(Ljava/lang/Object;)Z", true), None);
        assert_eq!(taking("reactor/core/publisher/Flux", "take", "(J)V", false), None);
    }
}
