//! Everyday tools do the same plain and traced.
