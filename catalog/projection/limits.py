"""Refuses a small document that would take an enormous amount of work or room to store."""

from catalog.errors import TooLarge
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.index import GraphIndex
from catalog.settings.queries import GraphSettings


def check_storable(structure: GraphIndex, settings: GraphSettings) -> None:
    """Raise TooLarge, naming the setting, unless the graph is within every limit."""
    document = structure.document
    if max(map(structure.depth, structure.modules)) > settings.graph_module_depth:
        raise _over("levels of modules", "graph_module_depth", settings)
    names = {name for module in document.modules for name in module.settings}
    if len(names) > settings.graph_setting_names:
        raise _over("different setting names", "graph_setting_names", settings)
    flows = [Flow.forward(structure)]
    if document.backward is not None:
        flows.append(Flow.backward(structure))
    if any(flow.has_more_links(flow.units(), settings.graph_layer_links) for flow in flows):
        raise _over("links between layers", "graph_layer_links", settings)


def _over(what: str, setting: str, settings: GraphSettings) -> TooLarge:
    return TooLarge(
        f"This graph has more than {getattr(settings, setting):,} {what}. Trace a part of the "
        f"model, or raise CATALOG_{setting.upper()}."
    )
