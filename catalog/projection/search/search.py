"""Finds versions by what is said about them and by what is inside them.

Graphs are chosen from their Usage and Summary nodes, and only those on the page are looked into.
"""

import time
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import msgspec

from catalog.errors import unknown
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Document
from catalog.projection.documents import read_document
from catalog.projection.search.chains import ANY_OP, find_chain, link, parse_chain
from catalog.projection.search.filters import ON_MODEL, UNCOUNTED_OPS
from catalog.projection.search.settings import parse_setting
from catalog.protocol.search import Match, Place
from catalog.storage.database import Reads, Record
from catalog.storage.store import Store

Sort = Literal["name", "updated", "params", "flops", "layers"]
# A sort key, a model's name and a version's number.
Position = tuple[int | str, str, int]

_SORT_KEYS: dict[Sort, str] = {
    "name": "m.name",
    "updated": "m.updated_at.epochMillis",
    "params": "coalesce(v.params, -1)",
    "flops": "coalesce(v.flops, -1)",
    "layers": "coalesce(v.layers, -1)",
}


def _usage(kind: str) -> str:
    return (
        f"MATCH (u:Usage {{graph: v.graph, kind: {kind}, name: name}}) "
        "USING INDEX SEEK u:Usage(graph, kind, name)"
    )


_TYPE_USAGE, _OP_USAGE = _usage("'type'"), _usage("'op'")
_SUMMARY = "MATCH (s:Summary {graph: v.graph}) USING INDEX SEEK s:Summary(graph)"
_WITH_SETTINGS = """MATCH (x:Module {graph: v.graph}) USING INDEX SEEK x:Module(graph)
    WHERE CASE WHEN all(wanted IN $settings WHERE CASE
        WHEN x[wanted.property] IS NOT NULL
          THEN wanted.values IS NULL OR x[wanted.property] IN wanted.values
        WHEN wanted.null IS NOT NULL THEN x.settings CONTAINS wanted.null END)
      THEN $types = [] OR any(name IN $types WHERE name = x.type OR name IN x.bases) END"""
_ON_VERSION = {
    "tags": """all(tag IN $tags WHERE tag IN m.tags OR (tag IN coalesce(v.tags, [])
      AND ($all_versions OR NOT tag IN coalesce(m.removed_tags, []))))""",
    "min_params": "v.params >= $min_params",
    "max_params": "v.params <= $max_params",
    "fits": """EXISTS { (v)-[:HAS_PROFILE]->(p)
      WHERE CASE WHEN $train THEN p.training_bytes ELSE p.inference_bytes END <= $fits }""",
    "types": f"all(name IN $types WHERE EXISTS {{ {_TYPE_USAGE} }})",
    "ops": f"all(name IN $ops WHERE EXISTS {{ {_OP_USAGE} }})",
    # CASE keeps the quick test of the summary ahead of the look at every module.
    "settings": f"""CASE WHEN EXISTS {{ {_SUMMARY} WHERE all(wanted IN $settings WHERE
        any(entry IN s.settings WHERE any(term IN wanted.terms WHERE entry STARTS WITH term))) }}
      THEN EXISTS {{ {_WITH_SETTINGS} }} ELSE false END""",
    "chain": f"""all(name IN $chain.names WHERE
        EXISTS {{ {_TYPE_USAGE} }} OR EXISTS {{ {_OP_USAGE} }})
      AND EXISTS {{ {_SUMMARY} WHERE s.links IS NULL OR all(pair IN $chain.pairs WHERE
        pair.link IN s.links OR pair.source IN s.containers OR pair.target IN s.containers) }}""",
}
# Each gives a list of [count, places].
_PLACES = {
    "types": f"""COLLECT {{ UNWIND $types AS name {_TYPE_USAGE}
      RETURN [u.count, u.places[..$places]] }}""",
    "settings": f"""[paths IN [COLLECT {{ {_WITH_SETTINGS} RETURN x.path ORDER BY x.index }}] |
      [size(paths), paths[..$places]]]""",
    "ops": f"""COLLECT {{ UNWIND $ops AS name {_OP_USAGE}
      RETURN [u.count, COLLECT {{ UNWIND u.places[..$places] AS index
        MATCH (op:Op {{graph: v.graph, index: index}}) USING INDEX SEEK op:Op(graph, index)
        RETURN [op.module, op.index] }}] }}""",
}
_NAMES_IN_USE = """
MATCH (u:Usage) WHERE u.kind IN $kinds RETURN collect(DISTINCT u.name) AS names
"""


@dataclass(frozen=True)
class Search:
    """Every filter must hold. With `types`, `settings` must hold for a module of one of them."""

    q: str | None = None
    tags: list[str] = field(default_factory=list)
    owner: str | None = None
    team: str | None = None
    no_team: bool = False
    min_params: int | None = None
    max_params: int | None = None
    # Bytes for inference, or with `train` for a training step, by any of a version's profiles.
    fits: int | None = None
    train: bool = False
    types: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    ops: list[str] = field(default_factory=list)
    chain: str | None = None
    all_versions: bool = False
    archived: bool = False
    sort: Sort = "name"
    descending: bool = False
    places: int = 10


