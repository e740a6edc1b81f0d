//! The totals of one trace against those of an older one.

use std::{
    cmp::Reverse,
    hash::Hash,
    io::{self, Write},
};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    functions::{Labels, Listing, Order},
    json::{self, FunctionRow},
    screen::Screen,
    text,
};
use crate::{
    analyse::totals::Total,
    model::{function::Function, time::Nanos},
};

struct Pair<'a> {
    function: &'a Function,
    old: Option<&'a Total>,
    new: Option<&'a Total>,
}

impl Pair<'_> {
    fn change(&self, figure: Order) -> i128 {
        let size = |total: Option<&Total>| total.map_or(0, |total| figure.size_of(total).into());
        size(self.new) - size(self.old)
    }
}

/// Joins each function that only the old trace has to one that only the new has, where they
/// share a key that no other such function has.
fn join<'a, Key: Hash + Eq>(pairs: &mut Vec<Pair<'a>>, key: impl Fn(&'a Function) -> Key) {
    let mut groups: FxHashMap<Key, Vec<usize>> = FxHashMap::default();
    for (index, pair) in pairs.iter().enumerate() {
        if pair.old.is_none() || pair.new.is_none() {
            groups.entry(key(pair.function)).or_default().push(index);
        }
    }
    for group in groups.values() {
        if let [new, old] = group[..]
            && pairs[new].new.is_some()
            && pairs[old].old.is_some()
        {
            pairs[new].old = pairs[old].old.take();
        }
    }
    pairs.retain(|pair| pair.old.is_some() || pair.new.is_some());
}

/// The largest change comes first.
fn pairs<'a>(old: &Listing<'a>, new: &Listing<'a>) -> Vec<Pair<'a>> {
    let of_new =
        |it: &'a Total| Pair { function: &new.catalog[it.function], old: None, new: Some(it) };
    let of_old =
        |it: &'a Total| Pair { function: &old.catalog[it.function], old: Some(it), new: None };
    let mut pairs = new.totals.iter().map(of_new).chain(old.totals.iter().map(of_old)).collect();
    // An edit moves a function to another line, and a deployment moves its file.
    let unmoved = |it: &'a Function| {
        (it.kind, &it.name, &it.signature, it.file.as_deref().map(|file| text::place(file, None)))
    };
    join(&mut pairs, |function| function);
    join(&mut pairs, |function| (unmoved(function), function.line, function.column));
    join(&mut pairs, unmoved);
    pairs.sort_by_cached_key(|pair| {
        (Reverse(pair.change(new.order).abs()), &pair.function.name, pair.function.line)
    });
    pairs
}

pub fn draw(screen: &mut Screen, old: &Listing, new: &Listing) -> io::Result<()> {
    let pairs = pairs(old, new);
    let labels = Labels::new(pairs.iter().map(|pair| pair.function));
    // Beside the exclusive time stands the figure that is sorted by.
    let (figure, name) = match new.order {
        Order::Inclusive => (new.order, "INCLUSIVE"),
        Order::P99 => (new.order, "P99"),
        _ => (Order::Mean, "MEAN"),
    };
    let header = ["CALLS", "CHANGE", "EXCLUSIVE", "CHANGE", name, "CHANGE", "KIND", "FUNCTION"];
    let row = |pair: &Pair| {
        let time = |figure: Order| {
            pair.new.map_or("-".into(), |total| {
                let is_estimate = total.muted_calls > 0
                    || (figure == Order::Exclusive && total.is_exclusive_estimated);
                text::marked(Nanos(figure.size_of(total)), is_estimate)
            })
        };
        let relative = match (pair.old.map(|total| figure.size_of(total)), pair.new) {
            (None, _) => "new".into(),
            (_, None) => "gone".into(),
            (Some(0), _) => "-".into(),
            (Some(was), _) => format!("{:+.0}%", 100.0 * pair.change(figure) as f64 / was as f64),
        };
        let figures = [
            pair.new.map_or(0, |total| total.calls).to_string(),
            format!("{:+}", pair.change(Order::Calls)).replace("+0", "0"),
            time(Order::Exclusive),
            text::signed(pair.change(Order::Exclusive)),
            time(figure),
            relative,
        ];
        labels.row(figures, pair.function)
    };
    screen.table(&header, pairs.iter().map(row))?;
    let [calls, old_calls] = [new, old].map(|side| text::count(side.totals.calls()));
    let change = text::signed(pairs.iter().map(|pair| pair.change(Order::Exclusive)).sum());
    screen.blank()?;
    screen.prose(format!(
        "{calls} calls against {old_calls}; exclusive time changed by {change} in all."
    ))
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    old: Option<FunctionRow<'a>>,
    new: Option<FunctionRow<'a>>,
    calls_change: i128,
    inclusive_change_ns: i128,
    exclusive_change_ns: i128,
}

pub fn write_json<'a>(
    out: &mut impl Write,
    old: &Listing<'a>,
    new: &Listing<'a>,
) -> io::Result<()> {
    let of = |side: &Listing<'a>, total: &Total| {
        FunctionRow::new(total.function, Some(total), side.catalog)
    };
    let row = |pair: Pair<'a>| Row {
        name: &pair.function.name,
        old: pair.old.map(|total| of(old, total)),
        new: pair.new.map(|total| of(new, total)),
        calls_change: pair.change(Order::Calls),
        inclusive_change_ns: pair.change(Order::Inclusive),
        exclusive_change_ns: pair.change(Order::Exclusive),
    };
    let rows: Vec<Row> = pairs(old, new).into_iter().map(row).collect();
    json::write_rows(out, "functions", &rows, new.catalog)
}
