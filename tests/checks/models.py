"""Small models for the checks' tests. A finding must point to a line that is marked `# here`."""

import linecache

import torch
from torch import nn

import catalog

BEHAVIOUR = {"batch_leak", "future_leak", "padding_leak", "non_finite", "dropout_in_eval"}
BEHAVIOUR |= {"scrambled_reshape", "accidental_broadcast", "double_softmax"}


def model_of(forward, **parts):
    """A model in eval mode. Its inputs are named as `forward` names them."""
    model = type("Model", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(model, name, part)
    return model.eval()


def linear(inputs=4, outputs=4):
    return nn.Linear(inputs, outputs)


def two_layers(forward):
    return model_of(forward, a=linear(), b=linear())


def tokens(rows=3, length=12):
    return torch.randint(3, 50, (rows, length))


def unpadded(rows=3, length=12):
    return tokens(rows, length), torch.ones(rows, length, dtype=torch.int64)


def triangle(length, diagonal=0):
    return torch.ones(length, length, dtype=torch.bool).tril(diagonal)


def decoder(mix, **parts):
    """A language model whose positions meet only in `mix(model, hidden)`."""

    def forward(m, ids):
        hidden = m.embed(ids)
        return m.head(hidden + mix(m, hidden))

    parts |= {"embed": nn.Embedding(50, 8), "qkv": linear(8, 24), "head": linear(8, 50)}
    return model_of(forward, **parts)


def embedder(pool):
    def forward(m, input_ids, attention_mask):
        hidden = m.layer(m.embed(input_ids), src_key_padding_mask=attention_mask == 0)
        return pool(hidden, attention_mask)

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return model_of(forward, embed=nn.Embedding(50, 8), layer=layer)


def toy(name, **changes):
    """A transformers model by its class name."""
    import transformers

    kind = getattr(transformers, name)
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2}
    return kind(kind.config_class(**sizes | changes)).eval()


def checked(model, *args, **options):
    graph = catalog.trace(model, args, check=True, **options)
    return graph, [item for item in graph.findings()["items"] if item["kind"] in BEHAVIOUR]


def assert_finds(kind, model, *args, **options):
    graph, items = checked(model, *args, **options)
    found = [item for item in items if item["kind"] == kind]
    assert found, (items, graph.findings()["untested"])
    file, line = found[0]["source"].split(":")
    assert "# here" in linecache.getline(__file__.replace("models.py", file), int(line)), found
    assert found[0]["severity"] == "error"
    return found[0]


def assert_no_alarm(model, *args, holds="", **options):
    """Nothing is found, and the invariants in `holds` were tested and held."""
    graph, items = checked(model, *args, **options)
    assert not items
    answer = graph.findings()
    assert all(answer["invariants"][name] is True for name in holds.split()), answer["untested"]
    return answer
