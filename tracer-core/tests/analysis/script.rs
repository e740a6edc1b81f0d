//! Writes streams of records by hand. Times are in microseconds.

use tracer_core::{
    analyse::totals::Totals,
    assemble::{Assembler, Wanted},
    export::Exporter,
    model::{
        Protocol,
        catalog::Catalog,
        context::TraceParent,
        event::*,
        flow::{Call, Flow, Stage},
        function::{Function, Kind},
        time::{Nanos, Time},
        url::MaskedTarget,
    },
    view::{self, screen::Screen},
};

pub const CLIENT: ProcessId = ProcessId(1);
pub const SERVER: ProcessId = ProcessId(2);

pub fn micros(count: u64) -> Nanos {
    Nanos(count * 1000)
}

pub fn socket(port: u16) -> Option<Socket> {
    Socket::parse(("127.0.0.1", port), ("127.0.0.1", 80))
}

pub struct Script {
    pub records: Vec<Record>,
    thread: (ProcessId, ThreadId),
    names: Vec<(ProcessId, String)>,
}

impl Script {
    pub fn new() -> Self {
        let process = |id: ProcessId, name: &str, runtime: &str, cost| {
            let (name, runtime, pid) = (name.into(), runtime.into(), Pid(100 * id.0));
            Record::Process(Process {
                id,
                pid,
                name,
                runtime,
                role: if id == SERVER { Role::Java } else { Role::JavaScript },
                probe_cost: Nanos(cost),
                ..Process::default()
            })
        };
        let records = vec![
            Record::Clock(Clock::default()),
            process(CLIENT, "node", "node", 2000),
            process(SERVER, "java", "jvm", 100),
        ];
        Self { records, thread: (CLIENT, ThreadId(0)), names: Vec::new() }
    }

    pub fn on(&mut self, process: ProcessId, thread: u32) -> &mut Self {
        self.thread = (process, ThreadId(thread));
        self
    }

    pub fn function(&mut self, name: &str) -> FunctionId {
        let process = self.thread.0;
        let key = (process, name.to_owned());
        if !self.names.contains(&key) {
            let kind = match process {
                _ if ["read", "futex"].contains(&name) => Kind::Syscall,
                _ if name.starts_with("get ") => Kind::Native,
                _ if name == "reflow" => Kind::Layout,
                _ if name == "measured" => Kind::Measure,
                _ if name == "collection" => Kind::Gc,
                CLIENT => Kind::Js,
                _ => Kind::Java,
            };
            let id = FunctionId(self.names.len() as u32);
            self.records.push(Record::Function {
                process,
                id,
                function: Function::named(kind, name),
            });
            self.names.push(key.clone());
        }
        FunctionId(self.names.iter().position(|known| *known == key).unwrap() as u32)
    }

    pub fn at(&mut self, time: u64, action: Action) -> &mut Self {
        let (process, thread) = self.thread;
        let events = vec![Event { time: Time(0) + micros(time), action }];
        self.records.push(Record::Run(Run { process, thread, tid: thread.0, events }));
        self
    }

    pub fn enter(&mut self, time: u64, name: &str) -> &mut Self {
        let function = self.function(name);
        self.at(time, Action::Enter(function))
    }

    pub fn exit(&mut self, time: u64) -> &mut Self {
        self.at(time, Action::Exit(End::Return))
    }

    pub fn call(&mut self, from: u64, to: u64, name: &str) -> &mut Self {
        self.enter(from, name).exit(to)
    }

    pub fn resume(&mut self, time: u64, name: &str, token: u64) -> &mut Self {
        let function = self.function(name);
        self.at(time, Action::Resume { function, token: Token(token) })
    }

    pub fn callback(&mut self, time: u64, name: &str, cause: u64, reply: Option<u64>) -> &mut Self {
        let function = self.function(name);
        let callback = Callback { function, cause: Token(cause), reply: reply.map(Token) };
        self.at(time, Action::Callback(callback.into()))
    }

    pub fn counted(&mut self, name: &str, level: u16, count: u64, estimate: u64) -> &mut Self {
        let function = self.function(name);
        let counted = Counted { function, level, count, estimate: micros(estimate) };
        self.at(0, Action::Counted(counted.into()))
    }

    pub fn syscall(&mut self, from: u64, to: u64, name: &str, muted_callers: &[&str]) -> &mut Self {
        let (function, muted_callers) =
            (self.function(name), muted_callers.iter().map(|name| self.function(name)).collect());
        let detail = (name == "read").then(|| "users.txt".into());
        let syscall = Syscall {
            function,
            duration: micros(to - from),
            result: Some(8192),
            is_on_disk: name == "read",
            detail,
            muted_callers,
        };
        self.at(from, Action::Syscall(Box::new(syscall)))
    }

    pub fn send(&mut self, time: u64, token: u64, target: &str) -> &mut Self {
        let (method, target, origin) =
            ("GET".into(), MaskedTarget::new(Protocol::Http, "", target), "http://shop".into());
        self.at(
            time,
            Action::Sent(Box::new(Sent {
                protocol: Protocol::Http,
                token: Token(token),
                cause: None,
                method,
                target,
                origin,
            })),
        )
    }

    pub fn connect(
        &mut self,
        time: u64,
        token: u64,
        port: u16,
        traceparent: Option<TraceParent>,
    ) -> &mut Self {
        let connected =
            Connected { token: Token(token), socket: socket(port), traceparent, is_unsent: false };
        self.at(time, Action::Connected(Box::new(connected)))
    }

    /// Takes a connection that is already open, just before writing to it.
    pub fn reuse(&mut self, time: u64, token: u64, port: u16) -> &mut Self {
        let connected = Connected {
            token: Token(token),
            socket: socket(port),
            traceparent: None,
            is_unsent: true,
        };
        self.at(time, Action::Connected(Box::new(connected)))
    }

