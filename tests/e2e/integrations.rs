//! Containers and HTTP clients, and the check that their hooks fit.
