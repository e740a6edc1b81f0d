//! A JVM behaves the same while traced, and afterwards.
