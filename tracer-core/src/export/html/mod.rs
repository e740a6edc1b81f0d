//! The report: one HTML file that holds its own script, style and data, and needs no network.
//!
//! The data is written as it comes, in blocks of gzipped JSON. The page unpacks the list of
//! requests when it opens, and a block of calls only when one of its requests is chosen.
//! `page/data.js` describes each block.

mod calls;
mod summary;

use std::io::{self, Write};

use calls::Block;
use flate2::{Compression, write::GzEncoder};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Exporter;
use crate::{
    analyse::{call_graph::CallGraph, call_paths::CallPaths, routes::Routes, totals::Totals},
    model::{catalog::Catalog, flow::Flow, time::Nanos},
    view::{View, actions::Actions, info::Info, why::Why},
};

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/style.css");
/// Each after those that it imports. They become one module, so no two may share a name.
const MODULES: [&str; 18] = [
    include_str!("page/dom.js"),
    include_str!("page/words.js"),
    include_str!("page/data.js"),
    include_str!("page/address.js"),
    include_str!("page/search.js"),
    include_str!("page/table.js"),
    include_str!("page/histogram.js"),
    include_str!("page/focus.js"),
    include_str!("page/waterfall.js"),
    include_str!("page/lines.js"),
    include_str!("page/tree.js"),
    include_str!("page/detail.js"),
    include_str!("page/list.js"),
    include_str!("page/flame.js"),
    include_str!("page/functions.js"),
    include_str!("page/about.js"),
    include_str!("page/why.js"),
    include_str!("page/main.js"),
];

/// A block ends with the flow that takes it beyond this many calls.
const BLOCK_CALLS: usize = 20_000;

#[derive(Default)]
pub struct About {
    pub title: String,
    pub is_filtered: bool,
}

#[derive(Default)]
struct Sums {
    info: Info,
    totals: Totals,
    graph: CallGraph,
    paths: CallPaths,
    /// By path, the time for which a server held a request and ran no traced call.
    untraced: FxHashMap<u32, Nanos>,
    why: Why,
    actions: Actions,
    routes: Routes,
    /// How many requests were linked, only served, answered from a cache, and only sent.
    requests: [u64; 4],
}

pub struct Writer<W> {
    out: W,
    about: About,
    has_begun: bool,
    block: Block,
    sums: Sums,
}

/// The page before its data, and after.
fn halves() -> (&'static str, &'static str) {
    PAGE.split_once("<!-- data -->").unwrap_or((PAGE, ""))
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, about: About) -> Self {
        Self { out, about, has_begun: false, block: Block::default(), sums: Sums::default() }
    }

    /// Base64 has no character that HTML would act on, whatever the traced program called things.
    fn embed(&mut self, kind: &str, data: &impl Serialize) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.out.write_all(halves().0.replace("/* style */", STYLE).as_bytes())?;
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::new(4));
        gzip.write_all(&serde_json::to_vec(data)?)?;
        let text = data_encoding::BASE64.encode(&gzip.finish()?);
        writeln!(self.out, r#"<script type="application/gzip" data-kind="{kind}">{text}</script>"#)
    }

    fn end_block(&mut self) -> io::Result<()> {
        let Block { calls, requests, flows, number, .. } = std::mem::take(&mut self.block);
        self.block.number = number + 1;
        self.embed("calls", &calls)?;
        self.embed("requests", &requests)?;
        self.embed("flows", &flows)
    }
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        self.sums.info.add(flow, catalog);
        self.sums.totals.add(flow, catalog);
        self.sums.graph.add(flow);
        let paths = self.sums.paths.add(flow);
        if !catalog.samples.is_shown {
            self.sums.why.add(flow, catalog);
            self.sums.actions.add(flow, catalog);
            self.sums.routes.add(flow, catalog);
            for http in
                flow.calls.iter().filter(|call| call.is_counted()).filter_map(|call| call.http())
            {
                let kinds = [http.link.is_some(), http.is_incoming(), http.cached];
                self.sums.requests[kinds.iter().position(|&is| is).unwrap_or(3)] += 1;
            }
            self.block.add(flow, catalog, |call, time| {
                *self.sums.untraced.entry(paths[call]).or_default() += time
            });
        }
        if self.block.len() >= BLOCK_CALLS { self.end_block() } else { Ok(()) }
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        self.end_block()?;
        let sums = std::mem::take(&mut self.sums);
        sums.paths.note_limits(catalog);
        self.embed("paths", &summary::paths(&sums))?;
        self.embed("summary", &summary::of(&self.about, &sums, catalog))?;

        let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
        let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
        self.out.write_all(halves().1.replace("/* script */", &script).as_bytes())?;
        self.out.flush()
    }
}
