//! ajaxtrace on software that we did not write. `cargo xtask compat` runs the long form.

mod causes;
mod comparison;
mod containers;
mod databases;
mod front_ends;
mod launched;
mod messages;
mod moments;
mod neighbours;
mod node_frameworks;
mod node_stacks;
mod nodes;
mod pages;
mod reflection;
mod routes;
mod stacks;
mod suites;
mod tools;
