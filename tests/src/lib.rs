//! Starts real runtimes and ajaxtrace, for the end-to-end tests, the demo and the benchmark.
//!
//! Everything listens on loopback, and every process is ended by its pid when it is dropped.

pub mod browser;
pub mod compat;
pub mod fixtures;
pub mod install;
pub mod namespace;
pub mod paths;
pub mod program;
pub mod sampling;
pub mod server;
pub mod services;
pub mod soak;
pub mod tab;
pub mod trace;
pub mod tracer;

pub const NODES: [u32; 4] = [20, 22, 24, 26];
pub const LAUNCHED: [(&str, &str); 2] = [("bun", "1.3"), ("deno", "2.8")];
pub const JDKS: [u32; 5] = [8, 11, 17, 21, 25];
