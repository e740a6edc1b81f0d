//! Secrets do not reach the output.
