"""The nodes that `topology.pools` can still add, which fit and sizing count like any other."""

from ..kube.objects import labels_of
from ..names import Json
from ..nodes import labelling
from ..policy import TopologyPolicy

POOL_KEY = "pool"
"""In a node that is yet to come, beside its `metadata`: the name of its pool."""


def nodes_to_come(policy: TopologyPolicy, nodes: list[Json]) -> list[Json]:
    """With the labels and taints of their class. No real node can have their names, which hold spaces."""
    added = [
        pool.as_node(f"new node {number + 1} of the pool {pool.name}") | {POOL_KEY: pool.name}
        for pool in policy.topology.pools
        for number in range(pool.max_nodes - sum(pool.has(labels_of(node)) for node in nodes))
    ]
    if not added:
        return []
    return labelling.after([*nodes, *added], policy.published(), policy.node_marks(), "both")[len(nodes) :]
