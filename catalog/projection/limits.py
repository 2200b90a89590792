"""Refuses a small document that would take an enormous amount of work or room to store."""

from catalog.errors import TooLarge
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.index import GraphIndex, depth_of
from catalog.settings.queries import GraphSettings


def check_storable(structure: GraphIndex, settings: GraphSettings) -> None:
    """Raise TooLarge, naming the setting, unless the graph is within every limit."""
    document = structure.document
    if max(map(depth_of, structure.modules)) > settings.graph_module_depth:
        raise _over("levels of modules", "graph_module_depth", settings)
    names = {name for module in document.modules for name in module.settings}
    if len(names) > settings.graph_setting_names:
        raise _over("different setting names", "graph_setting_names", settings)
    flows = [Flow.forward(structure)]
    if document.backward is not None:
        flows.append(Flow.backward(structure))
    if any(_has_more_links(flow, settings.graph_layer_links) for flow in flows):
        raise _over("links between layers", "graph_layer_links", settings)


def _has_more_links(flow: Flow, limit: int) -> bool:
    """Count what `Flow.edges` would hold, which can grow with the square of the layers."""
    if len(flow.structure.document.modules) * len(flow.ops) <= limit:
        return False
    layers = flow.structure.units()
    numbers: dict[str, int] = {}
    # A layer's node carries its number; any other, a bit for each layer behind it.
    own: dict[int, int] = {}
    behind: dict[int, int] = {}
    links = 0
    for node, (op, sources) in enumerate(zip(flow.ops, flow.sources, strict=True)):
        arriving = 0
        for source in sources:
            bits = 1 << own[source] if source in own else behind[source]
            arriving = arriving | bits if arriving else bits
        layer = None if op is None else layers[op]
        if layer is None:
            behind[node] = arriving
        else:
            own[node] = numbers.setdefault(layer, len(numbers))
        if layer is not None or len(sources) > 1:
            links += arriving.bit_count()
        if links > limit:
            return True
    return False


def _over(what: str, setting: str, settings: GraphSettings) -> TooLarge:
    return TooLarge(
        f"This graph has more than {getattr(settings, setting):,} {what}. Trace a part of the "
        f"model, or raise CATALOG_{setting.upper()}."
    )
