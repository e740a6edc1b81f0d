//! Work goes under a request only on evidence about that piece of work.
