//! A page's server gets the same requests, and the page the same bytes.
