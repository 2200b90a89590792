"""Commands that keep the registry, and tokens."""

from datetime import UTC, datetime

import pytest

import catalog
from catalog import errors


@pytest.fixture
def model(client, saved, name):
    for stem in ("net", "wider"):
        client.publish(saved / f"{stem}.json", name)
    return name


def test_lists_print_the_http_body(served, stack, model):
    assert served("models", model).rows[0][:3] == [model, "2", "ready"]
    assert [row[0] for row in served("versions", model).rows] == ["2", "1"]
    for arguments, route in {
        ("models", model): f"/models?q={model}",
        ("versions", model): f"/models/{model}/versions",
        ("show", model): f"/models/{model}",
        ("show", f"{model}:1"): f"/models/{model}/versions/1",
        ("history", model): f"/models/{model}/history",
    }.items():
        assert served(*arguments, "--json").json == stack.http.get(route).json()
    assert "There are more" in served("versions", model, "-n", 1).err


def test_an_alias_now_and_in_the_past(served, client, model):
    served("alias", "set", f"{model}:1", "production")
    then = datetime.now(UTC)
    served("alias", "set", model, "production")
    alias = f"{model}@production"
    assert f"is {model}:2 since" in served("alias", "get", alias).out
    assert f"was {model}:1 from" in served("alias", "get", alias, "--at", then.isoformat()).out
    assert client.alias(model, "production", at=then)["version"] == 1
    assert "version: 1 -> 2" in served("history", alias).out
    served("alias", "remove", alias)
    served("show", alias, status=2)


def test_tags_and_other_metadata(served, client, model):
    served("tag", model, "a", "b,c")
    assert served("tag", model, "b", "--remove").out == f"Tags of {model}: a, c\n"
    served("tag", f"{model}:1", "old")
    assert client.version(f"{model}:1")["tags"] == ["old"]
    served("edit", model, "--owner", "ml-infra", "--description", "[red]hi[/red]\x1b[2J")
    shown = served("show", model).out
    assert "ml-infra" in shown
    assert "[red]hi[/red]\\x1b[2J" in shown
    served("edit", model, "--owner", "")
    assert client.model(model)["owner"] is None


def test_archive_and_delete(served, client, model):
    served("archive", model)
    assert served("models", model).out == ""
    assert "archived" in served("models", model, "--archived").out
    served("archive", model, "--undo")

    assert f"{model} and its 2 versions" in served("delete", model, status=2).err
    served("delete", f"{model}:2", "--yes")
    assert client.version(model)["number"] == 1
    served("delete", model, "--yes")
    served("show", model, status=2)
    assert served("history", model).rows[0][3] == "model-deleted"


def test_tokens(served, stack, model):
    holder = f"ci/{model}"
    secret = served("token", "create", holder, "--team", "search").out.strip()
    listed = served("token", "list").out
    assert holder in listed
    assert secret not in listed
    with catalog.Client(stack.url, secret) as reader:
        assert reader.model(model)["latest"] == 2
        with pytest.raises(errors.Forbidden):
            reader.delete(model)
        served("token", "revoke", holder)
        with pytest.raises(errors.Unauthorized):
            reader.model(model)
