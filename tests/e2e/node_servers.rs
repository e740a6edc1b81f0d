//! Requests to a Node server.
