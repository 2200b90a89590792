"""Raw Cypher from any reader, and the queries that teams save."""
