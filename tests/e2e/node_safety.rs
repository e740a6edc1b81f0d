//! An attached Node behaves the same while traced, and afterwards.
