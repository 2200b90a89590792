"""How many of the known cases each tracer gets right, each tracer in a process of its own.

A peer is told which modules are layers, and its own graph is walked by the rule that ours is.
"""

import json
import subprocess
import sys
import warnings
from collections.abc import Callable, Hashable
from contextlib import redirect_stdout
from typing import Any

import networkx as nx

Edges = set[tuple[str, str]]
# A layer's name and something that tells its calls apart.
LayerCall = tuple[str, Hashable]


def layer_edges(graph: "nx.DiGraph[Any]", calls: dict[Any, LayerCall]) -> Edges:
    edges = set()
    for start, call in calls.items():
        seen, pending = set(), [start] if start in graph else []
        while pending:
            for node in graph.succ[pending.pop()]:
                if node in calls:
                    if calls[node] != call:
                        edges.add((call[0], calls[node][0]))
                elif node not in seen:
                    seen.add(node)
                    pending.append(node)
    return edges


def by_catalog(model: Any, args: Any, kwargs: Any, _layers: set[str]) -> Edges:
    import catalog

    return catalog.trace(model, args, kwargs).edges()


def by_torchlens(model: Any, args: Any, kwargs: Any, layers: set[str]) -> Edges:
    import torchlens

    trace = torchlens.trace(model, list(args), kwargs)
    graph: nx.DiGraph[str] = nx.DiGraph()
    calls = {}
    for op in trace.layer_list:
        graph.add_edges_from((p if ":" in p else f"{p}:1", op.label) for p in op.parents)
        for call in op.modules:
            name, _, number = call.rpartition(":")
            if name in layers:
                calls[op.label] = (name, number)
    return layer_edges(graph, calls)


def by_torchview(model: Any, args: Any, kwargs: Any, layers: set[str]) -> Edges:
    import torchview

    mode = "train" if model.training else "eval"
    drawn = torchview.draw_graph(model, list(args), depth=99, mode=mode, **kwargs)
    names = {id(module): name for name, module in model.named_modules() if name in layers}
    graph: nx.DiGraph[Any] = nx.DiGraph()
    graph.add_edges_from((tail.node_id, head.node_id) for tail, head in drawn.edge_list)
    calls: dict[Any, LayerCall] = {}

    def visit(node: Any, call: LayerCall | None) -> None:
        """A layer is one node where it is drawn closed, and else all the nodes inside it."""
        if not isinstance(node, dict):
            name = names.get(getattr(node, "compute_unit_id", 0))
            if found := call or (name and (name, node.node_id)):
                calls[node.node_id] = found
            return
        for module, inside in node.items():
            visit(module, call)
            is_open = module.node_id not in graph
            for part in inside:
                visit(part, calls.get(module.node_id) if is_open else call)

    visit(drawn.node_hierarchy, None)
    return layer_edges(graph, calls)


def by_export(model: Any, args: Any, kwargs: Any, layers: set[str]) -> Edges:
    import torch

    graph: nx.DiGraph[Any] = nx.DiGraph()
    calls = {}
    for node in torch.export.export(model, args, kwargs).graph.nodes:
        graph.add_edges_from((source, node) for source in node.all_input_nodes)
        for key, (name, _) in node.meta.get("nn_module_stack", {}).items():
            if name in layers:
                calls[node] = (name, key)
    return layer_edges(graph, calls)


TOOLS: dict[str, Callable[..., Edges]] = {
    "torch-catalog": by_catalog,
    "torchlens": by_torchlens,
    "torchview": by_torchview,
    "torch.export": by_export,
}


def outcomes(tool: str) -> dict[str, str]:
    from tests import cases

    warnings.simplefilter("ignore")
    found = {}
    for name, expected in cases.EXPECTED.items():
        model, args, kwargs = getattr(cases, name)()
        leaves = {path for path, module in model.named_modules() if not list(module.children())}
        named = {layer for edge in expected for layer in edge}
        layers = named | {
            leaf for leaf in leaves if not any(leaf.startswith(f"{layer}.") for layer in named)
        }
        try:
            with redirect_stdout(sys.stderr):
                edges = TOOLS[tool](model, args, kwargs, layers)
            found[name] = "right" if edges == expected else "wrong"
        except Exception:
            found[name] = "failed"
    return found


def main() -> None:
    print("| Tracer | Right | Wrong edges | Raises |\n|---|---|---|---|")
    for tool in TOOLS:
        command = [sys.executable, "-m", "benchmarks.exactness", tool]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        results = list(json.loads(output.splitlines()[-1]).values())
        counts = " | ".join(str(results.count(kind)) for kind in ("right", "wrong", "failed"))
        print(f"| {tool} | {counts} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(outcomes(sys.argv[1])))
    else:
        main()
