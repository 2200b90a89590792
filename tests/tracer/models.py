"""Builders shared by the tracer's tests."""

import torch
from torch import nn

import catalog
from tests.cases import Net


def net(forward, linears="", **others):
    """Return a model whose forward is `forward(self, ...)`, with a Linear(4, 4) for each name."""
    torch.manual_seed(0)
    return type("Model", (Net,), {"forward": forward})(*linears.split(), **others).eval()


def edges(text):
    """Read "a>b b>c" as a set of edges."""
    return {tuple(pair.split(">")) for pair in text.split()}


def traced(forward, linears="", shape=(4, 4), **others):
    return catalog.trace(net(forward, linears, **others), torch.randn(shape))


class Layer(nn.Module):
    """A layer that runs a function."""

    def __init__(self, function):
        super().__init__()
        self._function = function

    def forward(self, *args, **kwargs):
        return self._function(*args, **kwargs)


def toy_transformer(kind, layers=2):
    import transformers

    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": layers}
    sizes |= {"num_attention_heads": 2, "bos_token_id": 0, "eos_token_id": 1}
    if kind == "llama":
        model = transformers.LlamaForCausalLM(
            transformers.LlamaConfig(intermediate_size=32, **sizes)
        )
    elif kind == "bert":
        model = transformers.BertModel(transformers.BertConfig(intermediate_size=32, **sizes))
    else:
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    mask = torch.ones(2, 6, dtype=torch.long)
    mask[1, -2:] = 0
    return model.eval(), {"input_ids": torch.randint(2, 50, (2, 6)), "attention_mask": mask}
