import pytest

from catalog.client.manifest import read_manifest
from catalog.errors import InvalidInput, NotFound

CLEAN = """\
defaults:
  team: vision
  tags: [nightly]
models:
  - source: torchvision:resnet18
    description: "Café model"
    arguments:
      num_classes: 10
  - source: nets/net.py:build
    name: net
    inputs: [1x3x8x8]
    tags: [small]
"""
EXPECTED = [
    {
        "team": "vision",
        "tags": ["nightly"],
        "source": "torchvision:resnet18",
        "description": "Café model",
        "arguments": {"num_classes": 10},
    },
    {
        "team": "vision",
        "tags": ["nightly", "small"],
        "source": "nets/net.py:build",
        "name": "net",
        "inputs": ["1x3x8x8"],
    },
]
SAVED_AS = {
    "clean": CLEAN.encode(),
    "notepad": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "ansi": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "tabs": CLEAN.replace("  ", "\t").encode(),
    "trailing blanks": CLEAN.replace("\n", " \t\n\n").encode(),
    "pasted from a page": CLEAN.replace("  ", "\u00a0\u00a0").encode(),
    "curly quotes": CLEAN.replace('"Café model"', "“Café model”").encode(),
    "capitals": CLEAN.replace("source:", "Source:").replace("models:", "MODELS:").encode(),
    "flag names": CLEAN.replace("inputs:", "input:").replace("arguments:", "args:").encode(),
    "document marks": f"---\n# ours\n{CLEAN}...\n".encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "models.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifest(path)

    return read


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_read_like_the_clean_one(read, way):
    assert [entry.options for entry in read(SAVED_AS[way])] == EXPECTED


def test_text_is_never_guessed_to_be_a_number_or_a_date(read):
    (entry,) = read("- {source: a.py:f, name: 1.10, git_commit: 0012e45, tags: [no, 2026-03-01]}")
    assert entry.options == {
        "source": "a.py:f",
        "name": "1.10",
        "git_commit": "0012e45",
        "tags": ["no", "2026-03-01"],
    }


def test_arguments_mean_what_they_do_in_python(read):
    (entry,) = read(
        "source: a.py:f\narguments:\n  eps: 1e-5\n  norm: None\n  bias: False\n  size: (3, 3)\n"
        "  act: gelu\n  label: '10'\n  pool: none\n  nested: {widths: [1, 2]}"
    )
    assert entry.options["arguments"] == {
        "eps": 1e-5,
        "norm": None,
        "bias": False,
        "size": [3, 3],
        "act": "gelu",
        "label": "10",
        "pool": "none",
        "nested": {"widths": [1, 2]},
    }


@pytest.mark.parametrize(
    "text",
    [
        "- timm:vit",
        "models:\n  - timm:vit\n  -\n",
        "source: timm:vit",
        "x-base: &base {source: 'timm:vit'}\nmodels:\n  - <<: *base",
    ],
)
def test_short_forms(read, text):
    assert [entry.options for entry in read(text)] == [{"source": "timm:vit"}]


def test_models_may_be_keyed_by_name(read):
    (entry,) = read("models:\n  ranker:\n    source: a.py:f")
    assert entry.options == {"name": "ranker", "source": "a.py:f"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("- {source: a.py:f, inptus: 1x3}", "Nearest: inputs"),
        ("- {name: lost}", "no `source`"),
        ("- {source: a.py:f, source: b.py:f}", "given twice"),
        ("- {source: a.py:f, backward: maybe}", "true or false"),
        ("- {source: a.py:f, name: [a]}", "`name` takes one piece of text"),
        ("- {source: a.py:f, arguments: 3}", "`arguments` takes `name: value` pairs"),
        ("- {source: a.py:f, inputs: [ids=1,16:int64]}", "1x3x224x224"),
        ("- {source: a.py:f, arguments: {width=3}}", "`name: value`"),
    ],
)
def test_a_bad_entry_fails_alone_with_its_line(read, fault, message):
    first, bad, last = read(f"- timm:a\n{fault}\n- timm:b")
    assert (first.error, last.error) == (None, None)
    assert "line 2" in bad.error
    assert message in bad.error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no models"),
        ("just words", "lists no models"),
        ("modles:\n  - timm:a", "Nearest: models"),
        ("version: 2\nmodels: [timm:a]", "only version 1"),
        ("models:\n  - source: a\n   name: b", "line 3"),
        ("- &a {source: x, arguments: {b: *a}}", "refers to itself"),
        (
            "x-0: &0 {a: b}\n"
            + "".join(f"x-{n + 1}: &{n + 1} {{<<: [*{n}, *{n}]}}\n" for n in range(40))
            + "models: [*40]",
            "500,000 values",
        ),
        (b"PK\x03\x04\x00\x00", "not text"),
    ],
)
def test_a_bad_file_says_why(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_a_missing_file_says_so(tmp_path):
    with pytest.raises(NotFound, match="no file"):
        read_manifest(tmp_path / "none.yaml")
