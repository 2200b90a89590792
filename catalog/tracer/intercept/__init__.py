"""The ways in which the tracer sees a run: two torch modes, and wrappers on `forward`."""
