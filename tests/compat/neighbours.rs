//! Tracing beside pm2 and the OpenTelemetry agents.
