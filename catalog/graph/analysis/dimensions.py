"""Questions about dimensions: a tensor's symbolic shape, and the channels that go together."""

from collections.abc import Iterable
from numbers import Integral

from catalog.errors import InvalidInput, NotFound
from catalog.graph.analysis import items
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.selection import select
from catalog.graph.answers import ChannelGroup, ChannelGroupsAnswer, CoupledAnswer, ShapeAnswer
from catalog.graph.axes.algebra import Axis, Dim, size_of
from catalog.graph.axes.channels import Unit


def _tensor_of(index: GraphIndex, name: str) -> str:
    """Return a tensor by its name, an input or output, or a layer's or a call's first result."""
    if name in index.tensors and name not in index.modules:
        return name
    asked = select(index, name, "call")
    if asked.kind == "port":
        if tensor := index.ports[asked.path].tensor:
            return tensor
        raise InvalidInput(f"{name} holds several tensors. Name one of them.")
    module = index.modules[asked.path]  # It may have run only under another of its names.
    if tensor := index.first_result(asked.calls[0]) if asked.calls else index.module_result(module):
        return tensor
    why = "returned no tensor that the graph knows" if module.calls else "was not called"
    raise NotFound(f"{name!r} {why}, so it has no shape. Ask about a layer that ran.")


def shape(index: GraphIndex, layer: str) -> ShapeAnswer:
    tensor, axes = _tensor_of(index, layer), index.axes
    sizes = axes.shape(tensor)
    unknown = [f"There is no rule for {axes.describe(op)}." for op in axes.unknown_ops(tensor)]
    if None in sizes and not unknown:
        unknown = ["A size came from the data, or from a number that Python code worked out."]
    if not axes.batch_dims:
        unknown.append("The inputs have no batch in common. To name one, trace with batch_dims.")
    return {
        "tensor": tensor,
        "shape": list(index.tensors[tensor].shape),
        "symbolic_shape": sizes,
        "unknown": unknown,
        "blind_spots": items.blind_spot_items(index.document),
        "cypher": None,
    }


def _channel_dim(index: GraphIndex, tensor: str, layer: str) -> Dim | None:
    module = index.modules.get(layer) or index.modules.get(layer.rpartition("#")[0])
    return index.axes.channels.channel_dim(tensor, module.owns.values() if module else ())


def coupled(index: GraphIndex, layer: str, channels: Iterable[int]) -> CoupledAnswer:
    known, chosen = index.axes.channels, list(channels) if isinstance(channels, Iterable) else []
    if not chosen or not all(isinstance(channel, Integral) for channel in chosen):
        raise InvalidInput("Give the channels as a list of one or more numbers, such as [0, 5].")
    tensor = _tensor_of(index, layer)
    dim = _channel_dim(index, tensor, layer)
    units: list[Unit | str] = [known.why_no_channels(tensor)]
    if dim is not None:
        if outside := [channel for channel in chosen if not 0 <= channel < size_of(dim)]:
            count = f"{size_of(dim):,} channels, numbered from 0"
            raise InvalidInput(f"{layer!r} has {count}, so it has no channel {outside[0]}.")
        units = [known.unit(dim, int(channel)) for channel in chosen]
    fixed = next((unit for unit in units if isinstance(unit, str)), None)
    slices = {} if fixed else known.slices(unit for unit in units if isinstance(unit, Unit))
    return {
        "items": [
            {"tensor": weight.tensor, "dim": weight.dim, "indices": indices}
            for weight, indices in slices.items()
        ],
        "fixed": fixed,
        **items.listing(index.document),
    }


def channel_groups(index: GraphIndex, layer: str | None = None) -> ChannelGroupsAnswer:
    """List every group, in the order in which they are first made, or those of one layer."""
    known = index.axes.channels
    owners: dict[str, list[str]] = {}
    for module in index.document.modules:
        for tensor in module.owns.values():
            owners.setdefault(tensor, []).append(module.path)
    if layer is None:
        calls = sorted(enumerate(index.calls.calls), key=lambda pair: not pair[1].module.is_layer)
        results = [(call.name, index.first_result(at)) for at, call in calls]
        # A rotary embedding's entries are inside the heads, which are the units that can go.
        results = [pair for pair in results if pair[1] and known.depends_on_inputs(pair[1])]
    else:
        results = [(layer, _tensor_of(index, layer))]
    groups: dict[Axis, ChannelGroup] = {}
    for name, result in results:
        dim = _channel_dim(index, result, name) if result else None
        for axis in known.movable_axes(dim or ()):
            if dim and axis not in groups and (weights := known.weights.get(axis)):
                start, step = known.first_channels(dim, axis)
                layers = (path for weight in weights for path in owners.get(weight.tensor, ()))
                groups[axis] = {
                    "layers": list(dict.fromkeys(layers)),
                    "size": axis.size,
                    "layer": name,
                    "start": start,
                    "step": step,
                }
    return {"items": list(groups.values()), **items.listing(index.document)}
