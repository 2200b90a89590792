"""The check for coupled channels: two units change places, and the result stays as it was."""

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

# For each dimension of a weight, the indices that one unit has there.
Slices = dict[tuple[str, int], list[int]]


def coupled_slices(graph, layer: str, channel: int) -> Slices:
    items = graph.coupled(layer, [channel])["items"]
    return {(item["tensor"], item["dim"]): item["indices"] for item in items}


def first_tensor(result: object) -> torch.Tensor:
    return next(leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))


@torch.no_grad()
def randomise(model: nn.Module) -> None:
    """New weights are often zeros or ones, behind which any swap would pass."""
    saved = model.state_dict(keep_vars=True)
    for weight in saved.values():
        if weight.is_floating_point() and weight.ndim > 1:
            weight.normal_(0, max(weight[0].numel(), 1) ** -0.5)
        elif weight.is_floating_point():
            weight.uniform_(0.1, 0.6)


@torch.no_grad()
def survives_swap(model: nn.Module, given: torch.Tensor, ours: Slices, theirs: Slices) -> bool:
    weights = dict(model.named_parameters(remove_duplicate=False)) | dict(model.named_buffers())
    if ours.keys() != theirs.keys() or any(len(ours[k]) != len(theirs[k]) for k in ours):
        return False

    def swap() -> None:
        for (name, dim), indices in ours.items():
            order = torch.arange(weights[name].shape[dim])
            order[indices + theirs[name, dim]] = torch.tensor(theirs[name, dim] + indices)
            weights[name].copy_(weights[name].index_select(dim, order))

    def run() -> torch.Tensor:
        for module in model.modules():
            vars(module).get("attention_bias_cache", {}).clear()
        torch.manual_seed(0)
        return first_tensor(model(given))

    expected = run()
    swap()
    result = run()
    swap()
    # Some models do their norms and softmaxes in float32, whatever their dtype.
    return torch.allclose(result, expected, rtol=0, atol=1e-4 * expected.abs().max())
