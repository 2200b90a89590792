"""Measures a model's memory and time. What the figures answer is in `catalog.graph.profiles`."""
