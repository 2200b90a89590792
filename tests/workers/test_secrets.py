"""What a submitter gives a job reaches the job, and no reader, log or backup."""

import json
from zipfile import ZipFile

import pytest

from catalog.redaction import HIDDEN, public_uri, split_arguments
from tests.registry.support import document, ok, publish, refused
from tests.workers.jobs import ended, log_of, ready, submit, try_submit, unique

KEYED = """
import hashlib, sys, time, torch

def build(api_key, activation, fails=False):
    print("digest", hashlib.sha256(api_key.encode()).hexdigest()[:8])
    for part in (api_key[:9], api_key[9:]):
        print(part, end="", flush=True)
        time.sleep(0.1)
    assert not fails, f"refused {api_key}"
    return getattr(torch.nn, activation)(), torch.ones(1, 2)
"""
SIGNED = "https://ana:open-sesame@weights.invalid/w.pt?rev=7&X-Amz-Signature=open-sesame"
EVERYTHING = "MATCH (n) WHERE n.model IN $names RETURN properties(n)"


def test_secrets_reach_the_job_and_nothing_that_readers_or_backups_hold(stack, tmp_path):
    http, name = stack.http, unique()
    arguments = {"api_key": "open-sesame", "activation": "Tanh"}
    fields = {"content": KEYED, "name": name, "weights_uri": SIGNED}
    job = submit(http, arguments=arguments, **fields)
    assert ready(http, job)["weights_uri"] == (
        "https://weights.invalid/w.pt?rev=7&X-Amz-Signature=<hidden>"
    )
    assert log_of(http, job) == f"digest d7ecdf25\n{HIDDEN}"
    failed = submit(http, arguments={**arguments, "fails": True}, **fields)
    ended(http, failed)
    ok(http.post(f"/jobs/{failed}/retry"))
    assert f"refused {HIDDEN}" in ended(http, failed)["error"]
    assert log_of(http, failed).count("digest d7ecdf25") == 2

    assert ok(http.get(f"/jobs/{job}/submission"))["submission"]["arguments"] == arguments
    token = ok(http.post("/tokens", json={"name": unique(), "role": "submitter"}))["token"]
    theirs = ok(http.get(f"/jobs/{job}/submission", headers={"Authorization": f"Bearer {token}"}))
    shown = theirs["submission"]["arguments"]
    assert shown == {"api_key": HIDDEN, "activation": "Tanh"}
    assert "'api_key'" in refused(try_submit(http, arguments=shown, **fields), 422)

    graph = document()
    publish(http, name, graph, weights_uri=SIGNED)
    again = SIGNED.replace("open-sesame", "signed-anew")
    assert not publish(http, name, graph, weights_uri=again, if_changed=True)["created"]
    ok(http.delete(f"/models/{name}/versions/3"))

    query = {"query": EVERYTHING, "parameters": {"names": [name]}}
    stored = json.dumps(ok(http.post("/cypher", json=query))["rows"])
    assert "Tanh" in stored and "sesame" not in stored
    stack.run("backup", tmp_path / "backup.zip", "--skip-damaged")
    with ZipFile(tmp_path / "backup.zip") as backup:
        assert not [entry for entry in backup.namelist() if b"sesame" in backup.read(entry)]


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("activation", "gelu_new", False),
        ("layers", [2, 2, "M"], False),
        ("max_tokens", 4096, False),
        ("pad_token", "[PAD]", False),
        ("options", {"norm": "rms", "eps": 1e-6}, False),
        ("api_key", "abc", True),
        ("key", "abc", True),
        ("password", 123456, True),
        ("db", "host=db user=ana pwd=x", True),
        ("seed", "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b", True),
        ("options", {"hub": {"token": "abc"}}, True),
        ("urls", ["https://ana:pw@host/"], True),
    ],
)
def test_only_arguments_that_look_like_settings_are_public(name, value, is_hidden):
    assert split_arguments({name: value}) == (
        ({name: HIDDEN}, {name: value}) if is_hidden else ({name: value}, {})
    )


@pytest.mark.parametrize(
    ("uri", "public"),
    [
        ("s3://models/R&D/lr=0.1/2024-01-01T10:00/my w.pt", None),
        ("models:/ranker@champion", None),
        ("models:/which one? #2 of 3/1", None),
        ("hf://org/model@v1.0/w.pt", None),
        ("abfss://weights@account.dfs.core.windows.net/w.pt", None),
        ("https://host:8080/org/model@main?rev=7&download=true#best", None),
        ("http://[::1]:80/a@b", None),
        ("git@host:org/repo.git", None),
        ("https://ghp_token@host/w.pt", "https://host/w.pt"),
        ("s3://AKIA:se/cr+et@bucket/w.pt", "s3://bucket/w.pt"),
        ("sftp://ana:p@ss@host/w.pt", "sftp://host/w.pt"),
        ("ana:pw@host:/w.pt", "host:/w.pt"),
        ("https://host/w.pt?sv=2022&sig=abc&token=abc", "https://host/w.pt?sv=2022&sig=*&token=*"),
        ("host=db;pwd=abc", "host=db;pwd=*"),
    ],
)
def test_a_uri_loses_its_secrets_and_nothing_else(uri, public):
    expected = public.replace("*", HIDDEN) if public else uri
    assert public_uri(uri) == public_uri(expected) == expected


def test_uris_that_differ_in_a_hidden_commit_stay_different():
    uris = [public_uri(f"https://host/w.pt?commit={digit}{'9f86d081' * 4}") for digit in "01"]
    assert uris[0] != uris[1] and "9f86d081" not in uris[0]
    assert list(map(public_uri, uris)) == uris
