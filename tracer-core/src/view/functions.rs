//! How the views that list functions sort and name them.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    json::{self, FunctionRow},
    row::{Row, number, word},
    text,
};
use crate::{
    analyse::totals::{Total, Totals},
    model::{
        catalog::Catalog,
        function::{Function, FunctionKey, Kind},
    },
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Order {
    #[default]
    Exclusive,
    Inclusive,
    Calls,
    Mean,
    P99,
    Name,
}

impl Order {
    /// The figure that it sorts by, largest first.
    pub(super) fn size_of(self, total: &Total) -> u64 {
        match self {
            Self::Exclusive => total.exclusive.0,
            Self::Inclusive => total.inclusive.0,
            Self::Calls => total.calls,
            Self::Mean => total.mean().0,
            Self::P99 => total.p99().unwrap_or_default().0,
            Self::Name => 0,
        }
    }
}

/// Names functions so that they stay apart: overloads by signature, scripts by location.
pub(super) struct Labels<'a>(FxHashMap<&'a str, usize>);

impl<'a> Labels<'a> {
    pub fn new(functions: impl Iterator<Item = &'a Function>) -> Self {
        let mut namesakes = FxHashMap::default();
        functions.for_each(|function| *namesakes.entry(&*function.name).or_default() += 1);
        Self(namesakes)
    }

    pub fn of(&self, function: &Function) -> Row {
        let mut name = function.name.clone();
        match function.signature.as_deref() {
            Some(what) if function.kind == Kind::Wait => name.extend([" ", what]),
            Some(types) if self.0.get(&*function.name) > Some(&1) => name += types,
            _ => {}
        }
        let location = text::location_cell(function);
        [text::name_cell(function.kind, name)].into_iter().chain(location).collect()
    }

    /// A table's row: the figures, the kind and the label.
    pub fn row(&self, figures: impl IntoIterator<Item = String>, function: &Function) -> Row {
        let figures = figures.into_iter().map(number);
        figures.chain([word(function.kind.name())]).chain(self.of(function)).collect()
    }
}

/// A trace's totals, in the order in which they are listed.
pub struct Listing<'a> {
    pub(super) totals: &'a Totals,
    pub(super) catalog: &'a Catalog,
    pub(super) order: Order,
    pub(super) sorted: Vec<&'a Total>,
    pub(super) labels: Labels<'a>,
}

impl<'a> Listing<'a> {
    pub fn new(totals: &'a Totals, catalog: &'a Catalog, order: Order) -> Self {
        let mut sorted: Vec<&Total> = totals.iter().collect();
        sorted.sort_by_cached_key(|total| {
            let (size, function) = (order.size_of(total), &catalog[total.function]);
            (Reverse(size), &function.name, &function.file, function.line, &function.signature)
        });
        let labels = Labels::new(sorted.iter().map(|total| &catalog[total.function]));
        Self { totals, catalog, order, sorted, labels }
    }

    /// A row for each function, with the fields that a view adds to it.
    pub(super) fn write_json<More: Serialize>(
        &self,
        out: &mut impl Write,
        more: impl Fn(FunctionKey) -> More,
    ) -> io::Result<()> {
        let row = |total: &&Total| {
            let function = FunctionRow::new(total.function, Some(total), self.catalog);
            Extended { function, more: more(total.function) }
        };
        let rows: Vec<_> = self.sorted.iter().map(row).collect();
        json::write_rows(out, "functions", &rows, self.catalog)
    }
}

#[derive(Serialize)]
struct Extended<'a, More> {
    #[serde(flatten)]
    function: FunctionRow<'a>,
    #[serde(flatten)]
    more: More,
}
