//! JDBC statements, against the database's own log.
