//! A launched program behaves as it does untraced.
