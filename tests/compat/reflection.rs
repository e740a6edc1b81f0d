//! All that reflection shows is the same before, during and after a trace.
