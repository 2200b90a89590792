"""Small models for the analysis tests. Each graph is traced once."""

from collections.abc import Callable
from functools import cache

import torch
import torchvision
from torch import nn

import catalog
from tests.cases import Net


def traced(forward: Callable, *linears: str, train=False, size=(3, 4), **others) -> catalog.Graph:
    """Trace `forward(self, x)` on a module with a Linear(4, 4) for each of `linears`."""
    model = type("Model", (Net,), {"forward": forward})(*linears)
    for name, value in others.items():
        setattr(model, name, value)
    return catalog.trace(model.train(train), torch.ones(size))


def weightless(name: str, **arguments) -> nn.Module:
    with torch.device("meta"):
        return torchvision.models.get_model(name, **arguments).eval()


def image_graph(model: nn.Module, size: int = 64) -> catalog.Graph:
    return catalog.trace(model, torch.ones(2, 3, size, size))


@cache
def vision(name: str, size: int = 64) -> catalog.Graph:
    return image_graph(weightless(name), size)


def llama_model(blocks: int) -> nn.Module:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=16,
        intermediate_size=32,
        num_attention_heads=2,
        num_hidden_layers=blocks,
        vocab_size=50,
    )
    return LlamaForCausalLM(config).eval()


def text_graph(model: nn.Module, length: int = 6) -> catalog.Graph:
    ids = torch.arange(length).unsqueeze(0)
    return catalog.trace(model, (), {"input_ids": ids, "attention_mask": torch.ones_like(ids)})


@cache
def llama(blocks: int) -> catalog.Graph:
    return text_graph(llama_model(blocks))


class Block(nn.Module):
    """Two residual halves, either of which can lose its residual."""

    def __init__(self, width: int = 4, residuals: tuple[bool, bool] = (True, True)) -> None:
        super().__init__()
        self.up, self.down, self.mix = nn.Linear(4, width), nn.Linear(width, 4), nn.Linear(4, 4)
        self._residuals = residuals

    def forward(self, x):
        h = self.mix(x)
        x = x + h if self._residuals[0] else h
        h = self.down(self.up(x))
        return x + h if self._residuals[1] else h


def sequence(*modules: nn.Module) -> catalog.Graph:
    return catalog.trace(nn.Sequential(*modules).eval(), torch.ones(3, 4))
