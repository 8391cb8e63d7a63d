"""NodeLabels gives every node its class before any pod is made, and publishes the policy for `status`."""

from collections import defaultdict
from dataclasses import dataclass, field

import pulumi

from node_topology.errors import UserError, listed
from node_topology.kube.cluster import Cluster, Target
from node_topology.names import INFERENCE, PROJECT, Json, NodeClass
from node_topology.nodes import joining, labelling, published
from node_topology.nodes.published import PublishedPolicy
from node_topology.nodes.roles import labelled_class
from node_topology.policy import TopologyPolicy
from node_topology.records import installation

from .providers import NODE_MARKS, TO_DO, NodeMarks, to_do
from .support import connection
from .support.base import After, Component, waiting_for


@dataclass(frozen=True, kw_only=True)
class NodeLabelsArgs:
    policy: TopologyPolicy
    target: Target = field(default_factory=Target)
    """Unset, the cluster of the stack's `kubernetes:` settings."""
    nodes: list[Json] | None = None
    """The cluster's nodes, if they have been read already. Under mocks, give them."""
    published: PublishedPolicy | None = None
    """With `nodes`: what the cluster's ConfigMap holds now."""
    two_steps: bool = False
    """Leave removing labels and adding taints to `close`, so that no pod is shut out before it has changed."""
    admission_version: str | None = None
    """The version in which the API server has MutatingAdmissionPolicy. With it, nodes get their class as they join."""


class NodeLabels(Component):
    """Labels and taints the nodes. If another stack does that already, it changes nothing.

    labels = NodeLabels("labels", NodeLabelsArgs(policy=policy))
    after_labels = pulumi.ResourceOptions(depends_on=[labels.ready])
    """

    ready: pulumi.Resource
    """What pods must wait for."""
    classes: dict[str, NodeClass | None]
    """The class of each node, by its name."""

    def __init__(self, name: str, args: NodeLabelsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("NodeLabels", name, opts)
        self._args, self._target = args, connection.given_or_configured(args.target)
        self._owner = None if self._planned else f"{pulumi.get_project()}/{pulumi.get_stack()}"
        nodes, current, wanted = args.nodes, args.published, args.policy.published()
        self._other: str | None = None
        self._changed = False
        if nodes is None:
            try:
                with Cluster(self._target) as cluster:
                    nodes, current = labelling.discover(cluster), PublishedPolicy.read(cluster)
                    self._other = self._owner and installation.other_labeller(cluster, [self._owner])
            except UserError as error:
                raise pulumi.RunError(str(error)) from None
        self._nodes = nodes
        if self._other:
            self._defer(current)
        stale = {} if self._other or current == wanted else {f"ConfigMap {published.NAME}": "written"}
        self.ready = self._step("nodes", "open" if args.two_steps else "both", stale, ())
        self.classes = {node["metadata"]["name"]: labelled_class(node) for node in self._nodes}
        if not args.two_steps:
            self._on_joining(self.ready)
        self.register_outputs({})

    def _defer(self, theirs: PublishedPolicy | None) -> None:
        """Another stack's labels serve this one's pods too, provided that it sets any."""
        wanted = self._args.policy.published()
        if wanted.enabled and theirs and not theirs.enabled:
            raise pulumi.RunError(
                f"The node labels of this cluster belong to {self._other}, which has its policy turned off. "
                "Turn the policy on in that stack, or pass TopologyPolicy(enabled=False) in this one."
            )
        if theirs and not theirs.shares_layout_with(wanted):
            pulumi.log.warn(
                f"The node labels and taints of this cluster belong to {self._other}, whose policy differs "
                "from this one. They are left as they are. Use the same policy here, or remove NodeLabels.",
                self,
            )

    def close(self, after: After) -> pulumi.Resource:
        """With `two_steps`, the second: call it once, with everything that makes pods."""
        return self._on_joining(self._step("close", "close", {}, [self.ready, *after]))

    def _on_joining(self, after: pulumi.Resource) -> pulumi.Resource:
        """Returns the last resource that it made, or else `after`."""
        policy, version = self._args.policy, self._args.admission_version
        if self._other or not policy.enabled or policy.published().classify(self._nodes).empty:
            return after
        if not (version and policy.topology.label_joining_nodes):
            if self._changed and policy.topology.enforcement in ("strict", "dedicated"):
                marks = policy.node_marks()[INFERENCE]
                words = [f"the label {key}={value}" for key, value in marks["labels"].items()]
                words += [
                    f"the taint {one['key']}={one.get('value', '')}:{one['effect']}"
                    for one in marks["taints"]
                ]
                advice = f"To use autoscaled workers before the next `up`, give their pool {listed(words)}."
                pulumi.log.info(advice, self)
            return after
        # Pulumi sees another version as another resource, so it must be another object too.
        kind, name = f"{joining.GROUP}/{version}:MutatingAdmissionPolicy", f"{PROJECT}-nodes-{version}"
        body = {"spec": joining.spec(policy.published(), policy.node_marks())}
        made = self._object("joining", kind, name, body, after=[after])
        return self._object(
            "joining-binding", f"{kind}Binding", name, {"spec": {"policyName": name}}, after=[made]
        )

    def _step(self, role: str, step: labelling.Step, more: dict[str, str], after: After) -> pulumi.Resource:
        policy, marks = self._args.policy.published(), self._args.policy.node_marks()
        before = self._nodes
        self._nodes = before if self._other else labelling.after(before, policy, marks, step)
        changes = labelling.changes(before, self._nodes)
        self._changed |= bool(changes)
        by_change = defaultdict(list)
        for node, change in changes.items():
            by_change[change].append(node)
        for change, names in by_change.items():
            pulumi.log.info(f"{listed(names, 20)}: {change}", self)
        inputs = {
            "step": step,
            "policy": policy.text(),
            "marks": marks,
            "owner": self._owner,
            # Tests of people's own programs read this input, so only the platform's is hidden.
            TO_DO: changes | more if self._owner else to_do(changes | more),
        }
        options = waiting_for(after, parent=self)
        return NodeMarks(
            NODE_MARKS, f"{self._prefix}-{role}", inputs | connection.inputs(self._target), options
        )
