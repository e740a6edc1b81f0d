//! The JSON export, read as a user's script would read it: with none of ajaxtrace's own code.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub struct Call {
    pub id: u64,
    pub parent: Option<u64>,
    pub flow: u64,
    #[serde(rename = "async")]
    pub is_async: bool,
    pub function: u64,
    pub kind: String,
    pub name: String,
    pub signature: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub pid: u32,
    pub tid: u32,
    pub start_ns: u64,
    pub inclusive_ns: u64,
    pub exclusive_ns: u64,
    pub wait_ns: u64,
    pub cpu_ns: Option<u64>,
    pub cpu_wait_ns: Option<u64>,
    pub end: String,
    #[serde(default)]
    pub partial: bool,
    #[serde(default)]
    pub muted: bool,
    pub count: Option<u64>,
    pub trigger: Option<String>,
    pub element: Option<String>,
    pub test: Option<String>,
    pub library: Option<String>,
    #[serde(default)]
    pub cached: bool,
    pub link: Option<String>,
    pub status: Option<u16>,
    pub origin: Option<String>,
    pub trace_id: Option<String>,
    pub server_ns: Option<u64>,
    pub detail: Option<String>,
    pub result: Option<i64>,
    pub errno: Option<String>,
    pub route: Option<String>,
    pub exception: Option<Value>,
    pub values: Option<Value>,
}

impl Call {
    /// A Java name may be given without its package.
    pub fn is(&self, name: &str) -> bool {
        self.name.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

#[derive(Debug, Deserialize)]
pub struct Function {
    pub id: u64,
    pub name: String,
    pub calls: u64,
    #[serde(default)]
    pub at_least: bool,
    pub inclusive_ns: u64,
    pub exclusive_ns: u64,
}

#[derive(Default, Deserialize)]
pub struct Trace {
    pub schema: u32,
    pub processes: Vec<Value>,
    pub calls: Vec<Call>,
    pub functions: Vec<Function>,
    #[serde(default)]
    pub objects: Vec<Value>,
    #[serde(default)]
    pub samples: Vec<crate::sampling::Sample>,
    pub lost_events: u64,
    pub skipped: Vec<Value>,
    #[serde(skip)]
    by_id: HashMap<u64, usize>,
    #[serde(skip)]
    children: HashMap<u64, Vec<usize>>,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&std::fs::read_to_string(path)?)
    }

    /// Also checks what must hold of every export.
    pub fn parse(text: &str) -> Result<Self> {
        let mut trace: Self = serde_json::from_str(text)?;
        trace.index();
        ensure!(trace.by_id.len() == trace.calls.len(), "two calls have one id");
        let mut counts: HashMap<u64, u64> =
            trace.functions.iter().map(|function| (function.id, 0)).collect();
        for call in &trace.calls {
            ensure!(counts.contains_key(&call.function), "{call:?} has no function");
            *counts.entry(call.function).or_default() +=
                if call.partial { 0 } else { call.count.unwrap_or(1) };
        }
        for call in &trace.calls {
            ensure!(
                call.exclusive_ns + call.wait_ns <= call.inclusive_ns,
                "{call:?} exceeds its own time"
            );
            let is_sound = call.parent.is_none()
                || trace.parent(call).is_some_and(|parent| parent.flow == call.flow);
            ensure!(is_sound, "the parent of {call:?} is missing, or in another flow");
        }
        for function in &trace.functions {
            ensure!(
                counts[&function.id] == function.calls,
                "{function:?} disagrees with its calls"
            );
        }
        Ok(trace)
    }

    /// A part of an export that is too large to read whole.
    pub fn of_calls(calls: Vec<Call>) -> Self {
        let mut trace = Self { calls, ..Self::default() };
        trace.index();
        trace
    }

    fn index(&mut self) {
        self.calls.sort_by_key(|call| (call.start_ns, call.id));
        for (index, call) in self.calls.iter().enumerate() {
            self.by_id.insert(call.id, index);
            if let Some(parent) = call.parent {
                self.children.entry(parent).or_default().push(index);
            }
        }
    }

    pub fn named(&self, name: &str) -> Vec<&Call> {
        self.calls.iter().filter(|call| call.is(name) && !call.partial).collect()
    }

    /// Panics unless there is exactly one.
    pub fn only(&self, name: &str) -> &Call {
        match self.named(name)[..] {
            [call] => call,
            ref calls => panic!("expected one {name}, found {}", calls.len()),
        }
    }

    /// Muted calls included.
    pub fn count(&self, name: &str) -> u64 {
        self.named(name).iter().map(|call| call.count.unwrap_or(1)).sum()
    }

    pub fn total(&self, call: &Call) -> &Function {
        self.functions
            .iter()
            .find(|function| function.id == call.function)
            .expect("parse checked this")
    }

    /// Each line of a file that created objects of a class, with how many, and how many are alive.
    pub fn objects_of(&self, class: &str, file: &str) -> Vec<[u64; 3]> {
        let is_wanted = |row: &&Value| {
            row["class"] == class && row["file"].as_str().is_some_and(|it| it.ends_with(file))
        };
        let numbers =
            |row: &Value| ["line", "created", "alive"].map(|it| row[it].as_u64().unwrap());
        self.objects.iter().filter(is_wanted).map(numbers).collect()
    }

    pub fn requests(&self) -> Vec<&Call> {
        self.calls.iter().filter(|call| call.kind == "http").collect()
    }

    pub fn parent(&self, call: &Call) -> Option<&Call> {
        Some(&self.calls[*self.by_id.get(&call.parent?)?])
    }

    /// The call, its parent, and so on.
    pub fn lineage<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = &'a Call> {
        std::iter::successors(Some(call), |call| self.parent(call))
    }

    /// In order of their starts, without the waits that may befall any call.
    pub fn children(&self, call: &Call) -> Vec<&Call> {
        let is_by_chance = |it: &Call| it.kind == "wait" && it.name != "sleep";
        self.all_children(call).into_iter().filter(|it| !is_by_chance(it)).collect()
    }

    pub fn all_children(&self, call: &Call) -> Vec<&Call> {
        self.children.get(&call.id).into_iter().flatten().map(|&index| &self.calls[index]).collect()
    }

    /// The call and everything beneath it.
    pub fn subtree<'a>(&'a self, call: &'a Call) -> Vec<&'a Call> {
        let mut calls = vec![call];
        let mut next = 0;
        while let Some(&call) = calls.get(next) {
            calls.extend(self.all_children(call));
            next += 1;
        }
        calls
    }

    /// The numbers that a call spelled. The test programs spell a job's number in binary, by
    /// calling `zero` and `one` from `spell`, so the truth is carried outside the URL.
    pub fn spelled(&self, call: &Call) -> Vec<u64> {
        let spells = self.children(call).into_iter().filter(|child| child.is("spell"));
        let number = |spell| {
            let digits = self
                .children(spell)
                .into_iter()
                .filter(|digit| digit.is("zero") || digit.is("one"));
            digits.rev().fold(0, |number, digit| 2 * number + u64::from(digit.is("one")))
        };
        spells.map(number).collect()
    }
}
