"""Can the new pods mount their volumes on the nodes where they will run?"""

from collections import defaultdict
from collections.abc import Iterator

from .. import workloads
from ..errors import Problem, listed
from ..kube.kinds import CLAIM, CSI_NODE, STORAGE_CLASS
from ..kube.objects import annotations_of, taints_of
from ..kube.taints import CONDITION_TAINTS
from ..names import PLATFORM, Json
from ..nodes.roles import labelled_class
from ..scheduler.room import Room
from ..scheduler.scheduling import pod_requests
from ..serving.model_pods import Pods, namespace
from ..settings import Model
from . import changes
from .facts import Facts
from .packing import nodes_open_to

_DEFAULT = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


def storage_driver(facts: Facts) -> Iterator[Problem]:
    """The scheduler does not look for a node's CSI driver, so the database would be placed and never start."""
    if not facts.settings.keycloak.install or facts.database:
        return
    if not (chosen := storage_class(facts, facts.settings.postgresql.storage_class)):
        return
    driver = chosen["provisioner"]
    served = {
        one["metadata"]["name"]
        for one in facts.cluster.items(CSI_NODE.path())
        if any(found["name"] == driver for found in one["spec"].get("drivers") or ())
    }
    if not served:  # not a CSI driver, as with local-path and NFS provisioners
        return
    usable = nodes_open_to(facts.policy.placement(workloads.DATABASE), facts.future_nodes)
    preferred = [node for node in usable if facts.policy.enabled and labelled_class(node) == PLATFORM]
    likely = preferred or usable
    if not (lacking := [node for node in likely if node["metadata"]["name"] not in served]):
        return
    certain = len(lacking) == len(likely)
    found = (
        f"the StorageClass {chosen['metadata']['name']} needs the CSI driver {driver}, which does not run on "
        f"{listed(node['metadata']['name'] for node in lacking)}. PostgreSQL {'will' if certain else 'may'} be "
        "placed there, and could not mount its volume"
    )
    taints = sorted({taint["key"] for node in lacking for taint in taints_of(node)} - CONDITION_TAINTS.keys())
    how = f" by letting its DaemonSet tolerate {listed(taints)}" if taints else ""
    fix = (
        f"Run the driver's node plugin there{how}. Or choose another StorageClass, or keep PostgreSQL on "
        "nodes that have the driver with topology.overrides.postgresql.node_selector."
    )
    yield Problem("postgresql.storage_class", found, fix, not certain, "no-storage-driver")


def for_prometheus(facts: Facts) -> Iterator[Problem]:
    new = "monitoring" in facts.settings.installs and "monitoring" not in facts.record.finished
    if new and not facts.settings.monitoring.storage_class and not storage_class(facts, None):
        found = "is unset, and the cluster has no default StorageClass"
        yield Problem("monitoring.storage_class", found, "Name a StorageClass for Prometheus's volume.")


def single_node_claims(facts: Facts) -> Iterator[Problem]:
    """Replicas, or several models, on a claim that only one node can mount. `data` checks routers and workers."""
    users: dict[tuple[str, str], list[Model]] = defaultdict(list)
    for model in facts.settings.running.values():
        if model.claim and not (model.has_router or model.multi_node):
            users[namespace(model), model.claim].append(model)
    for (where, name), models in users.items():
        count = sum(model.autoscale.max_replicas if model.autoscale else model.replicas for model in models)
        new = [model for model in changes.models_with_new_pods(facts) if model in models]
        if count == 1 or not new or not (claim := facts.cluster.find(CLAIM.path(where, name))):
            continue
        if is_shared(claim):
            continue
        groups = [pods for model in models for pods in facts.serving_pods[model.name]]
        shared = f"{count} pods of {listed(model.name for model in models)} share the claim {where}/{name}"
        fix = "Use a ReadOnlyMany or ReadWriteMany claim, or give each claim a single pod."
        key = f"{changes.config_key(facts, new[0].name)}.model"
        several = sum(pods.count for pods in groups) > 1  # and not only once an autoscaler adds some
        if "ReadWriteOncePod" in claim["spec"]["accessModes"]:
            yield Problem(
                key, f"{shared}, which only one pod can mount", fix, not several, "single-node-claim"
            )
        elif several and not _one_node_holds(facts, groups):
            found = f"{shared}, which only one node can mount, and no node is large enough for them all"
            yield Problem(key, found, fix, code="single-node-claim")
        elif len({name for pods in groups for name in _usable(facts, pods)}) > 1:
            found = (
                f"{shared}, which only one node can mount. A pod that lands on another node will not start"
            )
            fix += " Or keep the pods on one node with the model's key `node`."
            yield Problem(key, found, fix, warning=True, code="single-node-claim")


def is_shared(claim: Json) -> bool:
    """Whether several nodes can mount it."""
    return bool({"ReadOnlyMany", "ReadWriteMany"} & set(claim["spec"]["accessModes"]))


def storage_class(facts: Facts, name: str | None) -> Json | None:
    """The one of that name, or else the default. Of several defaults, Kubernetes takes the newest."""
    found = [
        one
        for one in facts.cluster.items(STORAGE_CLASS.path())
        if (one["metadata"]["name"] == name if name else "true" in map(annotations_of(one).get, _DEFAULT))
    ]
    return max(found, key=lambda one: one["metadata"]["creationTimestamp"], default=None)


def _usable(facts: Facts, pods: Pods) -> set[str]:
    return {node["metadata"]["name"] for node in nodes_open_to(pods.spec, facts.nodes_with_devices)}


def _one_node_holds(facts: Facts, groups: list[Pods]) -> bool:
    """If it were empty."""
    room, nodes = Room.of(facts.nodes_with_devices), set.intersection(*(_usable(facts, p) for p in groups))
    for node in nodes:
        for pods in groups:
            room.take(node, pod_requests(pods.spec), pods.count)
    return any(min(room.free[node].values()) >= 0 for node in nodes)
