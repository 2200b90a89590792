"""What follows from a document: edges, answers, findings and diffs."""
