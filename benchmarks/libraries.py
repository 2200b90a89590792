"""Traces small models of other libraries, built from their own code. See docs/sources.md.

Ultralytics is under the AGPL, so no extra installs it. Without it, its rows say so.
"""

import argparse
import os
import re
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import randn

import catalog
from benchmarks.gradients import disagreements
from catalog.tracer.roots import root_of

# A model, and the arguments of its call.
Case = tuple[Any, tuple[Any, ...], dict[str, Any]]


def unet() -> Any:
    from diffusers import UNet2DConditionModel

    return UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(32, 64),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=32,
    ).eval()


def vae() -> Any:
    from diffusers import AutoencoderKL

    return AutoencoderKL(block_out_channels=(32,)).eval()


def flux() -> Case:
    from diffusers import FluxTransformer2DModel

    model = FluxTransformer2DModel(
        in_channels=4,
        num_layers=2,
        num_single_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=32,
        pooled_projection_dim=32,
        axes_dims_rope=(4, 4, 8),
    )
    inputs = (randn(1, 16, 4), randn(1, 8, 32), randn(1, 32), torch.ones(1))
    return model.eval(), (*inputs, torch.zeros(16, 3), torch.zeros(8, 3)), {}


def pipeline() -> Case:
    from diffusers import DDIMScheduler, StableDiffusionPipeline

    parts = dict.fromkeys(("text_encoder", "tokenizer", "safety_checker", "feature_extractor"))
    built = StableDiffusionPipeline(
        vae=vae(), unet=unet(), scheduler=DDIMScheduler(), requires_safety_checker=False, **parts
    )
    built.set_progress_bar_config(disable=True)
    prompts = {"prompt_embeds": randn(1, 4, 32), "negative_prompt_embeds": randn(1, 4, 32)}
    return built, (), {**prompts, "num_inference_steps": 2, "output_type": "pt"}


def yolo(config: str, part: str) -> Case:
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=tempfile.mkdtemp(), YOLO_VERBOSE="false")
    from ultralytics import YOLO

    wrapper, image = YOLO(config), torch.rand(2, 3, 64, 64)
    if part == "wrapper":
        return wrapper, (image,), {"verbose": False}
    return wrapper.model.train(part == "train"), (image,), {}


def segmentation(architecture: str, encoder: str = "resnet18") -> Case:
    from segmentation_models_pytorch import create_model

    return create_model(architecture, encoder, None).eval(), (randn(1, 3, 128, 128),), {}


def llama() -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=64, num_attention_heads=4, **sizes))


def adapter(config: str, **options: Any) -> Case:
    import peft

    model = peft.get_peft_model(llama(), getattr(peft, config)(task_type="CAUSAL_LM", **options))
    tokens = torch.arange(8)[None]
    return model.train(), (), {"input_ids": tokens, "labels": tokens}


def quantized(config: str) -> Case:
    from torchao import quantization

    model = llama().eval()
    quantization.quantize_(model, getattr(quantization, config)())
    return model, (torch.arange(8)[None],), {}


SEGMENTERS = "unet unetplusplus fpn pspnet linknet manet pan deeplabv3 deeplabv3plus upernet"
CASES: dict[str, Callable[[], Case]] = {
    "diffusers UNet": lambda: (unet(), (randn(1, 4, 8, 8), 1, randn(1, 4, 32)), {}),
    "diffusers Flux": flux,
    "diffusers VAE": lambda: (vae(), (randn(1, 3, 16, 16),), {}),
    "diffusers Stable Diffusion pipeline": pipeline,
    **{
        f"ultralytics {config} ({part})": partial(yolo, f"{config}.yaml", part)
        for config, part in (
            ("yolo11n", "eval"),
            ("yolo11n", "train"),
            ("yolo11n", "wrapper"),
            ("yolov8n-seg", "eval"),
        )
    },
    **{f"smp {name}": partial(segmentation, name) for name in SEGMENTERS.split()},
    "smp segformer": partial(segmentation, "segformer", "mit_b0"),
    "peft LoRA": partial(adapter, "LoraConfig"),
    "peft DoRA": partial(adapter, "LoraConfig", use_dora=True),
    "peft IA3": partial(adapter, "IA3Config"),
    "peft prompt tuning": partial(adapter, "PromptTuningConfig", num_virtual_tokens=4),
    "peft prefix tuning": partial(adapter, "PrefixTuningConfig", num_virtual_tokens=4),
    "torchao int8 weights": partial(quantized, "Int8WeightOnlyConfig"),
    "torchao int8 dynamic": partial(quantized, "Int8DynamicActivationInt8WeightConfig"),
    "torchao float8 weights": partial(quantized, "Float8WeightOnlyConfig"),
}


def row(build: Callable[[], Case]) -> list[object]:
    torch.manual_seed(0)
    model, args, kwargs = build()
    graph = catalog.Graph.from_json(catalog.trace(model, args, kwargs).to_json())
    root, _ = root_of(model)
    differing = disagreements(graph, root, lambda: model(*args, **kwargs))
    spots = sorted({f"{spot.kind} ({spot.detail})" for spot in graph.blind_spots})
    findings = sorted({item["kind"] for item in graph.findings()["items"]} - {"blind_spot"})
    return [
        len(graph.edges()),
        graph.modules[0].uncounted_ops,
        f"differ: {', '.join(differing[:3])}" if differing else "agree",
        ", ".join(spots),
        ", ".join(findings),
    ]


def main(only: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print("| Model | Edges | Uncounted ops | Gradients | Blind spots | Findings |")
    print("|---|---|---|---|---|---|")
    for name in (name for name in CASES if re.search(only, name)):
        try:
            cells = row(CASES[name])
        except ModuleNotFoundError as error:
            cells = [f"not run: install {error.name}"]
        except Exception as error:
            cells = [f"failed: {type(error).__name__}: {' '.join(str(error).split())[:200]}"]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression, such as ^peft")
    main(**vars(parser.parse_args()))
