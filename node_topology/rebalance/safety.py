"""Whether a pod may be moved, and how. Each refusal is a sentence for the user."""

import functools
import hashlib
from collections.abc import Iterator
from typing import Final, Literal

from ..kube.cluster import Cluster, ForbiddenError
from ..kube.kinds import BUDGET
from ..kube.objects import annotations_of, condition
from ..names import Json
from ..scheduler.cache import SchedulerCache
from ..scheduler.pods import DEFAULT_SCHEDULER, Pod
from ..scheduler.rules import Selection, label_selector
from ..scheduler.scheduling import selects_labels
from . import admission
from .workloads import Controller, path_of

Method = Literal["evict", "rollout"]

MISSED_ANNOTATION: Final = "node-topology/missed"
"""On a pod that the scheduler put elsewhere after all, so that the next run does not try the same again."""


class Unsafe(Exception):
    """Why the pod stays where it is."""


def preferred_digest(cache: SchedulerCache, pod: Pod) -> str:
    """Changes when the pod's usable preferred nodes do, which makes a missed move worth trying again."""
    nodes = cache.preferred_nodes(pod) & cache.nodes.allowed(pod.node_rules).available
    return hashlib.sha256(cache.nodes.named(nodes, len(cache.nodes.names)).encode()).hexdigest()[:12]


class Safety:
    """It reads each controller and budget once, so make a new one after anything has moved."""

    def __init__(self, cluster: Cluster, cache: SchedulerCache) -> None:
        self._cluster, self._cache = cluster, cache
        self._read = functools.cache(lambda path: Controller.read(cluster, path))
        self._budgets = functools.cache(self._read_budgets)
        self._admission: dict[str, str | None] = {}

    def clear(self, pod: Pod) -> tuple[Controller, Method]:
        """How to move the pod. Raises `Unsafe`."""
        workload = self._workload(pod)
        item = workload.pod(pod.uid)
        if item is None:
            raise Unsafe("it has just gone")
        now = Pod.of(item)
        if now.eviction_objection:
            raise Unsafe("{}. To let it move, {}".format(*now.eviction_objection))
        if now.is_primary:
            raise Unsafe("it is a database primary. Switch over to a replica first")
        for reason in (*self._node_ties(pod, item, workload), *self._unsettled(pod, workload)):
            raise Unsafe(reason)
        if workload.replicas > 1:
            self._check_budgets(pod)
        else:
            self._check_surge(pod, workload)
        if workload.path not in self._admission:
            surge = workload.replicas == 1
            self._admission[workload.path] = admission.refusal(self._cluster, workload, item, surge=surge)
        if refusal := self._admission[workload.path]:
            raise Unsafe(refusal)
        return workload, "evict" if workload.replicas > 1 else "rollout"

    def _workload(self, pod: Pod) -> Controller:
        if pod.owner is None:
            raise Unsafe("it has no controller, so nothing would create it again")
        if pod.owner.kind == "Job":
            raise Unsafe("it belongs to a Job, which ends by itself and would lose its work")
        if "leaderworkerset.sigs.k8s.io/name" in pod.labels:
            raise Unsafe("it is part of a LeaderWorkerSet group, which would restart as a whole")
        path = path_of(pod.owner, pod.namespace)
        if path is None:
            raise Unsafe(f"its controller, a {pod.owner.kind}, is not known to create it again")
        try:
            workload = self._read(path)
        except ForbiddenError as error:
            raise Unsafe(f"you may not read its controller: {error}") from None
        if workload is None:
            raise Unsafe(f"its controller, {pod.owner.kind} {pod.owner.name}, is gone or being deleted")
        return workload

    def _node_ties(self, pod: Pod, item: Json, workload: Controller) -> Iterator[str]:
        """What may hold it to its node, beyond what the audit can judge."""
        spec, template = item["spec"], (workload.spec.get("template") or {}).get("spec") or {}
        if template.get("nodeName"):
            yield f"its template names the node {template['nodeName']}"
        if pod.scheduler != DEFAULT_SCHEDULER:
            yield f"its scheduler is {pod.scheduler}, whose choice of node cannot be predicted"
        if pod.has_resource_claims:
            yield "it has ResourceClaims, and whether another node can serve them is not known"
        for volume in spec.get("volumes") or ():
            if "hostPath" in volume:
                yield f"it mounts {volume['hostPath']['path']} from its node"
        for name in pod.claims:
            if self._cache.reach(pod, name) is None:
                yield f"the volume of {name} could not be read, and may be tied to its node"
            elif self._is_exclusive(pod, name) and len(self._cache.claim_users[pod.namespace, name]) > 1:
                yield f"other pods use its claim {name}, which only one node can mount"

    def _unsettled(self, pod: Pod, workload: Controller) -> Iterator[str]:
        nodes = self._cache.nodes
        hosts = (nodes.number.get(each["spec"].get("nodeName")) for each in workload.pods)
        if not workload.is_healthy or any(host is None or nodes.down & 1 << host for host in hosts):
            yield f"not every replica of {workload} is ready"
        if workload.is_updating:
            yield f"{workload} has an update under way"
        marks = {annotations_of(each).get(MISSED_ANNOTATION) for each in workload.pods}
        if marks != {None} and preferred_digest(self._cache, pod) in marks:
            yield (
                "the scheduler put it elsewhere when it was last moved. Set topology.enforcement: strict "
                f"or, to try again, remove the annotation {MISSED_ANNOTATION} from the pods of {workload}"
            )

    def _check_surge(self, pod: Pod, workload: Controller) -> None:
        if not workload.surges:
            why = f"{workload} cannot start a second copy first"
        elif workload.llm_service and pod.labels.get("llm-d.ai/role") != "both":
            why = "KServe undoes a restart of a router's Deployment, or of one stage of a model with prefill"
        elif any(self._is_exclusive(pod, name) for name in pod.claims):
            why = "a second copy could not mount its volume"
        else:
            return
        raise Unsafe(f"it is the last ready replica, and {why}. Add a replica, or delete it at a quiet time")

    def _is_exclusive(self, pod: Pod, name: str) -> bool:
        claim = self._cache.snapshot.claims.get((pod.namespace, name))
        return not (claim and claim.shareable)

    def _check_budgets(self, pod: Pod) -> None:
        budgets = [
            b for b in self._budgets(pod.namespace) if selects_labels(b["spec"].get("selector"), pod.labels)
        ]
        names = " and ".join(budget["metadata"]["name"] for budget in budgets)
        if len(budgets) > 1:
            raise Unsafe(f"the disruption budgets {names} both cover it, so it cannot be evicted")
        if budgets and not self._allows_eviction(budgets[0], pod.namespace):
            raise Unsafe(f"the disruption budget {names} allows no eviction")

    def _allows_eviction(self, budget: Json, namespace: str) -> bool:
        """Counts the ready pods itself, since the budget's own count lags behind the move before."""
        status = budget.get("status") or {}
        failed = (condition(budget, "DisruptionAllowed") or {}).get("reason") == "SyncFailed"
        if failed or not status.get("expectedPods"):
            return bool(status.get("disruptionsAllowed"))
        covered = self._cache.pod_index.selected(
            Selection(label_selector(budget["spec"]["selector"]), (namespace,))
        )
        return sum(pod.ready and not pod.terminating for pod in covered) > int(
            status.get("desiredHealthy", 0)
        )

    def _read_budgets(self, namespace: str) -> list[Json]:
        try:
            return list(self._cluster.items(BUDGET.path(namespace)))
        except ForbiddenError:
            return []  # the Eviction API enforces them all the same
