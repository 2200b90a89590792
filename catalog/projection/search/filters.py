"""Conditions on a model `m` that a search and the list of models share."""

ON_MODEL = {
    "q": "(m.name CONTAINS toLower($q) OR toLower(m.description) CONTAINS toLower($q))",
    "owner": "m.owner = $owner",
    "team": "m.team = $team",
}

# For a version `v`: how many ops its FLOPs leave out. Null while it has no graph.
UNCOUNTED_OPS = """COLLECT {
    MATCH (root:Module {graph: v.graph, path: ''}) RETURN root.uncounted_ops
}[0]"""


def has_tags(tags: str) -> str:
    """Match `$tags` in any case. Commas separate tags where people type them, so they do here."""
    return f"""all(tag IN $tags WHERE all(part IN split(toLower(tag), ',') WHERE
      any(own IN {tags} WHERE trim(part) IN [p IN split(toLower(own), ',') | trim(p)])))"""
