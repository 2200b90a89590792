"""Runs a model and records what feeds what. docs/architecture.md shows how the parts fit."""
