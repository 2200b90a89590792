"""The graph document and the questions that it answers. Nothing here loads torch."""
