"""Finds versions by what is said about them and by what is inside them.

Graphs are chosen from their Usage and Summary nodes, and only those on the page are looked into.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, pairwise, zip_longest
from typing import Any, Literal, NamedTuple

import msgspec

from catalog.errors import Damaged, InvalidInput, NotFound, unknown
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Document, Invariant
from catalog.graph.profiles.memory import reserve_bytes
from catalog.graph.profiles.profile import Profile
from catalog.projection.documents import read_graph
from catalog.projection.schema import LAYOUT, json_text
from catalog.projection.search.chains import (
    ANY_OP,
    aten_name,
    find_chain,
    link,
    parse_chain,
)
from catalog.projection.search.usage import Usage, dtype_name, list_usage, parse_settings
from catalog.protocol.search import Match, Peak, Place, SimilarModel
from catalog.storage.database import Reads, Record
from catalog.storage.store import Store

# Conditions on a model `m`, which the list of models shares.
ON_MODEL = {
    "q": "(m.name CONTAINS toLower($q) OR toLower(m.description) CONTAINS toLower($q))",
    "owner": "m.owner = $owner",
    "team": "m.team = $team",
}

# For a version `v`: how many ops its FLOPs leave out. Null while it has no graph.
UNCOUNTED_OPS = """COLLECT {
    MATCH (root:Module {graph: v.graph, path: ''}) RETURN root.uncounted_ops
}[0]"""

# Neo4j scales a cosine to run from 0 to 1. Unscaled, it is about 0 where nothing is in common.
SIMILAR = f"""
MATCH (mine:Summary {{graph: $graph}}) USING INDEX SEEK mine:Summary(graph)
WITH mine.vector AS vector, mine.version AS version
MATCH (m:Model)-[:CURRENT]->(v) WHERE m.name <> $model AND NOT m.archived
WITH vector, version, m, v
MATCH (other:Summary {{graph: v.graph}}) USING INDEX SEEK other:Summary(graph)
WHERE other.version = version
WITH m, v, round(2 * vector.similarity.cosine(vector, other.vector) - 1, 4) AS similarity
ORDER BY similarity DESC, m.name SKIP $skip LIMIT $limit
RETURN m.name AS model, v.number AS version, similarity, m.team AS team, v.params AS params,
  v.flops AS flops, v.layers AS layers, {UNCOUNTED_OPS} AS uncounted_ops
