//! What a trace is made of: events on the way in, flows on the way out, and the catalog beside them.

pub mod catalog;
pub mod context;
pub mod event;
pub mod flow;
pub mod function;
pub mod link;
pub mod objects;
mod observed;
mod problem;
pub mod recent;
pub mod route;
pub mod samples;
pub mod text;
pub mod time;
pub mod url;

pub use problem::Problem;
pub use tracer_common::vocabulary::{Protocol, SkipCode, Skipped};
