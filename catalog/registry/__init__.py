"""Models, their numbered versions and their aliases.

Beside the public labels, `(:Model)-[:LATEST]->(:Version)` marks the highest ready version,
`[:CURRENT]` the highest that is also not archived, and `[:ALIAS {name}]` an alias. A `(:Counter)`
for each name ever used holds its last number. Every change to a model first locks its counter, so
changes come one at a time.
"""
