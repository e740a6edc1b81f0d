//! What captures seldom hold: batches that come out of order, early, late or malformed.

use tracer_common::{
    protocol::{
        batch::{Header, NO_TRACK, TIME_BITS},
        control::{Message, Named},
        note::{Ends, Note, Token},
        record::{Record as Raw, Words, Writer},
    },
    ring::kind,
};
use tracer_core::model::{
    Protocol,
    event::{self, Action, End, Event, FunctionId, ProcessId, Record, Socket},
    function::Kind,
    time::Time,
};
use tracer_decode::{Agent, Decoded, Decoder, Emitter, Options};

struct Target {
    decoder: Decoder,
    out: Emitter,
    sent: [u32; 4],
}

impl Target {
    fn new(agent: Agent) -> Self {
        let options = Options { agent, clock_offset: 0, pid: 1, watches_cpu: false };
        Self {
            decoder: Decoder::new(options, None),
            out: Emitter::new(ProcessId(1), 0),
            sent: [0; 4],
        }
    }

    fn name(&mut self, id: u32) {
        let functions = vec![Named::new(id, Kind::Java, "run")];
        self.decoder.message(
            Message::Functions { track: None, class: None, file: None, functions },
            &mut self.out,
        );
    }

    /// A batch that is complete until `now`.
    fn batch(&mut self, track: u32, now: u64, write: impl FnOnce(&mut Writer)) -> Decoded {
        let mut writer = Writer::default();
        write(&mut writer);
        let (first_record, records) = (self.sent[track as usize], writer.records);
        let header =
            Header { track, tid: track, first_record, records, complete_until: now, position: 0 };
        let bytes = [bytemuck::bytes_of(&header), &writer.bytes].concat();
        let decoded = self.decoder.record(kind::BATCH, &bytes, now, false, &mut self.out);
        self.sent[track as usize] += if decoded == Decoded::Yes { records } else { 0 };
        decoded
    }

    fn heartbeat(&mut self, now: u64) {
        self.batch(NO_TRACK, now, |_| {});
    }

    /// Those since the last call.
    fn events(&mut self) -> Vec<(u64, Action)> {
        let runs = self.out.records.extract_if(.., |record| matches!(record, Record::Run(_)));
        let events =
            runs.flat_map(|run| if let Record::Run(run) = run { run.events } else { Vec::new() });
        events.map(|Event { time, action }| (time.0, action)).collect()
    }

    fn lost(&self) -> u64 {
        self.out
            .records
            .iter()
            .map(|it| if let Record::Loss { count, .. } = it { *count } else { 0 })
            .sum()
    }
}

fn sent<'a>(token: u64, protocol: Protocol, target: &'a str) -> Note<'a> {
    let (token, cause) = (Token(token), Token(0));
    Note::Sent { token, cause, protocol, blocks: false, ago: 5, method: "GET", origin: "o", target }
}

fn completed(token: u64) -> Note<'static> {
    Note::Completed { token: Token(token), has_failed: false, ago: 0 }
}

#[test]
fn a_batch_waits_for_its_names_and_its_times_are_whole_across_their_wrap() {
    let (mut target, wrap) = (Target::new(Agent::Jvm), 7 << TIME_BITS);
    let call = |writer: &mut Writer| {
        writer.record(wrap - 10, &Raw::Enter { function: 5 });
        writer.record(wrap + 10, &Raw::Throw);
    };
    assert_eq!((target.batch(1, wrap + 99, call), target.events()), (Decoded::NotYet, vec![]));
    target.name(5);
    assert_eq!(target.batch(1, wrap + 99, call), Decoded::Yes);
    assert_eq!(
        target.events(),
        [(wrap - 10, Action::Enter(FunctionId(1))), (wrap + 10, Action::Exit(End::Throw))]
    );
}

