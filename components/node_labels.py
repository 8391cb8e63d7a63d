"""NodeLabels gives every node its class before any pod is made, and publishes the policy for `status`."""

from collections import defaultdict
from dataclasses import dataclass, field

import pulumi

from node_topology.errors import listed
from node_topology.kube.cluster import Cluster, Target
from node_topology.names import Json
from node_topology.nodes import labelling, published
from node_topology.nodes.published import PublishedPolicy
from node_topology.policy import TopologyPolicy

from .base import After, Component, waiting_for
from .providers import NODE_MARKS, TO_DO, NodeMarks, connection


@dataclass(frozen=True, kw_only=True)
class NodeLabelsArgs:
    policy: TopologyPolicy
    target: Target = field(default_factory=Target)
    nodes: list[Json] | None = None
    """The cluster's nodes, if they have been read already. Under mocks, give them."""
    published: PublishedPolicy | None = None
    """With `nodes`: what the cluster's ConfigMap holds now."""
    two_steps: bool = False
    """Leave removing labels and adding taints to `close`, so that no pod is shut out before it has changed."""


class NodeLabels(Component):
    ready: pulumi.Resource
    """What pods must wait for."""

    def __init__(self, name: str, args: NodeLabelsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        nodes, current = args.nodes, args.published
        if nodes is None:
            with Cluster(args.target) as cluster:
                nodes, current = labelling.discover(cluster), PublishedPolicy.read(cluster)
        super().__init__("NodeLabels", name, opts)
        self._args, self._nodes = args, nodes
        stale = {} if current == args.policy.published() else {f"ConfigMap {published.NAME}": "written"}
        self.ready = self._step("nodes", "open" if args.two_steps else "both", stale, ())
        self.register_outputs({})

    def close(self, after: After) -> pulumi.Resource:
        """With `two_steps`, the second: call it once, with everything that makes pods."""
        return self._step("close", "close", {}, [self.ready, *after])

    def _step(self, role: str, step: labelling.Step, more: dict[str, str], after: After) -> pulumi.Resource:
        policy, marks = self._args.policy.published(), self._args.policy.node_marks()
        before, self._nodes = self._nodes, labelling.after(self._nodes, policy, marks, step)
        changes = labelling.changes(before, self._nodes)
        by_change = defaultdict(list)
        for node, change in changes.items():
            by_change[change].append(node)
        for change, names in by_change.items():
            pulumi.log.info(f"{listed(names, 20)}: {change}", self)
        inputs = {"step": step, "policy": policy.text(), "marks": marks, TO_DO: changes | more}
        options = waiting_for(after, parent=self)
        return NodeMarks(
            NODE_MARKS, f"{self._prefix}-{role}", inputs | connection(self._args.target), options
        )
