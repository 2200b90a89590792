"""How a diff reads, as text and as a pull request's comment."""

import re

import torch
from torch import nn

import catalog
from catalog.graph.render.review import diff_markdown, diff_text
from tests.analysis.models import Block, llama_model, sequence, text_graph, traced, vision
from tests.analysis.test_diff import change_lines


class Attention(nn.Module):
    def __init__(self, fused):
        super().__init__()
        for name in ["qkv"] if fused else "qkv":
            self.add_module(name, nn.Linear(4, 4 * len(name)))

    def forward(self, x):
        q, k, v = (
            self.qkv(x).chunk(3, -1) if hasattr(self, "qkv") else (self.q(x), self.k(x), self.v(x))
        )
        return x + (q @ k.T).softmax(-1) @ v


def test_the_summary_comes_first_and_the_largest_change_next():
    before = traced(lambda m, x: m.b(m.a(x) * 2), "a", "spare", b=nn.Linear(4, 40))
    after = traced(lambda m, x: m.b(m.a(x) * 3), "a", b=nn.Linear(4, 80).requires_grad_(False))
    summary, changes = (part.splitlines() for part in diff_text(before.diff(after)).split("\n\n"))
    assert summary[:3] == [
        "Parameters: 240 → 420 (+180, +75.0%)",
        "Trainable parameters: 240 → 20 (-220, -91.7%)",
        "FLOPs: 1,056 → 2,016 (+960, +90.9%)",
    ]
    assert summary[3].startswith("Mended finding, never_ran: spare")
    assert [line.split()[:2] for line in changes] == [["~", "b"], ["-", "spare"], ["~", "op"]]


def test_a_partial_count_is_marked():
    @torch.library.custom_op("diff_tests::opaque", mutates_args=())
    def opaque(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    body = traced(lambda m, x: m.a(x), "a").diff(traced(lambda m, x: m.a(opaque(x)), "a"))
    for text in (diff_text(body), diff_markdown(body)):
        assert "FLOPs are partial: 0 ops uncounted before, and 1 after." in text


def test_fusing_q_k_and_v_in_six_blocks_is_five_lines():
    a, b = (sequence(*(Attention(fused) for _ in range(6))) for fused in (False, True))
    lines = change_lines(a.diff(b))
    assert lines[0] == "+ *.qkv (Linear, 360 parameters in all)  * = 0-5 [6 places]"
    assert [line.split(" (")[0].split(" at ")[0] for line in lines[1:]] == [
        *("- *.q", "- *.k", "- *.v", "+ op chunk in *")
    ]


def test_added_blocks_fold_with_their_numbers():
    lines = change_lines(vision("resnet18").diff(vision("resnet34")))
    assert re.fullmatch(r"\+ layer3\.\* \(BasicBlock, .* in all\)  \* = 2-5 \[4 places\]", lines[0])


def test_fused_attention_leads_and_mask_arithmetic_is_last():
    model = llama_model(4)
    fused = text_graph(model)
    model.set_attn_implementation("eager")
    lines = change_lines(text_graph(model).diff(fused))
    assert lines[0].startswith("+ op scaled_dot_product_attention in model.layers.*.self_attn")
    assert lines[1].startswith("- ops in model.layers.*.self_attn: matmul ×2")
    assert any(line.startswith("- ops in model: ") for line in lines[2:]) and len(lines) <= 8


def test_markdown_keeps_names_as_text():
    name = '@team <img src=x> ```\n# "]) | [a](b)'
    after = nn.Sequential(nn.Linear(4, 4))
    after.add_module(name, nn.ReLU())
    body = sequence(nn.Linear(4, 4)).diff(catalog.trace(after.eval(), torch.ones(3, 4)))
    text = diff_markdown(body)
    blocks = {m[2]: m[3] for m in re.finditer(r"^(`{3,})(\w+)\n(.*?)\n\1$", text, re.S | re.M)}
    assert blocks["diff"].startswith("+ @team <img src=x> ```\\n# ")
    assert "team" in blocks["mermaid"] and not {"@", "`", "|"} & set(blocks["mermaid"])
    assert "team" not in text.replace(blocks["diff"], "").replace(blocks["mermaid"], "")


def test_markdown_of_a_large_change_fits_a_comment():
    before = sequence(Block())
    after = sequence(Block(), *(type(f"Kind{n}" * 40, (nn.ReLU,), {})() for n in range(300)))
    text = diff_markdown(before.diff(after))
    assert len(text) < 65_536 and "and 260 more" in text
    assert text.count(":::added") == 10
