/// The ways in which the tests' servlet hands work off, each with how many pieces there are.
pub const WAYS: [(&str, usize); 10] = [
    ("execute", 1),
    ("submit", 1),
    ("schedule", 1),
    ("future", 3),
    ("sharedFuture", 2),
    ("forkJoin", 4),
    ("stream", 4),
    ("thread", 1),
    ("virtualThread", 1),
    ("asyncContext", 1),
];
