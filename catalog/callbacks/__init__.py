"""Callbacks that publish the graph of a training run's first step.

Each is `CatalogCallback`, in the module that is named after its trainer: `lightning` and
`transformers`.
"""