"""


def similar_models(db: Reads, model: str, graph: str, skip: int, limit: int) -> list[SimilarModel]:
    """Rank the current version of every other model that is not archived."""
    rows = db.read(SIMILAR, model=model, graph=graph, skip=skip, limit=limit)
    return [SimilarModel.model_validate(row) for row in rows]


Sort = Literal["name", "updated", "params", "flops", "layers"]
# A sort key, a model's name and a version's number.
Position = tuple[int | str, str, int]

_EVERY_PLACE = 2**31 - 1
_SORT_KEYS: dict[Sort, str] = {
    "name": "m.name",
    "updated": "m.updated_at.epochMillis",
    "params": "coalesce(v.params, -1)",
    "flops": "coalesce(v.flops, -1)",
    "layers": "coalesce(v.layers, -1)",
}


def _usage(kind: str, name: str) -> str:
    return (
        f"MATCH (u:Usage {{graph: v.graph, kind: {kind}, name: {name}}}) "
        "USING INDEX SEEK u:Usage(graph, kind, name)"
    )


def has_tags(tags: str) -> str:
    """Match `$tags` in any case. Commas separate tags where people type them, so they do here."""
    return f"""all(tag IN $tags WHERE all(part IN split(toLower(tag), ',') WHERE
      any(own IN {tags} WHERE trim(part) IN [p IN split(toLower(own), ',') | trim(p)])))"""


def _is_tagged(version: str) -> str:
    """A tag that was taken off a model stays on its versions, where it no longer finds it."""
    own = f"""[t IN coalesce({version}.tags, [])
      WHERE $all_versions OR NOT t IN coalesce(m.removed_tags, [])]"""
    return has_tags(f"m.tags + {own}")


_KERNELS = """MATCH (u:Usage {graph: v.graph, kind: 'kernel'})
    USING INDEX SEEK u:Usage(graph, kind, name) WHERE u.name IS NOT NULL"""
_SUMMARY = "MATCH (s:Summary {graph: v.graph}) USING INDEX SEEK s:Summary(graph)"
# Until it is rebuilt, a graph of an earlier release lists too little, and its document is read.
_STALE = f"EXISTS {{ (v)-[:HAS_GRAPH]->(g WHERE g.layout < {LAYOUT}) }}"
_ON_VERSION = {
    "tags": _is_tagged("v"),
    "min_params": "v.params >= $min_params",
    "max_params": "v.params <= $max_params",
    "fits": "EXISTS { (v)-[:HAS_PROFILE]->() }",
    "holds": """EXISTS { (v)-[:HAS_GRAPH]->(g)
      WHERE all(name IN $holds WHERE name IN g.held_invariants) }""",
    "broken": """EXISTS { (v)-[:HAS_GRAPH]->(g)
      WHERE all(name IN $broken WHERE name IN g.broken_invariants) }""",
    "terms": f"""(all(term IN $terms WHERE EXISTS {{ {_usage("term[0]", "term[1]")} }})
      OR {_STALE})""",
    "chain": f"""(all(name IN $chain.names WHERE
        EXISTS {{ {_usage("'type'", "name")} }} OR EXISTS {{ {_usage("'op'", "name")} }})
      AND EXISTS {{ {_SUMMARY} WHERE s.links IS NULL OR all(pair IN $chain.pairs WHERE
        pair.link IN s.links OR pair.source IN s.containers OR pair.target IN s.containers) }}
      OR {_STALE})""",
}
_AS_USAGE = "RETURN [u.kind, u.name, u.count, u.places[..$fetched], u.layers, u.aten]"
_USAGE = {
    "terms": f"COLLECT {{ UNWIND $terms AS term {_usage('term[0]', 'term[1]')} {_AS_USAGE} }}",
    "ops_outside": f"COLLECT {{ {_KERNELS} AND NOT u.name IN $ops_outside {_AS_USAGE} }}",
}
_PATHS = f"COLLECT {{ {_SUMMARY} RETURN s.paths }}[0]"
_OPS = """UNWIND $ops AS wanted
MATCH (op:Op {graph: wanted[0], index: wanted[1]}) USING INDEX SEEK op:Op(graph, index)
RETURN op.graph AS graph, op.index AS index, op.module AS module, op.name AS name"""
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
    # What a runtime has. A model matches if it runs an op that these do not cover.
    ops_outside: list[str] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    chain: str | None = None
    holds: list[Invariant] = field(default_factory=list)
    broken: list[Invariant] = field(default_factory=list)
    all_versions: bool = False
    archived: bool = False
    sort: Sort = "name"
    descending: bool = False
    places: int = 10


class _Found(NamedTuple):
    """One filter's number of places, and the indexes of its first ones."""

    total: int
    places: Sequence[int]
    are_ops: bool = False


class _Inside:
    """The filters on what a graph holds, and the places in it that they find."""

    def __init__(self, wanted: Search) -> None:
        self._settings = [("setting", term) for term in parse_settings(wanted.settings)]
        self._types = [("type", name) for name in wanted.types]
        self._others = [("dtype", dtype_name(name)) for name in wanted.dtypes]
        self._others += [("op", aten_name(name)) for name in wanted.ops]
        self.terms = [*self._settings, *self._types, *self._others]
        # `add` covers `add_`, and `softmax` covers `_softmax`.
        names = map(aten_name, wanted.ops_outside)
        self.covered = {each for name in names for each in (name, f"{name}_", f"_{name}")}
        # Settings must hold together in one module, and telling that takes every place.
        self._is_joint = bool(self._settings) and len(self._settings + self._types) > 1
        self.fetched = _EVERY_PLACE if self._is_joint else wanted.places

    def places(self, usage: Sequence[Usage]) -> list[_Found] | None:
        """Return what each filter finds, or None if one finds nothing.

        For the type `Conv2d` at modules 1, 5 and 8, the setting `stride=2` at modules 1, 4 and 8,
        and the op `relu` at ops 2 and 6, that is `[_Found(2, [1, 8]), _Found(2, [2, 6], True)]`.
        """
        listed = {(u.kind, u.name): _Found(u.total, u.places, u.kind == "op") for u in usage}
        if any(term not in listed for term in self.terms):
            return None
        found = [listed[term] for term in (*self._settings, *self._types)]
        if self._is_joint:
            modules = set.intersection(*(set(listed[term].places) for term in self._settings))
            if self._types:
                modules &= {module for term in self._types for module in listed[term].places}
            found = [_Found(len(modules), sorted(modules))]
        found += [listed[term] for term in self._others]
        if self.covered:
            lacking = [each for each in usage if each.kind == "kernel" and self._lacks(each)]
            # The first op of each kind comes first, so that a few places name every kind.
            rounds = zip_longest(*sorted(list(each.places) for each in lacking))
            ops = [op for some in rounds for op in some if op is not None]
            found.append(_Found(sum(each.total for each in lacking), ops, are_ops=True))
        return found if all(each.total for each in found) else None

    def _lacks(self, kernel: Usage) -> bool:
        """An op is covered by its own name, or by those of all the aten ops that it ran."""
        return kernel.name not in self.covered and not (
            kernel.aten and self.covered.issuperset(kernel.aten)
        )


