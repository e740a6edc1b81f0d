//! Other people's test suites give the same results plain, launched and attached.
