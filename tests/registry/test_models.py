from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.registry.support import all_pages, document, ok, publish, refused, unique


@pytest.fixture(scope="module")
def family(api):
    """Five models with one tag. Their sizes are in another order than their names, with a tie."""
    tag = unique("family")
    for letter, width in zip("abcde", (30, 10, 20, 10, 40), strict=True):
        team = "vision" if letter in "ab" else "text"
        publish(api.http, f"{tag}.{letter}", document(width), tags=[tag, letter], team=team)
    return tag


@pytest.mark.parametrize(
    ("query", "letters"),
    [
        ({}, "abcde"),
        ({"desc": True}, "edcba"),
        ({"sort": "params"}, "bdcae"),
        ({"sort": "flops", "desc": True}, "eacbd"),
        ({"sort": "created", "desc": True}, "edcba"),
        ({"team": "vision"}, "ab"),
        ({"min_params": 800, "max_params": 1800}, "ac"),
        ({"owner": "nobody"}, ""),
    ],
)
def test_filters_and_sorts_hold_across_pages(http, family, query, letters):
    models = all_pages(http, "/models", tag=family, limit=1, **query)
    assert "".join(model["name"][-1] for model in models) == letters


def test_every_tag_must_match(http, family):
    assert len(all_pages(http, "/models", tag=[family, "c"])) == 1


def test_a_page_neither_skips_nor_repeats_when_the_list_changes(http):
    tag, graph = unique("moving"), document()
    for letter in "bcd":
        publish(http, f"{tag}-{letter}", graph, tags=[tag])
    first = ok(http.get("/models", params={"tag": tag, "limit": 2}))
    publish(http, f"{tag}-a", graph, tags=[tag])
    rest = all_pages(http, "/models", tag=tag, cursor=first["next"])
    assert [model["name"][-1] for model in first["items"] + rest] == ["b", "c", "d"]


def test_a_patch_changes_only_what_it_names(http, name):
    publish(http, name, description="first", tags=["a"], owner="ana", team="ads")
    model = ok(http.patch(f"/models/{name}", json={"tags": ["b"], "team": None}))
    assert (model["description"], model["owner"]) == ("first", "ana")
    assert (model["tags"], model["team"]) == (["b"], None)


def test_a_new_version_adds_its_tags_and_leaves_the_description(http, name):
    publish(http, name, description="the model", tags=["a"])
    publish(http, name, description="a retrain", tags=["b"], owner="bo")
    model = ok(http.get(f"/models/{name}"))
    assert (model["description"], model["tags"], model["owner"]) == ("the model", ["a", "b"], "bo")


def test_tags_added_at_once_are_all_kept(http, name):
    publish(http, name, tags=["old"])
    changes = [{"remove_tags": ["old"]}, *({"add_tags": [tag]} for tag in "abcd")]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda body: ok(http.patch(f"/models/{name}", json=body)), changes))
    assert ok(http.get(f"/models/{name}"))["tags"] == list("abcd")


def test_a_model_that_is_full_of_tags_still_takes_versions(http, name):
    publish(http, name, tags=[f"run-{run}" for run in range(100)])
    publish(http, name, tags=["one-more"])
    assert ok(http.get(f"/models/{name}/versions/2"))["tags"] == ["one-more"]
    assert "100 tags" in refused(http.patch(f"/models/{name}", json={"add_tags": ["x"]}), 422)


def test_text_stays_text(http, name):
    text = '\'}) DETACH DELETE m // \\u0027 $name `x` "模型"'
    publish(http, name, description=text, tags=[text], owner=text)
    (model,) = all_pages(http, "/models", q=text, tag=text, owner=text)[-1:]
    assert (model["description"], model["tags"], model["owner"]) == (text, [text], text)
    ok(http.delete(f"/models/{name}"))


@pytest.mark.parametrize(
    "changes",
    [{"tags": "a"}, {"tags": [""]}, {"owner": "a\nb"}, {"description": None}, {"name": "x"}],
)
def test_a_bad_patch_names_the_field(http, name, changes):
    assert next(iter(changes)) in refused(http.patch(f"/models/{name}", json=changes), 422)
