"""Conditions on a model `m` that a search and the list of models share."""

ON_MODEL = {
    "q": "(m.name CONTAINS toLower($q) OR toLower(m.description) CONTAINS toLower($q))",
    "owner": "m.owner = $owner",
    "team": "m.team = $team",
}
