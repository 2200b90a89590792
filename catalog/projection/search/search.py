"""Finds versions by what is said about them and by what is inside them.

Graphs are chosen from their Usage and Summary nodes, and only those on the page are looked into.
"""

import time
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import msgspec

from catalog.errors import Damaged, InvalidInput, NotFound, unknown
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Document, Invariant
from catalog.graph.profiles.memory import reserve_bytes
from catalog.graph.profiles.profile import Profile
from catalog.projection.documents import read_document
from catalog.projection.schema import LAYOUT
from catalog.projection.search.chains import (
    ANY_OP,
    aten_name,
    class_names,
    find_chain,
    link,
    parse_chain,
)
from catalog.projection.search.filters import ON_MODEL, UNCOUNTED_OPS
from catalog.projection.search.settings import modules_by_term, parse_settings
from catalog.protocol.search import Match, Peak, Place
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
_SETTING_USAGE = _usage("'setting'")
# The paths that are listed under every setting and, if types are given, under one of those.
_WITH_SETTINGS = """COLLECT {
    UNWIND $lists AS list
    MATCH (u:Usage {graph: v.graph, kind: list.kind, name: list.name})
    USING INDEX SEEK u:Usage(graph, kind, name)
    WITH list.condition AS condition, u.places AS paths
    UNWIND range(0, size(paths) - 1) AS at
    WITH paths[at] AS path, count(DISTINCT condition) AS met,
      min(CASE condition WHEN 0 THEN at END) AS at
    WHERE met = $lists[-1].condition + 1
    RETURN path ORDER BY at }"""
# Until it is rebuilt, a graph of an earlier release lists no settings, and its document is read.
_STALE = f"EXISTS {{ (v)-[:HAS_GRAPH]->(g WHERE g.layout < {LAYOUT}) }}"
_ON_VERSION = {
    "tags": """all(tag IN $tags WHERE tag IN m.tags OR (tag IN coalesce(v.tags, [])
      AND ($all_versions OR NOT tag IN coalesce(m.removed_tags, []))))""",
    "min_params": "v.params >= $min_params",
    "max_params": "v.params <= $max_params",
    "fits": "EXISTS { (v)-[:HAS_PROFILE]->() }",
    "holds": """EXISTS { (v)-[:HAS_GRAPH]->(g)
      WHERE all(name IN $holds WHERE name IN g.held_invariants) }""",
    "broken": """EXISTS { (v)-[:HAS_GRAPH]->(g)
      WHERE all(name IN $broken WHERE name IN g.broken_invariants) }""",
    "types": f"all(name IN $types WHERE EXISTS {{ {_TYPE_USAGE} }})",
    "ops": f"all(name IN $ops WHERE EXISTS {{ {_OP_USAGE} }})",
    "settings": f"(all(name IN $settings WHERE EXISTS {{ {_SETTING_USAGE} }}) OR {_STALE})",
    "chain": f"""all(name IN $chain.names WHERE
        EXISTS {{ {_TYPE_USAGE} }} OR EXISTS {{ {_OP_USAGE} }})
      AND EXISTS {{ {_SUMMARY} WHERE s.links IS NULL OR all(pair IN $chain.pairs WHERE
        pair.link IN s.links OR pair.source IN s.containers OR pair.target IN s.containers) }}""",
}
# Each gives a list of [count, places].
_PLACES = {
    "types": f"""COLLECT {{ UNWIND $types AS name {_TYPE_USAGE}
      RETURN [u.count, u.places[..$places]] }}""",
    "settings": "[[size(paths), paths[..$places]]]",
    "ops": f"""COLLECT {{ UNWIND $ops AS name {_OP_USAGE}
      RETURN [u.count, COLLECT {{ UNWIND u.places[..$places] AS index
        MATCH (op:Op {{graph: v.graph, index: index}}) USING INDEX SEEK op:Op(graph, index)
        RETURN [op.module, op.index] }}] }}""",
}
_PROFILES = """COLLECT { MATCH (v)-[:HAS_PROFILE]->(p)
    RETURN p {.device, .device_type, .batch, .length, .inference_bytes, .training_bytes, .file}
    ORDER BY p.device_type = 'cuda' DESC, p.device_type }"""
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
    # The size to judge at. By default, that of each profile's example.
    batch: int | None = None
    length: int | None = None
    types: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    ops: list[str] = field(default_factory=list)
    chain: str | None = None
    holds: list[Invariant] = field(default_factory=list)
    broken: list[Invariant] = field(default_factory=list)
    all_versions: bool = False
    archived: bool = False
    sort: Sort = "name"
    descending: bool = False
    places: int = 10


