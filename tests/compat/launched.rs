//! Each release of Node, Bun and Deno that the manual claims, launched.