    pub fn answer(&mut self, time: u64, token: u64) -> &mut Self {
        self.at(time, Action::Answered { token: Token(token), status: 200 });
        self.at(time, Action::Completed { token: Token(token), end: End::Return })
    }

    pub fn take(
        &mut self,
        time: u64,
        token: u64,
        target: &str,
        port: u16,
        traceparent: Option<TraceParent>,
    ) -> &mut Self {
        let (token, method, target) =
            (Token(token), "GET".into(), MaskedTarget::new(Protocol::Http, "", target));
        let served = Served {
            token,
            method,
            target,
            socket: socket(port),
            traceparent,
            multiplexed: false,
            protocol: Protocol::Http,
        };
        self.at(time, Action::Served(Box::new(served))).at(time, Action::Bind(token))
    }

    pub fn let_go(&mut self, time: u64, token: u64) -> &mut Self {
        self.at(time, Action::Finished { token: Token(token), status: 200 }).exit(time)
    }

    pub fn progress(&mut self, time: u64) -> &mut Self {
        let time = Time(0) + micros(time);
        self.records.extend([SERVER, CLIENT].map(|process| Record::Progress { process, time }));
        self
    }

    /// Each event has had a run of its own. This joins those that follow one another on a thread.
    pub fn join_runs(&mut self) -> &mut Self {
        self.records.dedup_by(|next, last| match (next, last) {
            (Record::Run(next), Record::Run(last)) => {
                let is_same = (next.process, next.thread) == (last.process, last.thread);
                if is_same {
                    last.events.append(&mut next.events);
                }
                is_same
            }
            _ => false,
        });
        self
    }

    /// What is delivered before the stream ends.
    pub fn so_far(&self) -> Outcome {
        self.assemble(None, |_| {})
    }

    pub fn finish(&self) -> Outcome {
        self.assemble(None, Assembler::finish)
    }

    /// As under a filter that picks every request, or none.
    pub fn finish_wanting(&self, is_wanted: bool) -> Outcome {
        self.assemble(Some(Box::new(move |_| is_wanted)), Assembler::finish)
    }

    fn assemble(&self, wanted: Option<Wanted>, end: impl Fn(&mut Assembler)) -> Outcome {
        let mut assembler = Assembler::default();
        assembler.build_only(wanted);
        self.records.iter().for_each(|record| assembler.push(record.clone()));
        end(&mut assembler);
        Outcome { flows: assembler.take_flows(), catalog: assembler.catalog }
    }
}

/// The flow of the README: a function, its request, the servlet, a read, and the callback.
pub fn user_check() -> Script {
    let mut script = Script::new();
    script
        .enter(1000, "validateUserId")
        .call(1010, 1020, "urlFor")
        .send(1400, 1, "/validate?id=duke")
        .exit(1412);
    script
        .connect(1500, 1, 5000, None)
        .answer(10_130, 1)
        .callback(10_140, "showResult", 1, None)
        .exit(10_236);
    script
        .on(SERVER, 7)
        .take(2000, 1, "/validate?id=duke", 5000, None)
        .enter(2200, "com.acme.ValidationServlet.doGet");
    script.enter(2230, "com.acme.UserStore.contains").syscall(2300, 7400, "read", &[]).syscall(
        7401,
        7402,
        "futex",
        &[],
    );
    script
        .counted("com.acme.UserStore.normalize", 0, 240, 310)
        .exit(9670)
        .exit(9700)
        .let_go(9710, 1);
    script.progress(100_000);
    script
}

/// What is drawn for a pipe.
pub fn drawn(draw: impl FnOnce(&mut Screen) -> std::io::Result<()>) -> String {
    let mut out = Vec::new();
    draw(&mut Screen::plain(&mut out)).unwrap();
    String::from_utf8(out).unwrap()
}

pub struct Outcome {
    pub flows: Vec<Flow>,
    pub catalog: Catalog,
}

impl Outcome {
    /// Each with its parent's name.
    pub fn named(&self, name: &str) -> Vec<(&Call, Option<String>)> {
        let calls =
            self.flows.iter().flat_map(|flow| flow.calls.iter().map(move |call| (flow, call)));
        calls
            .filter(|(_, call)| call.stage == Stage::Final && call.name(&self.catalog) == name)
            .map(|(flow, call)| {
                (call, call.parent_index().map(|at| flow.calls[at].name(&self.catalog).into()))
            })
            .collect()
    }

    pub fn only(&self, name: &str) -> &Call {
        let [(call, _)] = self.named(name)[..] else { panic!("not exactly one {name}") };
        call
    }

    pub fn parent_of(&self, name: &str) -> String {
        self.only(name);
        self.named(name).remove(0).1.unwrap_or_default()
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.flows.iter().for_each(|flow| totals.add(flow, &self.catalog));
        totals
    }

    pub fn text(&self) -> String {
        let (mut flows, catalog) = (self.flows.iter(), &self.catalog);
        drawn(|screen| flows.try_for_each(|flow| view::flow::draw(screen, flow, catalog, false)))
    }

    pub fn read(path: &std::path::Path) -> Self {
        let mut input = tracer_core::input::Input::open(&[path.into()]).unwrap();
        let flows = std::iter::from_fn(|| input.next_flow().unwrap()).collect();
        Self { flows, catalog: std::mem::take(input.catalog_mut()) }
    }

    pub fn export(&mut self, mut exporter: impl Exporter) {
        self.flows.iter().for_each(|flow| exporter.add(flow, &self.catalog).unwrap());
        exporter.finish(&mut self.catalog).unwrap();
    }
}
