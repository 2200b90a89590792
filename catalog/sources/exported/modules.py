"""Rebuilds a program's module tree: the original names, class names and weights."""

from functools import cache

from torch import Tensor, nn
from torch.export.graph_signature import InputKind

from catalog.sources.exported.program import Program

# The class of a module that ran no op, since a program names classes only through its ops.
UNKNOWN_CLASS = "Module"


def build_modules(program: Program) -> nn.Module:
    """Return the root. No module has a `forward` yet."""
    exported = program.exported
    weights = {**exported.constants, **exported.state_dict}
    specs = [spec for spec in program.placeholders.values() if spec.target in weights]
    modules: dict[str, nn.Module] = {}

    def module_at(path: str) -> nn.Module:
        if path not in modules:
            class_name = program.classes.get(path, UNKNOWN_CLASS).rpartition(".")[2]
            modules[path] = _stand_in(class_name)()
            if path:
                parent, _, name = path.rpartition(".")
                module_at(parent)._modules[name] = modules[path]
        return modules[path]

    for path in (*(entry.fqn for entry in exported.module_call_graph), *program.classes):
        module_at(path)
    tied: dict[object, Tensor] = {}
    for spec in specs:
        owner, _, name = str(spec.target).rpartition(".")
        value = weights[str(spec.target)]
        if isinstance(value, Tensor):
            value = tied.setdefault(_memory_of(value), _on_cpu(value))
        if spec.kind == InputKind.PARAMETER:
            module_at(owner)._parameters[name] = value
        elif spec.kind == InputKind.BUFFER:
            module_at(owner).register_buffer(name, value, persistent=bool(spec.persistent))
        else:
            vars(module_at(owner))[name] = value
    return modules[""].train(program.mode == "train")


@cache
def _stand_in(class_name: str) -> type[nn.Module]:
    return type(class_name, (nn.Module,), {})


def _memory_of(tensor: Tensor) -> object:
    """Tied weights are loaded as separate objects over the same memory."""
    if tensor.is_meta or tensor.is_sparse or not tensor.numel():
        return id(tensor)
    return (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, type(tensor))


def _on_cpu(tensor: Tensor) -> Tensor:
    if tensor.is_cuda:
        tensor.data = tensor.data.cpu()
    return tensor
