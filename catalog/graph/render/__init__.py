"""A graph as a file for another tool, or as a drawing."""
