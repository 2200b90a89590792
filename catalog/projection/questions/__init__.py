"""Questions about one stored graph, each answered by one Cypher query."""
