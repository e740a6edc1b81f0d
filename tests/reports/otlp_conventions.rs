//! Requests, SQL and spans in OTLP, as a collector gets them.