def search(
    store: Store, wanted: Search, after: Position | None, limit: int, seconds: float
) -> tuple[list[Match], Position | None]:
    """Return a page, and where the next starts. Reading documents ends it after `seconds`."""
    deadline = time.monotonic() + seconds
    chain = parse_chain(wanted.chain) if wanted.chain else None
    found: list[Match] = []
    while True:
        rows = _candidates(store.db, wanted, chain, after, limit + 1)
        for row in rows:
            in_chain = _chain_places(store, row["graph"], chain, wanted.places) if chain else None
            paths = _setting_places(store, row["graph"], wanted) if row["is_stale"] else None
            row["peak"] = _fitting_peak(store, row["profiles"], wanted)
            fits = wanted.fits is None or row["peak"] is not None
            if (in_chain is None or in_chain[0]) and paths != [] and fits:
                if len(found) == limit:
                    return found, after
                if paths:
                    row["places"][0] = [len(paths), paths[: wanted.places]]
                found.append(_match(row, in_chain or (0, []), wanted.places))
            after = (row["key"], row["model"], row["version"] or 0)
            if (chain or row["is_stale"] or wanted.fits) and time.monotonic() > deadline:
                return found, after
        if len(rows) <= limit:
            return found, None


def hint(db: Reads, wanted: Search) -> str | None:
    """Explain an empty result, if the cause is a name that no stored graph has."""
    in_chain = parse_chain(wanted.chain) if wanted.chain else ()
    for what, kinds, names in (
        ("layer type", ["type"], wanted.types),
        ("op", ["op"], [aten_name(name) for name in wanted.ops]),
        ("layer type or op", ["type", "op"], [name for name in in_chain if name != ANY_OP]),
    ):
        known = db.read(_NAMES_IN_USE, kinds=kinds)[0]["names"] if names else []
        for name in names:
            if name not in known:
                return str(unknown(what, name, known))
    return "Only a version with a profile of that size can be said to fit." if wanted.fits else None


def _candidates(
    db: Reads, wanted: Search, chain: tuple[str, ...] | None, after: Position | None, limit: int
) -> list[Record]:
    settings = parse_settings(wanted.settings)
    lists = [{"kind": "setting", "name": term, "condition": n} for n, term in enumerate(settings)]
    lists += [{"kind": "type", "name": name, "condition": len(settings)} for name in wanted.types]
    parameters: dict[str, Any] = {
        **vars(wanted),
        "settings": settings,
        "lists": lists,
        "ops": [aten_name(name) for name in wanted.ops],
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
    with_settings = f"WITH m, v, {_WITH_SETTINGS} AS paths WHERE paths <> [] OR {_STALE}"
    query = f"""
MATCH (m:Model) WHERE {" AND ".join(on_model)}
{versions}
WITH m, v ORDER BY {order} SKIP 0
WITH m, v WHERE {" AND ".join(on_version) or "true"}
{with_settings if settings else ""}
WITH * LIMIT $limit
RETURN m.name AS model, v.number AS version, {"v" if wanted.all_versions else "m"}.status AS status,
  m.tags AS tags, m.owner AS owner, m.team AS team, m.archived AS archived,
  coalesce(v.archived, false) AS version_archived, {UNCOUNTED_OPS} AS uncounted_ops,
  [(m)-[a:ALIAS]->(v) | a.name] AS aliases, toString(m.updated_at) AS updated_at,
  v.params AS params, v.flops AS flops, v.layers AS layers, v.graph AS graph, {key} AS key,
  {"paths = []" if settings else "false"} AS is_stale, {" + ".join(places) or "[]"} AS places,
  {_PROFILES if wanted.fits else "[]"} AS profiles
"""
    return db.read(query, limit=limit, **parameters)


def _fitting_peak(store: Store, profiles: list[Record], wanted: Search) -> Peak | None:
    """Return the first of a version's profiles that is known to fit. A model may have no length."""
    for node in profiles:
        size = (wanted.batch or node["batch"], node["length"] and (wanted.length or node["length"]))
        count = node["training_bytes" if wanted.train else "inference_bytes"]
        is_bound = False
        if size != (node["batch"], node["length"]):
            count, is_bound = _peak_at(store, node["file"], *size, wanted.train)
        limit = wanted.fits or 0
        if count is not None and count + reserve_bytes(node["device_type"], limit) <= limit:
            judged = {"device": node["device"], "batch": size[0], "length": size[1]}
            return Peak(**judged, peak_bytes=count, is_upper_bound=is_bound)
    return None


@lru_cache(10_000)
def _peak_at(
    store: Store, file: str, batch: int | None, length: int | None, train: bool
) -> tuple[int | None, bool]:
    try:
        answer = Profile.from_json(store.files.get(file)).memory(batch, length, train)
    except (InvalidInput, NotFound, Damaged):  # `catalog verify` reports a lost file.
        return None, False
    return answer["peak_bytes"], answer["basis"] == "upper_bound"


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
    places = find_chain(GraphIndex(_document(store, graph)), chain)
    return len(places), places[:shown]


def _setting_places(store: Store, graph: str, wanted: Search) -> list[str]:
    modules = _document(store, graph).modules
    if wanted.types:
        modules = [m for m in modules if not class_names(m).isdisjoint(wanted.types)]
    listed = modules_by_term(modules)
    lists = [set(listed.get(term, ())) for term in parse_settings(wanted.settings)]
    return [m.path for m in modules if all(m.path in paths for paths in lists)]


def _document(store: Store, graph: str) -> Document:
    # It was validated when it was stored, and a search must not push others out of the cache.
    return msgspec.json.decode(read_document(store, graph), type=Document)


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
