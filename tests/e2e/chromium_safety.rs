//! A page in Chromium, and its server, see the same while traced.
