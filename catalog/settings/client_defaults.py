"""Defaults that every command needs, apart from pydantic so that a question need not load it."""

TIMEOUT_SECONDS = 120.0
CONNECT_SECONDS = 5.0
