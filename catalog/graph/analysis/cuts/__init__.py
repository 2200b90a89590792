"""Where a model can be cut in two, and how to split it into pipeline stages."""
