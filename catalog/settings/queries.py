"""Limits on storing, drawing and searching graphs, and on raw Cypher."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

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


class GraphSettings(Section):
    """Graphs in Neo4j"""

    graph_batch_elements: int = Field(25_000, ge=10)
    """Nodes and relationships written or deleted in one transaction. Each can take Neo4j 6 kB."""
    graph_reveal_nodes: PositiveInt = 120_000
    """Nodes of a larger graph that one transaction makes visible. Each takes Neo4j 2 kB."""
    graph_module_depth: PositiveInt = 64
    """How deeply the modules of a stored graph may nest."""
    graph_setting_names: PositiveInt = 2000
    """Different setting names in one graph. Neo4j never forgets a property's name."""
    graph_layer_links: PositiveInt = 20_000_000
    """Layer edges of one graph, plus the layers behind each op that joins several values."""
    graph_cache_ops: NonNegativeInt = 200_000
    """Ops, over all graphs, that a process keeps in memory for drawings, diffs and exports."""


class DocumentSettings(Section):
    """Exports, drawings, diffs and edges"""

    document_slots: PositiveInt = 2
    """How many of them one API process makes at once, each in a process of its own."""
    document_queue: NonNegativeInt = 24
    """How many may wait for their turn. Further ones get 429."""
    document_seconds: PositiveFloat = 120
    """How long one may wait for its turn, and then how long it may take."""
    document_memory_bytes: PositiveInt = 2_000_000_000
    """Memory that each of those processes may use, with the graphs that it keeps."""
    document_links: PositiveInt = 4_000_000
    """Edges in one answer or export, plus the units behind each op that joins several values."""
    document_html_ops: PositiveInt = 50_000
    """Ops in an HTML export, which holds every view of the graph."""
    publish_seconds: PositiveFloat = 1800
    """How long such a process may take to check and store a published graph or profile."""
    publish_memory_bytes: PositiveInt = 4_000_000_000
    """Memory that it may use for that."""


class SearchSettings(Section):
    """Search and overview"""

    search_seconds: PositiveFloat = 5
    """How long a search for a chain looks before it returns a short page and a cursor."""
    overview_seconds: NonNegativeFloat = 60
    """The longest that an overview is reused. Any change to the catalog ends that at once."""
    overview_points: PositiveInt = 1000
    """Models in the overview's chart of parameters against FLOPs."""
    overview_rows: PositiveInt = 50
    """Layer types, and models with findings, in the overview."""


class CypherSettings(Section):
    """Raw Cypher"""

    cypher_seconds: PositiveFloat = 10
    """How long a query may take. A long one's first run can spend seconds on its plan."""
    cypher_rows: PositiveInt = 10_000
    """Rows in a result. Further rows are left out, and `truncated` is set."""
    cypher_bytes: PositiveInt = 8_000_000
    """Bytes of JSON in a result. Further rows are left out, and `truncated` is set."""
    cypher_memory_bytes: PositiveInt = 500_000_000
    """Memory that the process which receives a result may use."""
    cypher_query_length: PositiveInt = 20_000
    """Characters in a query."""
    cypher_concurrency: PositiveInt = 4
    """Queries that run at once in one API process."""
    cypher_queue: NonNegativeInt = 12
    """Queries that may wait for their turn. Further ones get 429."""
    cypher_wait_seconds: NonNegativeFloat = 10
    """How long a query waits for its turn before it gets 429."""
