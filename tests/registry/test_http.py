import json
import re
import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catalog import Client
from catalog.errors import TooLarge
from catalog.settings.api import ApiSettings
from catalog_api.limits import check_nesting
from catalog_api.paging import encode_cursor
from tests.registry.support import document, ok, publish, refused

JSON = {"Content-Type": "application/json"}


def raw(api, request):
    with socket.create_connection(("127.0.0.1", api.http.base_url.port), timeout=60) as connection:
        connection.sendall(request.encode())
        return connection.makefile().read()


def test_endless_headers_and_broken_http_are_problem_documents(api):
    endless = "GET / HTTP/1.1\r\nCookie: ".ljust(ApiSettings().header_bytes + 1, "a")
    for request, status in ((endless, 431), ("hello there\r\n\r\n", 400)):
        head, _, body = raw(api, request).partition("\n\n")
        assert head.startswith(f"HTTP/1.1 {status}")
        assert json.loads(body)["status"] == status


def test_unknown_routes_and_methods_are_problem_documents(http):
    assert "openapi.json" in refused(http.get("/modles"), 404)
    response = http.post("/models/a/aliases/b")
    assert "POST" in refused(response, 405)
    assert response.headers["allow"] == "DELETE, GET, PUT"


@pytest.mark.parametrize(
    ("path", "query", "word"),
    [
        ("/models", {"limit": 0}, "limit"),
        ("/models", {"limit": "many"}, "limit"),
        ("/models", {"sort": "size"}, "'params'"),
        ("/models", {"min_params": 2**70}, "min_params"),
        ("/models", {"cursor": "é!"}, "cursor"),
        ("/models", {"cursor": encode_cursor([3, "a"])}, "cursor"),
        ("/models/a/versions", {"cursor": encode_cursor(2**70)}, "cursor"),
        ("/history", {"since": "9999-12"}, "not a time"),
    ],
)
def test_a_bad_query_names_its_fault(http, path, query, word):
    assert word in refused(http.get(path, params=query), 422)


def test_names_that_no_model_can_have_are_merely_unknown(http):
    for name in ("x" * 10_000, "%00", "%F0%9F%98%80"):
        for method, rest in (("GET", "/versions/1"), ("DELETE", ""), ("GET", "/history")):
            assert len(refused(http.request(method, f"/models/{name}{rest}"), 404)) < 1000


def test_a_huge_limit_gives_the_largest_page(http):
    assert len(ok(http.get("/history", params={"limit": 10**30}))["items"]) <= 200


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"tags": NaN}', b'{"owner": "\\ud800"}', b'{"\xff": 1}']
)
def test_a_body_must_be_a_json_object(http, body):
    for method, path in (("PATCH", "/models/a"), ("POST", "/models/a/publish")):
        assert "JSON" in refused(http.request(method, path, content=body, headers=JSON), 422)


def test_deep_nesting_is_refused(http):
    body = b'{"graph":' + b"[" * 400_000 + b"]" * 400_000 + b"}"
    for path in ("/tokens", "/models/a/publish"):
        assert "CATALOG_JSON_NESTING" in refused(http.post(path, content=body, headers=JSON), 413)


@pytest.mark.parametrize(
    ("path", "setting"),
    [("/tokens", "CATALOG_REQUEST_BYTES"), ("/models/a/publish", "CATALOG_PUBLISH_BYTES")],
)
def test_a_large_body_is_refused_without_being_read(api, path, setting):
    answer = raw(
        api,
        f"POST /api/v1{path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {api.token}\r\n"
        f"Content-Length: {10**12}\r\nConnection: close\r\n\r\n",
    )
    assert answer.startswith("HTTP/1.1 413")
    assert setting in answer
    unannounced = (b" " * 100_000 for _ in range(50))
    assert setting in refused(api.http.post(path, content=unannounced), 413)


def broken(change):
    graph = document(4)
    change(graph)
    return graph


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ({}, "no graph"),
        ({"graph": "/etc/hostname"}, "not a graph document"),
        ({"graph": broken(lambda g: g.update(version=99))}, "Upgrade"),
        ({"graph": broken(lambda g: g["ops"].reverse())}, "does not exist before"),
        ({"graph": broken(lambda g: g["modules"][1].update(params=2**64))}, "impossible"),
        ({"graph": document(4), "tag": ["a"]}, "tag: There is no such field"),
        ({"graph": document(4), "facts": {"libraries": {"torch": 2}}}, "facts.libraries.torch"),
    ],
)
def test_a_refused_publish_leaves_nothing(http, name, body, word):
    assert word in refused(http.post(f"/models/{name}/publish", json=body), 422)
    refused(http.get(f"/models/{name}/history"), 404)


@pytest.mark.parametrize("name", ["Ranker", "-a", "a.json", "a" * 129])
def test_publish_checks_the_name(http, name):
    response = http.post(f"/models/{name}/publish", json={"graph": document(4)})
    assert "not a model name" in refused(response, 422)


def depth(value):
    if isinstance(value, dict | list):
        return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0


TEXT = st.text('[]{}"\\a', max_size=6)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=9)
)
def test_nesting_is_measured_exactly_whatever_strings_hold(value):
    body = json.dumps([value]).encode()
    check_nesting(body, depth(value) + 1)
    with pytest.raises(TooLarge):
        check_nesting(body, depth(value))


def test_the_description_is_whole(http):
    description = ok(http.get("/openapi.json"))
    text = json.dumps(description)
    schemas = description["components"]["schemas"]
    referred = {part.partition('"')[0] for part in text.split("#/components/schemas/")[1:]}
    assert referred <= set(schemas)
    ids = [op["operationId"] for ops in description["paths"].values() for op in ops.values()]
    assert len(ids) == len(set(ids))


def test_a_client_that_is_too_old_for_a_finding_is_told_to_upgrade(api, http, name):
    path, old = f"/models/{name}/versions/latest/findings", {"User-Agent": "torch-catalog"}
    publish(http, name)
    ok(http.get(path, headers=old))
    graph, arguments = document(), {"p": 0.5, "training": True}
    graph["ops"][0] |= {"name": "dropout", "arguments": arguments, "all_arguments": arguments}
    publish(http, name, graph)
    assert "Upgrade torch-catalog" in refused(http.get(path, headers=old), 409)
    with Client(api.url, api.token) as client:
        assert "dropout_in_eval" in [item["kind"] for item in client.findings(name)["items"]]


def test_the_docs_list_every_route(http):
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    listed = {
        (method.lower(), "/api/v1" + path.replace("…", "/models/{name}/versions/{version}"))
        for methods, path in re.findall(r"`((?:[A-Z]+ )+)([/…]\S+)`", page)
        for method in methods.split()
    }
    paths = ok(http.get("/openapi.json"))["paths"]
    assert listed == {(method, path) for path in paths for method in paths[path]}
