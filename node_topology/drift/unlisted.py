"""The checks for an install whose inventory is missing, or is of a release that listed no fields."""

from collections.abc import Iterator

from .. import catalog, names
from ..kube import kinds
from ..kube.cluster import Cluster
from ..kube.objects import labels_of
from ..names import Json
from ..nodes.published import PublishedPolicy
from ..records.installation import Record
from ..records.inventory import Item
from ..scheduler.scheduling import node_affinity
from .fault import FaultName


def asks_for_a_token(rule: Json) -> bool:
    spec = rule.get("spec") or {}
    guards = any(target.get("name") == names.AI_GATEWAY for target in spec.get("targetRefs", ()))
    jwt = spec.get("jwt") or {}
    return guards and bool(jwt.get("providers")) and not (jwt.get("optional") or jwt.get("failOpen"))


def controllers(cluster: Cluster, record: Record) -> Iterator[tuple[FaultName, Item, str]]:
    placed = (PublishedPolicy.read(cluster) or PublishedPolicy(enabled=False)).enabled
    entries = [entry for key, entry in catalog.SERVICES.items() if key in record.finished]
    for workload in (one for entry in entries for one in entry.workloads if one.kind == "Deployment"):
        deployments = cluster.items(kinds.DEPLOYMENT.path(workload.namespace))
        wanted = workload.labels.items()
        live = next(
            (one for one in deployments if wanted <= labels_of(one["spec"]["template"]).items()), None
        )
        name = live["metadata"]["name"] if live else workload.name
        item = Item(kinds.DEPLOYMENT, workload.namespace, name, workload.component)
        if not live:
            yield "missing", item, "The stack installed it, and it is gone."
        elif placed and not node_affinity(live["spec"]["template"]["spec"]):
            yield "changed", item, "It has lost the node affinity that the stack set."
