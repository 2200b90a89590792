"""The HTTP API. Private: the routes are the interface."""
