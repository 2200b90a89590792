"""How much of a graph is drawn."""

from pydantic import PositiveInt

from catalog.settings.base import Section


class DrawingSettings(Section):
    """Drawings"""

    view_max_nodes: PositiveInt = 400
    """Most nodes in one view of the dashboard's graph. The view says what it leaves out."""
    view_max_edges: PositiveInt = 1500
    """Most edges in one view. The longest are left out first."""
    notebook_max_rows: PositiveInt = 60
    """Most rows in a notebook's drawing, which shows the deepest level that fits."""
    text_max_lanes: PositiveInt = 12
    """Most lines side by side in a text drawing. Further edges are given by name."""
