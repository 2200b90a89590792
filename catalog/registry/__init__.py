"""Models, their numbered versions and their aliases.

Beside the public labels, `(:Model)-[:LATEST]->(:Version)` marks the highest ready version,
`(:Model)-[:ALIAS {name}]->(:Version)` is an alias, and a `(:Counter)` for each name ever used holds
its last number. Every change to a model first locks its counter, so changes come one at a time.
"""
