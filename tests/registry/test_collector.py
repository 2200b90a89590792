import io
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from catalog.errors import Busy, Conflict, InvalidInput, NotFound, Unavailable
from catalog.graph.graph import Graph
from catalog.projection import write_graph
from catalog.registry import collector
from catalog.storage.files import Files
from catalog.storage.leases import lease
from tests.registry.support import document, ok, publish, unique


def is_whole(store, graph):
    counts = store.db.read(
        "RETURN [COUNT { (:Graph {id: $g}) }, COUNT { (:Module {graph: $g}) }] AS counts", g=graph
    )[0]["counts"]
    return counts == [1, 3] and store.files.exists(graph)


def elsewhere(function, *arguments):
    """Leases belong to a thread, so another thread stands for another process."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def tuned(store, **settings):
    return replace(store, settings=store.settings.model_copy(update=settings))


@pytest.fixture
def own(store, tmp_path):
    """The shared database, with a file store that no API's collector looks at."""
    return replace(store, files=Files(str(tmp_path)), secrets=Files(str(tmp_path / "secrets")))


def test_a_graph_that_its_writer_abandoned_is_collected_but_not_before(store):
    graph = Graph.from_json(json.dumps(document()))
    with lease(store, collector.PAUSE):
        with lease(store, graph.id):
            write_graph(store, graph)
        collector.collect_graph(store, graph.id)
        assert is_whole(store, graph.id)
    with lease(store, graph.id):
        write_graph(store, graph)
        elsewhere(collector.collect_graphs, store)
        assert is_whole(store, graph.id)
    collector.collect_graphs(store)
    assert not store.db.read("MATCH (n:Graph|Module|Op {graph: $g}) RETURN n", g=graph.id)


def test_publishing_and_deleting_one_graph_at_once_never_breaks_a_version(http, store):
    graph = document()

    def churn(_):
        name = unique()
        for _ in range(4):
            assert is_whole(store, publish(http, name, graph)["graph"])
            ok(http.delete(f"/models/{name}"))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, range(3)))


def test_only_old_files_that_nothing_refers_to_are_collected(http, store, own, name):
    graph = publish(http, name)["graph"]
    own.files.put(store.files.get(graph))
    unused, used, leased = (own.files.put(unique().encode()) for _ in range(3))
    store.db.write("CREATE (:Job {id: $id, upload: $upload})", id=name, upload=used)
    try:
        collector.collect_files(own)
        assert set(own.files.listing()) == {graph, unused, used, leased}
        with lease(store, leased):
            elsewhere(collector.collect_files, tuned(own, unused_file_seconds=0))
        assert set(own.files.listing()) == {graph, used, leased}
    finally:
        store.db.write("MATCH (j:Job {id: $id}) DELETE j", id=name)


def test_files_from_before_the_database_are_left_alone(own, tmp_path):
    digest = own.files.put(b"another database's")
    os.utime(next(tmp_path.rglob(digest)), (1e9, 1e9))
    collector.collect_files(own)
    assert own.files.exists(digest)


def test_a_file_that_is_set_aside_is_read_brought_back_or_deleted_weeks_later(own, name, tmp_path):
    known, recent, expired = (own.files.put(text) for text in (b"known", b"recent", b"expired"))
    secret = own.secrets.put(b"secret")
    collector.collect_files(tuned(own, unused_file_seconds=0))
    assert own.files.listing() == own.secrets.listing() == {}
    assert (own.files.get(known), own.secrets.get(secret)) == (b"known", b"secret")
    for digest, days in ((known, 31), (recent, 29), (expired, 31)):
        os.utime(next(tmp_path.rglob(digest)), (time.time() - days * 86_400,) * 2)
    own.db.write("CREATE (:Job {id: $id, upload: $upload})", id=name, upload=known)
    try:
        collector.collect_files(own)
    finally:
        own.db.write("MATCH (j:Job {id: $id}) DELETE j", id=name)
    assert (set(own.files.listing()), set(own.files.listing(aside=True))) == ({known}, {recent})


def test_nothing_is_collected_from_a_store_that_another_catalog_took_over(own):
    digest = own.files.put(b"theirs")
    own.files.set_owner("2031-01-01T00:00Z")
    with pytest.raises(Conflict, match="CATALOG_TAKE_OVER_STORE=2031-01-01T00:00Z"):
        collector.collect_files(tuned(own, unused_file_seconds=0))
    assert own.files.exists(digest)


def test_a_node_that_is_half_deleted_does_not_stop_the_collector(store):
    """A reader that meets a deletion sees the node with its label, and without its properties."""
    store.db.write("CREATE (:Graph), (:Unfinished)")
    try:
        collector.collect_graphs(store)
    finally:
        left = store.db.write(
            "MATCH (n:Graph|Unfinished) WHERE keys(n) = [] DELETE n RETURN count(n) AS n"
        )
    assert left == [{"n": 2}]


def test_a_lease_has_one_holder_at_a_time(store):
    key, inside = unique(), []

    def hold(_):
        with lease(store, key):
            inside.append(key)
            time.sleep(0.005)
            crowd = len(inside)
            inside.pop()
        return crowd

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(hold, range(24))) == {1}


def test_a_dead_holders_lease_runs_out(store):
    key = unique()
    store.db.write(
        "CREATE (:Lease {key: $key, holder: 'dead', until: timestamp() + 600000})", key=key
    )
    with pytest.raises(Busy), lease(store, key, wait=False):
        pass
    store.db.write("MATCH (l:Lease {key: $key}) SET l.until = timestamp() + 100", key=key)
    with lease(store, key):
        pass
    assert not store.db.read("MATCH (l:Lease {key: $key}) RETURN l", key=key)


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_files_are_named_by_their_content(tmp_path, scheme):
    files = Files(f"{scheme}{tmp_path}")
    digest = files.put(b"abc")
    assert digest == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert files.put(io.BytesIO(b"abc")) == digest
    assert (files.get(digest), list(files.listing())) == (b"abc", [digest])
    files.delete(digest)
    with pytest.raises(NotFound):
        files.get(digest)
    with pytest.raises(InvalidInput):
        files.get("../token")


def test_a_file_store_that_cannot_be_written_is_unavailable(tmp_path):
    (tmp_path / "file").touch()
    files = Files(str(tmp_path / "file"))
    with pytest.raises(Unavailable, match="CATALOG_FILES_URL"):
        files.put(b"abc")
    with pytest.raises(Unavailable):
        files.check()
