"""Jobs that trace a submitted model. Neo4j holds their state; Redis only says when to look."""
