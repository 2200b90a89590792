"""Neo4j and the file store."""
