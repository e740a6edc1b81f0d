//! Takes records through the call trees, the totals, a view and an export.

use std::io;

use tracer_core::{
    assemble::Assembler,
    export::{Exporter, json},
    model::{
        catalog::Catalog,
        event::{Process, ProcessId, Record},
        flow::Flow,
    },
    view,
};
use tracer_decode::{
    Agent, Now, Options,
    replay::{Input, replay},
};

pub const AGENTS: [Agent; 4] = [Agent::Jvm, Agent::Firefox, Agent::Rewritten, Agent::Node];
/// A session begins at 0, and all of its inputs arrive at this time.
pub const NOW: u64 = 1 << 32;

pub fn show(flows: &[Flow], catalog: &mut Catalog) {
    let mut export = json::Writer::new(io::sink());
    for flow in flows {
        view::flow::draw(&mut view::screen::Screen::plain(&mut io::sink()), flow, catalog, false)
            .unwrap();
        export.add(flow, catalog).unwrap();
    }
    export.finish(catalog).unwrap();
}

pub fn show_records(records: impl IntoIterator<Item = Record>) {
    let mut assembler = Assembler::default();
    records.into_iter().for_each(|record| assembler.push(record));
    assembler.finish();
    show(&assembler.take_flows(), &mut assembler.catalog);
}

pub fn show_session(agent: Agent, inputs: impl IntoIterator<Item = Input>) {
    let at = |monotonic| Now { monotonic, unix: monotonic + (1 << 60) };
    let begin = Input::Begin(Options { agent, clock_offset: 0, pid: 1, watches_cpu: true });
    let inputs = inputs.into_iter().map(|input| (at(NOW), input));
    let records = replay([(at(0), begin)].into_iter().chain(inputs));
    let process = Record::Process(Process { id: ProcessId(1), ..Process::default() });
    show_records([process].into_iter().chain(records));
}
