"""The dashboard's graph view as one file, which needs no server and no network.

It holds the view with every node open, and what each node reaches. The page closes nodes by itself
(api/dashboard/src/standalone). Script and data are compressed, which also keeps users' names out of
the markup.
"""

import base64
import gzip
import json
import sys
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from catalog.errors import CatalogError, Unavailable
from catalog.graph.analysis import listings
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.formatting import printable
from catalog.graph.render.exports.drawings import write_to_fit
from catalog.graph.render.view import all_open
from catalog.graph.render.view.lighting import every_lighting

# Built with the dashboard.
VIEWER = Path(__file__).parent / "viewer"

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; worker-src blob:; "
    "img-src data: blob:; font-src data:; connect-src data:"
)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="torch-catalog">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
<noscript><p>With JavaScript, this graph can be opened and searched.</p>{drawing}</noscript>
<div id="root" style="height: 100dvh"></div>
<script type="text/plain" id="graph">{data}</script>
<script type="text/plain" id="viewer">{script}</script>
<script type="module">
async function unpacked(id) {{
  const packed = await fetch("data:;base64," + document.getElementById(id).text);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).text();
}}
document.getElementById("graph").text = await unpacked("graph");
const viewer = document.createElement("script");
viewer.text = await unpacked("viewer");
document.body.append(viewer);
</script>
</html>
"""
_FRAME = (
    '<iframe title="{title}" sandbox="allow-scripts allow-downloads" srcdoc="{page}" '
    'style="width: 100%; height: 640px; border: 1px solid #8884"></iframe>'
    "<div><small>{title}</small></div>"
)


def write(index: GraphIndex, title: str | None = None) -> str:
    title = title or index.document.modules[0].type
    style, script, licenses = _viewer()
    content = {**graph_data(index), "title": title, "licenses": licenses}
    data = json.dumps(content, separators=(",", ":"))
    return _PAGE.format(
        policy=_POLICY,
        title=escape(printable(title)),
        style=style,
        drawing=write_to_fit(index),
        data=_packed(data.encode()),
        script=script,
    )


def write_frame(index: GraphIndex, title: str) -> str | None:
    """Return the page for a notebook's cell, or None to have it show the SVG drawing instead."""
    try:
        return _FRAME.format(title=escape(printable(title)), page=escape(write(index)))
    except Unavailable:
        return None


def graph_data(index: GraphIndex) -> dict[str, Any]:
    """Return the `GraphData` of api/dashboard/src/standalone/data.ts."""
    backward: dict[str, Any] | str
    try:
        backward = _pass(index, grad=True)
    except CatalogError as error:  # It was traced without one.
        backward = str(error)
    return {
        "forward": _pass(index, grad=False),
        "backward": backward,
        "modules": listings.tree(index)["items"],
        "ops": [listings.op_with_tensors(index, at) for at in range(len(index.document.ops))],
        "unknown": index.unknowns(),
        "mode": index.document.mode,
    }


def _pass(index: GraphIndex, *, grad: bool) -> dict[str, Any]:
    visible = all_open(index, grad)
    view = visible.view(sys.maxsize, [])
    # A module's id ends in the name through which it was reached.
    keys = {n["id"]: n["id"].partition(":")[2] for n in view["nodes"] if n["kind"] == "module"}
    frames = {id: (key, index.depth(key)) for id, key in keys.items()}
    return {"view": view, "frames": frames, "reach": every_lighting(visible)}


@cache
def _viewer() -> tuple[str, str, str]:
    try:
        style, script, licenses = (
            (VIEWER / name).read_bytes() for name in ("viewer.css", "viewer.js", "licenses.md")
        )
    except FileNotFoundError:
        raise Unavailable(
            "The html format needs the dashboard, which was not built when torch-catalog was "
            "installed. Install Node 22 or newer and reinstall, or in a checkout run "
            "`npm install && npm run build` in api/dashboard. The svg format needs nothing."
        ) from None
    return style.decode(), _packed(script), licenses.decode()


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()