def search(
    store: Store, wanted: Search, after: Position | None, limit: int, seconds: float
) -> tuple[list[Match], Position | None]:
    """Return a page, and where the next starts. A search for a chain ends it after `seconds`."""
    deadline = time.monotonic() + seconds
    chain = parse_chain(wanted.chain) if wanted.chain else None
    found: list[Match] = []
    while True:
        rows = _candidates(store.db, wanted, chain, after, limit + 1)
        for row in rows:
            in_chain = _chain_places(store, row["graph"], chain, wanted.places) if chain else None
            if in_chain is None or in_chain[0]:
                if len(found) == limit:
                    return found, after
                found.append(_match(row, in_chain or (0, []), wanted.places))
            after = (row["key"], row["model"], row["version"] or 0)
            if chain and time.monotonic() > deadline:
                return found, after
        if len(rows) <= limit:
            return found, None


def hint(db: Reads, wanted: Search) -> str | None:
    """Explain an empty result, if the cause is a name that no stored graph has."""
    in_chain = parse_chain(wanted.chain) if wanted.chain else ()
    for what, kinds, names in (
        ("layer type", ["type"], wanted.types),
        ("op", ["op"], wanted.ops),
        ("layer type or op", ["type", "op"], [name for name in in_chain if name != ANY_OP]),
    ):
        known = db.read(_NAMES_IN_USE, kinds=kinds)[0]["names"] if names else []
        for name in names:
            if name not in known:
                return str(unknown(what, name, known))
    return "Only a version that has a profile can be said to fit." if wanted.fits else None


def _candidates(
    db: Reads, wanted: Search, chain: tuple[str, ...] | None, after: Position | None, limit: int
) -> list[Record]:
    parameters: dict[str, Any] = {
        **vars(wanted),
        "settings": [parse_setting(text) for text in wanted.settings],
        "chain": chain and _chain_parameter(chain),
    }
    given = [name for name, value in parameters.items() if value not in (None, "", [])]
    on_model = ["m.name IS NOT NULL", *(ON_MODEL[name] for name in ON_MODEL if name in given)]
    on_version = [_ON_VERSION[name] for name in _ON_VERSION if name in given]
    if wanted.no_team:
        on_model.append("m.team IS NULL")
    if not wanted.archived:
        on_model.append("NOT m.archived")
    if wanted.all_versions:
        versions = "MATCH (m)-[:HAS_VERSION]->(v {status: 'ready'})"
        on_version += [] if wanted.archived else ["NOT v.archived"]
    else:
        versions = f"OPTIONAL MATCH (m)-[:{'LATEST' if wanted.archived else 'CURRENT'}]->(v)"

    key = _SORT_KEYS[wanted.sort]
    beyond, direction = ("<", " DESC") if wanted.descending else (">", "")
    if after is not None:
        parameters["after"] = list(after)
        on_version.append(
            f"({key} {beyond} $after[0] OR ({key} = $after[0] AND (m.name > $after[1]"
            " OR (m.name = $after[1] AND v.number < $after[2]))))"
        )
    order = key + direction + ("" if wanted.sort == "name" else ", m.name")
    order += ", v.number DESC" if wanted.all_versions else ""
    # A setting's places are those of its types that have it.
    located = [name for name in _PLACES if name in given]
    places = [_PLACES[name] for name in located if name != "types" or "settings" not in located]
    # Sorting comes first, so that looking inside graphs stops once the page is full.
    query = f"""
MATCH (m:Model) WHERE {" AND ".join(on_model)}
{versions}
WITH m, v ORDER BY {order} SKIP 0
WITH m, v WHERE {" AND ".join(on_version) or "true"}
WITH m, v LIMIT $limit
RETURN m.name AS model, v.number AS version, {"v" if wanted.all_versions else "m"}.status AS status,
  m.tags AS tags, m.owner AS owner, m.team AS team, m.archived AS archived,
  coalesce(v.archived, false) AS version_archived, {UNCOUNTED_OPS} AS uncounted_ops,
  [(m)-[a:ALIAS]->(v) | a.name] AS aliases, toString(m.updated_at) AS updated_at,
  v.params AS params, v.flops AS flops, v.layers AS layers, v.graph AS graph, {key} AS key,
  {" + ".join(places) or "[]"} AS places
"""
    return db.read(query, limit=limit, **parameters)


def _chain_parameter(chain: tuple[str, ...]) -> Record:
    return {
        "names": [name for name in chain if name != ANY_OP],
        "pairs": [
            {"source": source, "target": target, "link": link(source, target)}
            for source, target in pairwise(chain)
            if ANY_OP not in (source, target)
        ],
    }


@lru_cache(maxsize=1024)
def _chain_places(
    store: Store, graph: str, chain: tuple[str, ...], shown: int
) -> tuple[int, list[Place]]:
    # It was validated when it was stored, and a search must not push others out of the cache.
    document = msgspec.json.decode(read_document(store, graph), type=Document)
    places = find_chain(GraphIndex(document), chain)
    return len(places), places[:shown]


def _match(row: Record, in_chain: tuple[int, list[Place]], shown: int) -> Match:
    count, chains = in_chain
    places = [
        {"path": place} if isinstance(place, str) else {"path": place[0], "op": place[1]}
        for _, some in row["places"]
        for place in some
    ]
    return Match.model_validate(
        {
            **row,
            "aliases": sorted(row["aliases"] or []),
            "matches": count + sum(number for number, _ in row["places"]),
            "places": [*chains, *places][:shown],
        }
    )
