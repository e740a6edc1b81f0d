//! Counts of SQL against the database's own log, on each release of the drivers.