#[test]
fn the_steps_of_an_attempt_come_in_order_whichever_thread_sends_first() {
    let mut target = Target::new(Agent::Jvm);
    target.batch(2, 40, |writer| {
        writer.note(20, &Note::Answered { token: Token(9), status: 200 });
        writer.note(35, &completed(9));
    });
    target.batch(1, 30, |writer| writer.note(15, &sent(9, Protocol::Http, "/")));
    assert_eq!(target.events(), []);
    target.heartbeat(30);
    assert!(matches!(&target.events()[..], [(10, Action::Sent(_)), (20, Action::Answered { .. })]));
    target.heartbeat(50);
    assert!(matches!(&target.events()[..], [(35, Action::Completed { .. })]));
}

#[test]
fn after_a_gap_only_the_attempts_whose_ends_may_be_in_it_are_lost() {
    let mut target = Target::new(Agent::Jvm);
    target.batch(2, 25, |writer| writer.note(20, &completed(1)));
    target.decoder.gap(&mut target.out);
    target.batch(1, 30, |writer| {
        (1..=2).for_each(|token| writer.note(15, &sent(token, Protocol::Http, "/")))
    });
    target.heartbeat(30);
    let ends: Vec<Action> = target.events().into_iter().skip(2).map(|event| event.1).collect();
    let (first, second) = (event::Token(1), event::Token(2));
    assert_eq!(
        ends,
        [
            Action::Completed { token: first, end: End::Return },
            Action::Abandon { token: second, end: End::Lost }
        ]
    );
}

#[test]
fn a_bad_note_costs_itself_and_a_bad_tag_its_batch() {
    let mut target = Target::new(Agent::Rewritten);
    target.batch(1, 9, |writer| {
        writer.record(1, &Raw::Note { kind: 200, fields: Words(&[0; 16]) });
        writer.record(2, &Raw::Return);
    });
    assert_eq!((target.events(), target.lost()), (vec![(2, Action::Exit(End::Return))], 1));
    target.batch(1, 9, |writer| {
        (3..6).for_each(|time| writer.record(time, &Raw::Return));
        writer.bytes[15] = 0xff;
    });
    assert_eq!((target.events(), target.lost()), (vec![], 4));
}

#[test]
fn each_protocol_has_its_own_mask() {
    for (protocol, text, masked) in [
        (Protocol::Http, "/a?key=1", "/a?key=***"),
        (Protocol::Sql, "select 1 where a = 'x'", "select ? where a = ?"),
        (Protocol::Cache, "session:1234", ""),
    ] {
        let mut target = Target::new(Agent::Rewritten);
        target.batch(1, 9, |writer| writer.note(8, &sent(1, protocol, text)));
        let [(_, Action::Sent(sent))] = &target.events()[..] else { panic!("nothing was sent") };
        assert_eq!((&*sent.target, sent.protocol), (masked, protocol));
    }
}

#[test]
fn a_served_request_has_a_plain_socket_and_a_context_only_if_that_is_unusual() {
    let ends = Ends { client: ("::ffff:127.0.0.1", 5), server: ("0:0:0:0:0:0:0:1%lo", 80) };
    for is_secure in [false, true] {
        let (token, protocol, socket) = (Token(1), Protocol::Http, Some(ends));
        let (method, traceparent, tracestate) = ("GET", "", "");
        let note = Note::Served {
            token,
            protocol,
            is_multiplexed: false,
            is_secure,
            socket,
            method,
            target: "/",
            traceparent,
            tracestate,
        };
        let mut target = Target::new(Agent::Jvm);
        target.batch(1, 9, |writer| writer.note(8, &note));
        let [(_, Action::Served(served)), rest @ ..] = &target.events()[..] else {
            panic!("nothing was served")
        };
        assert_eq!(served.socket, Socket::parse(("127.0.0.1", 5), ("::1", 80)));
        assert_eq!(rest.len(), usize::from(is_secure));
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_words_give_few_events_and_none_from_the_future(heads in proptest::collection::vec((0..16u64, 0..40u64, 0..1u64 << TIME_BITS), 0..12), now: u64) {
        let mut target = Target::new(Agent::Rewritten);
        target.batch(1, now, |writer| {
            writer.bytes.extend(heads.iter().flat_map(|(tag, operand, time)| (tag << 60 | operand << TIME_BITS | time).to_le_bytes()));
        });
        let events = target.events();
        assert!(events.len() <= heads.len() && events.iter().all(|event| Time(event.0) <= Time(now)));
    }
}
