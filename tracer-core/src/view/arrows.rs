//! A flow as DTrace shows one: a line for each entry and return, in the order of time.

use std::io::{self, Write};

use super::{
    flow::title,
    text::{self, Palette},
};
use crate::model::{
    catalog::Catalog,
    event::End,
    flow::{Flow, Stage, Visit},
    function::Kind,
    text::printable,
};

const MAX_INDENT: usize = 60;

pub fn write(
    out: &mut impl Write,
    flow: &Flow,
    catalog: &Catalog,
    palette: Palette,
) -> io::Result<()> {
    let mut steps = Vec::new();
    let mut depth = 0;
    flow.walk(|visit| match visit {
        Visit::Enter(index) => {
            steps.push((flow.calls[index].start, depth, "->", index));
            depth += 1;
        }
        Visit::Leave(index) => {
            let call = &flow.calls[index];
            depth -= 1;
            if call.end != End::Open && !call.muted {
                steps.push((call.finish_time(), depth, "<-", index));
            }
        }
    });
    steps.retain(|&(.., index)| flow.calls[index].stage != Stage::Delivered);
    steps.sort_by_key(|&(time, ..)| time);

    writeln!(out, "{}", palette.strong(&title(flow, catalog)))?;
    writeln!(out, "{}", palette.faint("     DELTA  KIND     CALL"))?;
    let mut previous = None;
    for (time, depth, arrow, index) in steps {
        let call = &flow.calls[index];
        let kind = catalog[call.function].kind;
        let mut label = text::call_name(call, catalog);
        if call.muted {
            label += &format!(" ×{}  ~{}", text::count(call.count), call.inclusive);
            if call.throws() > 0 {
                label += &format!("  [{} threw]", text::count(call.throws()));
            }
        }
        // A location belongs with the entry, and a result with the return.
        if (arrow == "<-") == matches!(kind, Kind::Http | Kind::Syscall) {
            label += &text::call_outcome(call, catalog);
        }
        if let Some(remark) =
            text::call_remark(call).filter(|_| arrow == "<-" || call.end == End::Open)
        {
            label += &format!("  [{remark}]");
        }
        let delta = time - previous.replace(time).unwrap_or(time);
        let indent = 2 * MAX_INDENT.min(depth);
        writeln!(
            out,
            "{delta:>10}  {}  {:indent$}{arrow} {}",
            palette.kind(kind),
            "",
            printable(&label)
        )?;
    }
    writeln!(out)
}
