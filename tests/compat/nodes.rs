//! Each release of Node that the manual claims, attached.
