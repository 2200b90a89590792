"""The models whose structure is most like a given graph's."""

from catalog.projection.search.filters import UNCOUNTED_OPS
from catalog.protocol.search import SimilarModel
from catalog.storage.database import Reads

# Neo4j's cosine runs from 0 to 1, and `catalog.graph.analysis.summary.similarity` from -1 to 1.
SIMILAR = f"""
MATCH (mine:Summary {{graph: $graph}}) USING INDEX SEEK mine:Summary(graph)
WITH mine.vector AS vector, mine.version AS version
MATCH (m:Model)-[:CURRENT]->(v) WHERE m.name <> $model AND NOT m.archived
WITH vector, version, m, v
MATCH (other:Summary {{graph: v.graph}}) USING INDEX SEEK other:Summary(graph)
WHERE other.version = version
WITH m, v, round(2 * vector.similarity.cosine(vector, other.vector) - 1, 4) AS similarity
ORDER BY similarity DESC, m.name SKIP $skip LIMIT $limit
RETURN m.name AS model, v.number AS version, similarity, m.team AS team, v.params AS params,
  v.flops AS flops, v.layers AS layers, {UNCOUNTED_OPS} AS uncounted_ops
"""


def similar_models(db: Reads, model: str, graph: str, skip: int, limit: int) -> list[SimilarModel]:
    """Rank the current version of every other model that is not archived."""
    rows = db.read(SIMILAR, model=model, graph=graph, skip=skip, limit=limit)
    return [SimilarModel.model_validate(row) for row in rows]
