//! Takes records through the call trees, the totals, a view and an export.

use std::io;

use tracer_core::{assemble::Assembler, model::{catalog::Catalog, event::Record, flow::Flow}, export::{Exporter, json}, view};









pub fn show(flows: &[Flow], catalog: &mut Catalog) {
    let mut export = json::Writer::new(io::sink());
    for flow in flows {
        view::flow::write(&mut io::sink(), flow, catalog, Default::default()).unwrap();
        export.add(flow, catalog).unwrap();
    }
    export.finish(catalog).unwrap();
}

#[allow(dead_code, reason = "one target reads whole files")]
pub fn show_records(records: impl IntoIterator<Item = Record>) {
    let mut assembler = Assembler::default();
    records.into_iter().for_each(|record| assembler.push(record));
    assembler.finish();
    show(&assembler.take_flows(), &mut assembler.catalog);
}
