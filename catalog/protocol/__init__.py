"""The HTTP bodies that the API and the client share."""
