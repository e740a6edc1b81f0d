//! A JVM through HotSpot's own USDT method probes. Nothing is loaded into it, and it gets no signal.

mod decode;
mod rules;

use std::path::PathBuf;

use anyhow::{Context, Result};
use tracer_common::{
    hotspot::Arguments,
    ring::{Header, Target, kind},
    syscall::Thread,
};
use tracer_core::model::{SkipCode, event::Event, time::Nanos};
use tracer_decode::{Decoded, Emitter};

use super::{Candidate, Greeting, IN_FLIGHT_NS, News, Session, Setup};
use crate::{
    binary::{elf::Elf, jvm::tables},
    clock,
    kernel::{Kernel, Probes, Site, usdt},
    messages::{refusal, some_of},
    process::Process,
};

const FLAG: &str = "DTraceMethodProbes";
/// In the order of `hotspot::action`.
const PROBES: [(&str, &str); 2] =
    [("method__entry", "method_entry"), ("method__return", "method_return")];

pub struct Probed {
    library: PathBuf,
    sites: Vec<Site>,
    arguments: [Arguments; 2],
    version: String,
}

pub fn examine(process: &Process) -> Result<Probed> {
    let (library, tables) = tables(process)?;
    let elf = Elf::open(&library.path)?;
    let (mut sites, mut arguments) = (Vec::new(), <[Arguments; 2] as bytemuck::Zeroable>::zeroed());
    for ((probe, program), places) in PROBES.into_iter().zip(&mut arguments) {
        let (offset, all) = usdt::only_site(&elf, "hotspot", probe)?.ok_or_else(|| {
            let help = "run it on a JDK that has them, such as Debian's, or use --jvm-probes agent";
            refusal("its JDK was built without HotSpot's USDT probes", help)
        })?;
        // The first is the thread's id.
        *places = all
            .get(1..)
            .and_then(|rest| rest.try_into().ok())
            .context("its probes have new arguments")?;
        sites.push(Site { program, offset });
    }
    if tables.flags(&[FLAG]).context("cannot read its flags")?.get(FLAG) != Some(&true) {
        let help = format!(
            "restart it with -XX:+{FLAG}, which slows it at all times, or use --jvm-probes agent"
        );
        return Err(refusal(format!("it was started without -XX:+{FLAG}"), help));
    }
    Ok(Probed {
        library: library.path,
        sites,
        arguments,
        version: tables.version().unwrap_or_default(),
    })
}

impl Candidate for Probed {
    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let Setup { options, kernel, slot, .. } = setup;
        let rules =
            rules::Rules::new(&options.java_include, &options.java_exclude, &options.java_root);
        kernel.set_rules(slot, &rules.prefixes())?;
        kernel
            .set_target(slot, Target { hotspot: self.arguments, ..bytemuck::Zeroable::zeroed() })?;
        let classes = match options.java_include.replace_default {
            false => "all classes but the JDK's and well-known libraries'".into(),
            true => some_of(&options.java_include.globs),
        };
        let roots = some_of(
            ["HttpServlet.service"].into_iter().chain(options.java_root.iter().map(String::as_str)),
        );
        let greeting = Greeting {
            version: self.version,
            probes: "hotspot-usdt",
            probe_cost: Nanos::ZERO,
            selected: format!("{classes}, beneath {roots}"),
        };
        Ok(Box::new(Jvm {
            probes: Some(kernel.attach(&self.library, &self.sites, process.pid, slot)?),
            decoder: decode::Decoder::new(rules, process.memory()?),
            greeting: Some(greeting),
            is_started: false,
            last_hit: 0,
            stopped: None,
        }))
    }
}

struct Jvm {
    probes: Option<Probes>,
    decoder: decode::Decoder,
    greeting: Option<Greeting>,
    is_started: bool,
    last_hit: u64,
    /// When the probes came off, and the syscalls that were then under way.
    stopped: Option<(u64, Vec<Thread>)>,
}

impl Session for Jvm {
    fn start(&mut self) {
        self.is_started = true;
    }

    fn listen(&mut self, _: &mut Kernel, out: &mut Emitter) -> Result<News> {
        let Some(greeting) = self.greeting.take_if(|_| self.is_started) else {
            return Ok(if self.stopped.is_some() { News::Done } else { News::Nothing });
        };
        out.skip(
            SkipCode::Unsupported,
            "a JVM's URLs, links, throws, hand-offs, SQL, waits, values, objects and collections",
            "HotSpot's method probes do not tell of them; --jvm-probes agent does",
        );
        Ok(News::Ready(greeting))
    }

    fn decode(&mut self, header: &Header, payload: &[u8], _: bool, out: &mut Emitter) -> Decoded {
        if self.stopped.as_ref().is_some_and(|(when, _)| header.time > *when) {
            return Decoded::Yes;
        }
        self.last_hit = header.time;
        if header.kind == kind::SYSCALL {
            let call = tracer_decode::syscall::parse(payload);
            self.decoder
                .syscall(call.position.track, out.syscall(&call, header.time, true, Vec::new()));
        } else if let Ok(hit) = bytemuck::try_pod_read_unaligned(payload) {
            self.decoder.hit(&hit, out.time(header.time), out);
        }
        Decoded::Yes
    }

    fn place(&mut self, track: u32, event: Event, _: &mut Emitter) {
        self.decoder.place(track, event);
    }

    fn gap(&mut self, _: &mut Emitter) {
        self.decoder.gap();
    }

    fn flush(&mut self, complete: Option<u64>, out: &mut Emitter) {
        self.decoder.flush(out);
        let complete = complete.filter(|_| self.stopped.is_none()).unwrap_or(self.last_hit);
        out.progress(out.time(complete.saturating_sub(IN_FLIGHT_NS)));
    }

    fn stop(&mut self, blocked: Vec<Thread>, _: &mut Emitter) {
        self.stopped = Some((clock::now(), blocked));
        self.probes = None;
    }

    fn finish(&mut self, _: &mut Kernel, out: &mut Emitter) {
        let (when, blocked) = self.stopped.take().unwrap_or_default();
        for Thread { syscall, .. } in blocked {
            self.decoder
                .syscall(syscall.position.track, out.syscall(&syscall, when, false, Vec::new()));
        }
        self.decoder.flush(out);
    }
}