def search(
    store: Store, wanted: Search, after: Position | None, limit: int, seconds: float
) -> tuple[list[Match], Position | None]:
    """Return a page, and where the next starts. Reading documents ends it after `seconds`."""
    deadline = time.monotonic() + seconds
    chain, inside = parse_chain(wanted.chain) if wanted.chain else None, _Inside(wanted)
    found: list[Record] = []
    while True:
        rows = _candidates(store.db, wanted, inside, chain, after, limit + 1)
        for row in rows:
            if _is_match(store, row, wanted, inside, chain):
                if len(found) == limit:
                    return _matches(store.db, found, wanted), after
                found.append(row)
            after = (row["key"], row["model"], row["version"] or 0)
            is_last = row is rows[-1] and len(rows) <= limit
            is_slow = chain or row["is_stale"] or wanted.fits
            if is_slow and not is_last and time.monotonic() > deadline:
                return _matches(store.db, found, wanted), after
        if len(rows) <= limit:
            return _matches(store.db, found, wanted), None


def _is_match(
    store: Store, row: Record, wanted: Search, inside: _Inside, chain: tuple[str, ...] | None
) -> bool:
    """Test what the query could not, and add to the row what that finds."""
    usage = [Usage(*each) for each in row["usage"]]
    if row["is_stale"]:
        document = _document(store, row["graph"])
        usage = list(list_usage(document))
        row["paths"] = json_text([module.path for module in document.modules])
    row["places"], row["chains"] = inside.places(usage), (0, [])
    if row["places"] is None:
        return False
    if chain:
        row["chains"] = _chain_places(store, row["graph"], chain, wanted.places)
        if not row["chains"][0]:
            return False
    row["peak"] = _fitting_peak(store, row["profiles"], wanted)
    return wanted.fits is None or row["peak"] is not None


def hint(db: Reads, wanted: Search) -> str | None:
    """Explain an empty result, if the cause is a name that no stored graph has."""
    in_chain = parse_chain(wanted.chain) if wanted.chain else ()
    for what, kinds, names in (
        ("layer type", ["type"], wanted.types),
        ("op", ["op"], [aten_name(name) for name in wanted.ops]),
        ("dtype", ["dtype"], [dtype_name(name) for name in wanted.dtypes]),
        ("layer type or op", ["type", "op"], [name for name in in_chain if name != ANY_OP]),
    ):
        known = db.read(_NAMES_IN_USE, kinds=kinds)[0]["names"] if names else []
        for name in names:
            if name not in known:
                return str(unknown(what, name, known))
    return "Only a version with a profile of that size can be said to fit." if wanted.fits else None


def _versions(wanted: Search) -> str:
    """Return the clause that binds each version `v` of a model `m` to look at."""
    ready = "MATCH (m)-[:HAS_VERSION]->(v {status: 'ready'}) WHERE ($archived OR NOT v.archived)"
    if wanted.all_versions:
        return ready
    # A model that has no version to show is still a row.
    newest = ["OPTIONAL MATCH (m)-[:CURRENT]->(v)"]
    if wanted.archived:
        newest = ["MATCH (m)-[:CURRENT]->(v)", "OPTIONAL MATCH (m)-[:LATEST]->(v)"]
    if wanted.tags:
        newest.append(
            f"""{ready} AND NOT {has_tags("m.tags")}
      AND NOT EXISTS {{ (m)-[:CURRENT]->(current) WHERE {_is_tagged("current")} }}"""
        )
    if len(newest) == 1:
        return newest[0]
    return f"CALL (m) {{ {' UNION '.join(f'{clause} RETURN v' for clause in newest)} }}"


