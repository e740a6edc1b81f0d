//! A flow as DTrace shows one: a line for each entry and return, in the order of time.

use std::io;

use super::{
    flow::title,
    row::{Style, number, word},
    screen::Screen,
    text,
};
use crate::model::{
    catalog::Catalog,
    event::End,
    flow::{Flow, Stage, Visit},
};

const MAX_INDENT: usize = 60;

pub fn draw(screen: &mut Screen, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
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

    screen.row([title(flow, catalog)])?;
    screen
        .styled(Style::Faint, [number("DELTA").width(10), word("KIND").width(7), word("CALL")])?;
    let mut previous = None;
    for (time, depth, arrow, index) in steps {
        let call = &flow.calls[index];
        let mut row = vec![
            number(time - previous.replace(time).unwrap_or(time)).width(10),
            text::kind_cell(catalog[call.function].kind),
            word(arrow).gap(2 + 2 * MAX_INDENT.min(depth)),
            text::call_name(call, catalog).gap(1),
        ];
        if call.muted {
            row.push(word(format!("×{}  ~{}", text::count(call.count), call.inclusive)).gap(1));
            let throws = Some(call.throws()).filter(|&throws| throws > 0);
            row.extend(throws.map(|throws| word(format!("[{} threw]", text::count(throws)))));
        }
        // A location belongs with the entry, and a result with the return.
        if (arrow == "<-") == call.detail.is_some() {
            row.extend(text::call_outcome(call, catalog));
        }
        let remark = text::call_remark(call).filter(|_| arrow == "<-" || call.end == End::Open);
        row.extend(remark.map(|remark| word(format!("[{remark}]"))));
        screen.row(row)?;
    }
    screen.blank()
}
