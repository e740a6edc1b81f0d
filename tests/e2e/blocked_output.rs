//! Nothing depends on stdout being read.