def _candidates(
    db: Reads,
    wanted: Search,
    inside: _Inside,
    chain: tuple[str, ...] | None,
    after: Position | None,
    limit: int,
) -> list[Record]:
    parameters: dict[str, Any] = {
        **vars(wanted),
        "terms": [list(term) for term in inside.terms],
        "ops_outside": sorted(inside.covered),
        "fetched": inside.fetched,
        "chain": chain and _chain_parameter(chain),
    }
    given = [name for name, value in parameters.items() if value not in (None, "", [])]
    on_model = ["m.name IS NOT NULL", *(ON_MODEL[name] for name in ON_MODEL if name in given)]
    on_version = [_ON_VERSION[name] for name in _ON_VERSION if name in given]
    if wanted.no_team:
        on_model.append("m.team IS NULL")
    if not wanted.archived:
        on_model.append("NOT m.archived")

    key = _SORT_KEYS[wanted.sort]
    beyond, direction = ("<", " DESC") if wanted.descending else (">", "")
    if after is not None:
        parameters["after"] = list(after)
        on_version.append(
            f"({key} {beyond} $after[0] OR ({key} = $after[0] AND (m.name > $after[1]"
            " OR (m.name = $after[1] AND v.number < $after[2]))))"
        )
    order = key + direction + ("" if wanted.sort == "name" else ", m.name")
    order += ", v.number DESC" if wanted.all_versions or wanted.archived or wanted.tags else ""
    usage = " + ".join(_USAGE[name] for name in _USAGE if name in given)
    # Sorting comes first, so that looking inside graphs stops once the page is full.
    query = f"""
MATCH (m:Model) WHERE {" AND ".join(on_model)}
{_versions(wanted)}
WITH m, v ORDER BY {order} SKIP 0
WITH m, v WHERE {" AND ".join(on_version) or "true"}
WITH * LIMIT $limit
RETURN m.name AS model, v.number AS version, {"v" if wanted.all_versions else "m"}.status AS status,
  m.tags AS tags, m.owner AS owner, m.team AS team, m.archived AS archived,
  coalesce(v.archived, false) AS version_archived, {UNCOUNTED_OPS} AS uncounted_ops,
  [(m)-[a:ALIAS]->(v) | a.name] AS aliases, toString(m.updated_at) AS updated_at,
  v.params AS params, v.flops AS flops, v.layers AS layers, v.graph AS graph, {key} AS key,
  {_STALE if usage else "false"} AS is_stale, {usage or "[]"} AS usage,
  {_PATHS if inside.terms else "null"} AS paths, {_PROFILES if wanted.fits else "[]"} AS profiles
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


def _document(store: Store, graph: str) -> Document:
    # A search must not push others' graphs out of the cache.
    return read_graph(store, graph).document


def _matches(db: Reads, rows: list[Record], wanted: Search) -> list[Match]:
    """Give each row its first places. Those of ops are looked up, all in one query."""
    for row in rows:
        every = ((some.are_ops, index) for some in row["places"] for index in some.places)
        row["shown"] = list(islice(every, wanted.places))
    indexes = [[row["graph"], index] for row in rows for is_op, index in row["shown"] if is_op]
    found = db.read(_OPS, ops=indexes) if indexes else []
    ops = {(op["graph"], op["index"]): op for op in found}
    matches = []
    for row in rows:
        count, places = row["chains"][0], list(row["chains"][1])
        # A graph that is being deleted may have lost its paths or its ops.
        paths = msgspec.json.decode(row["paths"] or "[]")
        for is_op, index in row["shown"]:
            if not is_op and paths:
                places.append(Place(path=paths[index], steps=[]))
            elif is_op and (op := ops.get((row["graph"], index))):
                steps = [f"{op['name']} #{index}"] if wanted.ops_outside else []
                places.append(Place(path=op["module"], op=index, steps=steps))
        row["aliases"] = sorted(row["aliases"] or [])
        row["matches"] = count + sum(some.total for some in row["places"])
        matches.append(Match.model_validate(row | {"places": places[: wanted.places]}))
    return matches
