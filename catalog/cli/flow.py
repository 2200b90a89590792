"""Prints the answers about what feeds what."""

from catalog.cli.output import Asked, Body, cell, note, say, show_table, tensor
from catalog.graph.formatting import module_name, some

_NOTHING = {
    "feeders": "No layer feeds {}",
    "consumers": "No layer is fed by {}",
    "upstream": "No layer is upstream of {}",
    "downstream": "No layer is downstream of {}",
}


def show_related(asked: Asked, body: Body) -> None:
    layer = asked.options["layer"]
    if body["items"]:
        _show_units(body["items"])
    else:
        empty = _NOTHING[asked.question].format(cell(module_name(layer)))
        empty += " by gradients." if asked.options["grad"] else "."
        if not asked.client.ask(asked.model, "ops", layer, limit=1)["items"]:
            empty += " It ran no op in this trace."
        note(empty)
    for item in body["inputs"]:
        say(f"Model input: {tensor(item)}")
    if outputs := [cell(item["name"]) for item in body.get("outputs", ())]:
        say(f"Model output: {some(outputs, 8)}")
    for item in body.get("steering_inputs") or ():
        is_asked = layer == f"input:{item['label'] or item['name']}"
        if is_asked or (asked.question in ("feeders", "upstream") and not asked.options["grad"]):
            note(f"The input {tensor(item)} only steered Python: its values reach no output.")
    _note_unknowns(asked, body, layer)


def show_path(asked: Asked, body: Body) -> None:
    a, b = asked.options["a"], asked.options["b"]
    if body["items"]:
        _show_units(body["items"])
    else:
        note(f"No path leads from {cell(a)} to {cell(b)}.")
    _note_unknowns(asked, body, a, b)


def show_edges(asked: Asked, body: Body) -> None:
    if body["items"]:
        show_table(["SOURCE", "TARGET"], ((e["source"], e["target"]) for e in body["items"]))
    else:
        note("No edges.")
    _note_unknowns(asked, body)


def _show_units(items: list[Body]) -> None:
    rows = [(module_name(m["path"]), m["type"], m.get("through"), _calls(m)) for m in items]
    show_table(["MODULE", "TYPE", "THROUGH", "CALLS"], rows)


def _calls(item: Body) -> str:
    """Name the calls that count, where they say more than the path."""
    names = item.get("call_names", [])
    return "" if names == [item["path"]] else some(names, 4)


def _note_unknowns(asked: Asked, body: Body, *names: str) -> None:
    if asked.options["by"] == "call" or any(name.startswith("output:") for name in names):
        for text in body.get("unknown", ()):
            note(text)
