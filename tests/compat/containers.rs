//! Each release of the servlet containers that the manual claims.
