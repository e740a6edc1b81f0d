//! Reads the records of version 1, in which five types lack their last field.
//!
//! What those fields say was then only in texts, from which older JSON exports get it too.

use postcard::{Error, Result, take_from_bytes as take};

use crate::model::{
    Protocol, SkipCode, Skipped,
    event::{Action, Process, Record, Role, Run, Sent, Served, Syscall, deltas},
};

// The places of the variants in their enums.
const PROCESS: u8 = 1;
const RUN: u8 = 3;
const SKIPPED: u8 = 7;
const SENT: u8 = 8;
const SERVED: u8 = 12;
const SYSCALL: u8 = 15;

pub fn record(bytes: &[u8]) -> Result<(Record, &[u8])> {
    Ok(match bytes {
        [PROCESS, fields @ ..] => {
            let ((id, host, pid, name, runtime), rest): ((_, _, _, _, String), _) = take(fields)?;
            let ((version, probes, probe_cost, boot, network, since), rest) = take(rest)?;
            let role = role_of(&runtime);
            let process = Process {
                id,
                host,
                pid,
                name,
                runtime,
                version,
                probes,
                probe_cost,
                boot,
                network,
                since,
                role,
            };
            (Record::Process(process), rest)
        }
        [RUN, fields @ ..] => {
            let ((process, thread, tid, events), rest) = take(fields)?;
            let events = deltas::decode(events, action).ok_or(Error::DeserializeBadEncoding)?;
            (Record::Run(Run { process, thread, tid, events }), rest)
        }
        [SKIPPED, fields @ ..] => {
            let ((process, name, reason), rest) = take(fields)?;
            let skipped = Skipped { name, reason, code: SkipCode::Unknown };
            (Record::Skipped { process, skipped }, rest)
        }
        _ => take(bytes)?,
    })
}

fn action(bytes: &[u8]) -> Result<(Action, &[u8])> {
    let protocol = Protocol::Http;
    Ok(match bytes {
        [SENT, fields @ ..] => {
            let ((token, cause, method, target, origin), rest) = take(fields)?;
            (Action::Sent(Sent { token, cause, method, target, origin, protocol }.into()), rest)
        }
        [SERVED, fields @ ..] => {
            let ((token, method, target, socket, traceparent, multiplexed), rest) = take(fields)?;
            let served =
                Served { token, method, target, socket, traceparent, multiplexed, protocol };
            (Action::Served(served.into()), rest)
        }
        [SYSCALL, fields @ ..] => {
            let ((function, duration, result, detail, muted_callers), rest) = take(fields)?;
            let is_on_disk = is_on_disk(Option::<String>::as_deref(&detail));
            let syscall = Syscall { function, duration, result, detail, muted_callers, is_on_disk };
            (Action::Syscall(syscall.into()), rest)
        }
        _ => take(bytes)?,
    })
}

pub fn role_of(runtime: &str) -> Role {
    match runtime {
        "firefox" | "chromium" => Role::Browser,
        "node" | "bun" | "deno" => Role::JavaScript,
        "jvm" => Role::Java,
        _ => Role::Native,
    }
}

/// From a syscall's path or socket.
pub fn is_on_disk(detail: Option<&str>) -> bool {
    let subject = detail.unwrap_or_default();
    let local_address = subject.split("->").next().unwrap_or_default();
    !(["", "pipe", "socket", "unix socket"].contains(&subject)
        || ["[", "/dev/", "/proc/", "/sys/"].iter().any(|start| subject.starts_with(start))
        || local_address.parse::<std::net::SocketAddr>().is_ok())
}
