"""A document keeps only text that looks like a setting."""

import base64
import json
import random
import string
import uuid
from types import SimpleNamespace

import pytest
import torch

import catalog
from catalog.redaction import HIDDEN, looks_like_setting, split_arguments
from tests.tracer.models import net

X = torch.rand(2, 4)
HEX = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"
DSN = "host=db user=ana pwd=hunter2"


@torch.library.custom_op("catalog_tests::look_up", mutates_args=())
def look_up(x: torch.Tensor, where: str, password: str) -> torch.Tensor:
    return x.clone()


def holding(**attributes):
    model = net(lambda m, x: m.a(x), "a")
    vars(model).update(attributes)
    return model


def places(text):
    return {
        "db": text,
        "stores": [text, "memory", 3],
        "mirrors": [text],
        "owners": {text: "ana"},
        "options": {"remote": text, "retries": 2},
        "config": SimpleNamespace(db=text, width=4, deep={"db": text}, owners={text: 1}),
    }


@pytest.mark.parametrize("text", [DSN, HEX, "ana:hunter2", "correct horse battery staple"])
def test_no_place_keeps_text_that_is_no_setting(text):
    graph = catalog.trace(holding(**places(text)), X)
    assert text not in graph.to_json()
    root = graph.modules[0]
    assert root.settings["stores"] == [HIDDEN, "memory", 3]
    assert root.settings["options"] == {"remote": HIDDEN, "retries": 2}
    assert (root.config["width"], root.volatile) == (4, ["db", "mirrors", "owners"])


def test_an_op_keeps_no_secret_and_any_equation():
    def forward(m, x):
        x = look_up(x, DSN, password="hunter2").view(2, 4, *[1] * 9)
        return torch.einsum("bcdfghjklmn", x)

    graph = catalog.trace(net(forward), X)
    assert "hunter2" not in graph.to_json()
    assert graph.ops[-1].all_arguments["equation"] == "bcdfghjklmn"


def test_a_stored_secret_is_no_change_and_hides_no_edit():
    # The released tracer kept such text as it keeps this name.
    document = json.loads(catalog.trace(holding(**places("stand_in")), X).to_json())
    text = json.dumps(document | {"version": 2}).replace("stand_in", DSN)
    old, new = catalog.Graph.from_json(text), catalog.trace(holding(**places(DSN)), X)
    assert old.modules[0].settings["db"] == DSN
    assert old.diff(new)["identical"] and new.diff(old)["identical"]
    edited = places(DSN) | {"options": {"remote": DSN, "retries": 3}}
    assert not old.diff(catalog.trace(holding(**edited), X))["identical"]


SETTINGS = """
    gelu_pytorch_tanh float8_e4m3fn flash_attention_2 LABEL_0 <|endoftext|> [CLS] SEQ_CLS NHWC
    Qwen2_5_VLForConditionalGeneration ViTMAEForPreTraining meta-llama/Llama-2-7b-hf q_proj,v_proj
    resnet50d.ra4_e3600_r224_in1k nearest-exact layernormalization model.layers.*.mlp größe 2.0.1
"""


def test_settings_are_kept():
    texts = [*SETTINGS.split(), "", ", ", "bhid,bhjd->bhij", "b c h w -> b (h w) c"]
    assert [text for text in texts if not looks_like_setting(text)] == []
    _, hidden = split_arguments({"pad_token": "<pad>", "options": {"token": ["abc"]}})
    assert list(hidden) == ["options"]


def test_random_keys_are_left_out():
    rng = random.Random(0)

    def letters(alphabet, count):
        return "".join(rng.choices(alphabet, k=count))

    makers = [
        lambda: rng.randbytes(16).hex(),
        lambda: rng.randbytes(20).hex().upper(),
        lambda: str(uuid.UUID(bytes=rng.randbytes(16))),
        lambda: base64.b64encode(rng.randbytes(30)).decode(),
        lambda: base64.urlsafe_b64encode(rng.randbytes(24)).decode(),
        lambda: "hf_" + letters(string.ascii_letters, 34),
        lambda: "AKIA" + letters(string.ascii_uppercase + "234567", 16),
        lambda: letters(string.ascii_lowercase + string.digits, 24),
        lambda: letters(string.digits, 16),
    ]
    keys = [make() for make in makers for _ in range(300)]
    assert [key for key in keys if looks_like_setting(key)] == []
