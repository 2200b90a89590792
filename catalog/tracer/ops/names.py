"""Tables name their ops as the dispatcher does, so they hold for releases that lack some."""


def qualified(**names_by_namespace: str) -> frozenset[str]:
    """Turn `aten="mm bmm"` into {"aten::mm", "aten::bmm"}."""
    return frozenset(
        f"{namespace}::{name}"
        for namespace, names in names_by_namespace.items()
        for name in names.split()
    )
