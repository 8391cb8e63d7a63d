"""What an `up` answers for: what it changed, and what does not run at all. The rest is worth a warning."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from ..kube.cluster import Cluster
from ..kube.kinds import DEPLOYMENT, STATEFUL_SET
from ..kube.objects import is_finished, is_ready, is_terminating
from ..records.inventory import Inventory
from .waiting import Awaited, Outcome, Waiter


class Scope:
    """Make it before the first write."""

    def __init__(self, cluster: Cluster, awaited: Sequence[Awaited], known: Inventory) -> None:
        self._cluster, self._awaited = cluster, awaited
        every = [*awaited, *_workloads(known)]
        with ThreadPoolExecutor(8) as pool:
            before = list(pool.map(self._look, every))
        self._versions = {one.title: version for one, (version, _) in zip(every, before, strict=True)}
        self._degraded = {one.title for one, (_, lacking) in zip(every, before, strict=True) if lacking}

    def wait(self, waiter: Waiter, *, targeted: bool) -> Outcome:
        """After an `up --target`, what it did not write may be as an earlier config left it."""
        now = Inventory.read(self._cluster)
        awaited, warnings = [], []
        for one in (*self._awaited, *_workloads(now)):
            if self._look(one, pods=False)[0] != self._versions.get(one.title):
                awaited.append(one)
            elif one.title in self._degraded:
                if delay := waiter.delay(one):
                    warnings.append(f"Already before this `up`, {one.title} was degraded: {delay.reason}.")
            elif not targeted:
                awaited.append(one)
        outcome = waiter.wait(awaited)
        return Outcome(outcome.failures, [*warnings, *outcome.warnings])

    def _look(self, one: Awaited, *, pods: bool = True) -> tuple[object, bool]:
        """What tells whether it is written later, and whether it is rolled out and serves with too few pods."""
        live = (self._cluster.find(one.path) if one.path else None) or {}
        metadata = live.get("metadata", {})
        version = metadata.get("uid"), metadata.get("generation"), metadata.get("annotations")
        if not one.groups:
            status, wanted = live.get("status", {}), live.get("spec", {}).get("replicas", 1)
            rolled_out = status.get("updatedReplicas", 0) >= status.get("replicas", 0)
            return version, rolled_out and 0 < status.get("readyReplicas", 0) < wanted
        lacking = False
        for group in one.groups if pods else ():
            found = [pod for pod in group.pods(self._cluster) if not is_finished(pod)]
            ready = sum(is_ready(pod) and not is_terminating(pod) for pod in found)
            if not ready or len(found) < group.count or not all(group.is_current(p["spec"]) for p in found):
                return version, False
            lacking |= ready < group.count
        return version, lacking


def _workloads(known: Inventory) -> Iterable[Awaited]:
    """The stack's Deployments and StatefulSets. A DaemonSet is never whole while any node is down."""
    items = (one for one in known.items.values() if one.kind in (DEPLOYMENT, STATEFUL_SET))
    return [Awaited.workload(one.kind, one.namespace, one.name) for one in items]
