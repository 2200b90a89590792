"""Prune a third of a ResNet's channels and of a Llama's heads, from the graph's answers alone."""

import torch
import torchvision
import transformers

import catalog


def prune_a_third(model, graph, groups):
    doomed = {}
    for group in groups:
        channels = [group["start"] + unit * group["step"] for unit in range(group["size"] // 3)]
        for item in graph.coupled(group["layer"], channels)["items"]:
            doomed.setdefault((item["tensor"], item["dim"]), set()).update(item["indices"])
    weights = dict(model.named_parameters()) | dict(model.named_buffers())
    before = sum(parameter.numel() for parameter in model.parameters())
    for (name, dim), indices in doomed.items():
        kept = [index for index in range(weights[name].shape[dim]) if index not in indices]
        weights[name].data = weights[name].data.index_select(dim, torch.tensor(kept))
    print(f"{before:,} parameters became {sum(p.numel() for p in model.parameters()):,}")


resnet, images = torchvision.models.resnet18().eval(), torch.randn(1, 3, 64, 64)
graph = catalog.trace(resnet, images, backward=False)
prune_a_third(resnet, graph, graph.channel_groups()["items"])
print(resnet(images).shape)

sizes = {"vocab_size": 100, "hidden_size": 96, "intermediate_size": 128, "num_hidden_layers": 2}
config = transformers.LlamaConfig(**sizes, num_attention_heads=12, num_key_value_heads=6)
llama, ids = transformers.LlamaForCausalLM(config).eval(), torch.randint(100, (1, 8))
graph = catalog.trace(llama, ids, backward=False)
heads = [group for group in graph.channel_groups()["items"] if "q_proj" in group["layer"]]
prune_a_third(llama, graph, heads)
print(llama(ids).logits.shape)
