"""The device and library versions of a trace. They belong to a version, not to its document."""

import sys
from typing import Any

from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.roots import Holder
from catalog.tracer.session import Session


def traced_with(session: Session, tree: ModuleTree) -> dict[str, Any]:
    """Return the device of the weights, and the version of each package that defines a module."""
    tensors = [weight.tensor for weight in tree.weights.values()]
    tensors = tensors or [tensor for tensor, _ in session.state.values.external.values()]
    device = "meta" if session.is_weightless else str(tensors[0].device) if tensors else "cpu"
    classes = {type(m) for m in session.state.modules.values() if not isinstance(m, Holder)}
    packages = {"torch"} | {kind.__module__.partition(".")[0] for kind in classes}
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    return {
        "device": device,
        "libraries": {name: str(versions[name]) for name in sorted(packages) if versions[name]},
    }
