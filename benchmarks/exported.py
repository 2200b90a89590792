"""The graph of a `.pt2` file against the eager model's, on twenty models."""

import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch

import catalog
from catalog.graph.graph import Graph
from catalog.sources.build import prepared, trace_source
from catalog.sources.request import TraceRequest

TORCHVISION = (
    *("resnet18", "mobilenet_v3_small", "efficientnet_b0", "densenet121", "squeezenet1_1"),
    *("shufflenet_v2_x0_5", "regnet_y_400mf", "googlenet", "convnext_tiny", "vit_b_32", "swin_t"),
    "lraspp_mobilenet_v3_large",
)
_SMALL = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2}
_DECODER = _SMALL | {"num_key_value_heads": 2, "intermediate_size": 128, "vocab_size": 512}
TRANSFORMERS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert": ("BertForMaskedLM", _SMALL),
    "distilbert": ("DistilBertForSequenceClassification", {"n_layers": 2}),
    "gpt2": ("GPT2LMHeadModel", {"n_layer": 2, "n_embd": 64, "n_head": 4}),
    "llama": ("LlamaForCausalLM", _DECODER),
    "qwen3": ("Qwen3ForCausalLM", _DECODER),
    "t5": ("T5ForConditionalGeneration", {"num_layers": 2, "d_model": 64}),
    "vit": ("ViTForImageClassification", _SMALL),
    "wav2vec2": ("Wav2Vec2ForCTC", _SMALL),
}


def sources(folder: Path) -> dict[str, str]:
    found = {name: f"torchvision:{name}" for name in TORCHVISION}
    for name, (architecture, fields) in TRANSFORMERS.items():
        (folder / name).mkdir()
        config = {"model_type": name, "architectures": [architecture], **fields}
        (folder / name / "config.json").write_text(json.dumps(config))
        found[name] = f"hf:{folder / name}"
    return found


def both_graphs(source: str, file: Path) -> tuple[Graph, Graph]:
    with prepared(TraceRequest(source=source)) as (model, (args, kwargs)):
        eager = catalog.trace(model, args, kwargs)
        torch.export.save(torch.export.export(model, args, kwargs), file)
    return eager, trace_source(TraceRequest(source=str(file), trust=True)).graph


def edges_without(graph: Graph, removed: set[str]) -> set[tuple[str, str]]:
    """The edges that there would be if those modules were not layers, as after an export."""
    document = Graph.from_json(graph.to_json()).document
    for module in document.modules:
        module.is_layer = module.is_layer and module.path not in removed
    return Graph(document).edges()


def is_same_setting(read: Any, own: Any) -> bool:
    """An op is handed `[3, 3]`, whether the layer was given that or 3."""
    return read in (own, [own, own]) or own == [read, read]


def compare(eager: Graph, exported: Graph) -> dict[str, Any]:
    theirs = {module.path: module for module in exported.modules}
    said = {spot.module for spot in exported.blind_spots}
    ran = [module for module in eager.modules if module.calls]
    kept = [module for module in ran if theirs[module.path].calls]
    removed = {module.path for module in ran if module.is_layer and not theirs[module.path].calls}
    wanted, edges = edges_without(eager, removed), exported.edges()
    settings = [
        (value, module.settings.get(name))
        for module in kept
        for name, value in theirs[module.path].settings.items()
    ]
    roots = eager.modules[0], exported.modules[0]
    return {
        "Classes": f"{sum(theirs[m.path].type == m.type for m in kept)}/{len(kept)}",
        "Removed layers said": f"{len(removed & said)}/{len(removed)}",
        "Edges": f"{len(edges & wanted)}/{len(wanted)}",
        "Extra edges": len(edges - wanted),
        "FLOPs equal": roots[0].flops == roots[1].flops,
        "Parameters equal": roots[0].params == roots[1].params,
        "Settings equal": f"{sum(is_same_setting(*pair) for pair in settings)}/{len(settings)}",
    }


def main(chosen: list[str]) -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        models = {n: s for n, s in sources(Path(scratch)).items() if n in chosen or not chosen}
        for position, (name, source) in enumerate(models.items()):
            row = {"Model": name} | compare(*both_graphs(source, Path(scratch, "model.pt2")))
            if position == 0:
                print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
            print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
