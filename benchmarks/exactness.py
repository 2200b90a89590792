"""How many of the known cases each tracer gets right, each tracer in a process of its own.

A peer is told which modules are layers, and its own graph is walked by the rule that ours is.
"""

import json
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Hashable
from contextlib import redirect_stdout
from typing import Any

import networkx as nx

# A tool that is still at a case after this much CPU time counts as having failed on it.
SECONDS_PER_CASE = 20

Edges = set[tuple[str, str]]
# A layer's name and something that tells its calls apart.
LayerCall = tuple[str, Hashable]


def layer_edges(graph: "nx.DiGraph[Any]", calls: dict[Any, LayerCall]) -> Edges:
    edges = set()
    for start, call in calls.items():
        seen, pending = set(), [start]
        while pending:
            for node in graph.succ[pending.pop()] if start in graph else ():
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
        if isinstance(node, dict):
            for module, inside in node.items():
                name = names.get(getattr(module, "compute_unit_id", 0))
                for part in (module, *inside):
                    visit(part, call or ((name, module.node_id) if name else None))
        elif call is not None:
            calls[node.node_id] = call
        elif name := names.get(getattr(node, "compute_unit_id", 0)):
            calls[node.node_id] = (name, node.node_id)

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


def give_up(*_: object) -> None:
    raise TimeoutError


def outcomes(tool: str) -> dict[str, str]:
    from tests import cases

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, give_up)
    found = {}
    for name, expected in cases.EXPECTED.items():
        model, args, kwargs = getattr(cases, name)()
        leaves = {path for path, module in model.named_modules() if not list(module.children())}
        named = {layer for edge in expected for layer in edge}
        layers = named | {
            leaf for leaf in leaves if not any(leaf.startswith(f"{layer}.") for layer in named)
        }
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_PER_CASE)
        try:
            with redirect_stdout(sys.stderr):
                edges = TOOLS[tool](model, args, kwargs, layers)
            found[name] = "right" if edges == expected else "wrong"
        except Exception:
            found[name] = "failed"
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return found


def main() -> None:
    print("| Tracer | Right | Wrong edges | Raises or hangs |\n|---|---|---|---|")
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
