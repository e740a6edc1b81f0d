//! Attaching at every moment of a process's life.
