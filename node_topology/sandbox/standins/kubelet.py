"""Every node's kubelet: a bound pod runs at once, a Job's pod succeeds, and a deleted pod goes."""

import ipaddress
import itertools
import threading

from ...kube.kinds import NODE, POD
from ...kube.objects import dig, holds
from ...kube.store import key_of
from ...names import Json
from .objects import now
from .operator import Operator

HOLD_ANNOTATION = "node-topology/sandbox-hold"
"""On a pod: leave its status alone. It then takes its room on the node, but never becomes ready."""

# Reserved for benchmarks and never routed. Endpoints refuse loopback addresses.
_POD_NETWORK = ipaddress.ip_network("198.18.0.0/15")
_STARTED = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")


class Kubelet(Operator):
    kind = POD
    workers = 4

    def start(self) -> None:
        self._numbers = itertools.count()
        self._started: dict[str, bool] = {}
        self.stores[NODE].listeners.append(self._node_changed)
        super().start()

    def reconcile(self, item: Json) -> None:
        name = item["spec"].get("nodeName")
        held = dig(item, "metadata", "annotations", HOLD_ANNOTATION)
        if not name or self._unmanaged(item):
            return
        node = self.stores[NODE].get("", name) or self.cluster.find(NODE.path(name=name))
        if not node:
            self._finish(item)
        elif item["status"]["phase"] == "Pending" and _alive(node) and not held and self._has_started(item):
            self._run(item)

    def finalize(self, item: Json) -> bool:
        if item["metadata"].get("deletionGracePeriodSeconds") and not self._unmanaged(item):
            self._finish(item)
        return True

    def _has_started(self, pod: Json) -> bool:
        if not self.record.start_seconds:
            return True
        uid = pod["metadata"]["uid"]

        def started() -> None:
            self._started[uid] = True
            self.queue.add(key_of(pod))

        if uid not in self._started:
            self._started[uid] = False
            threading.Timer(self.record.start_seconds, started).start()
        return self._started[uid]

    def _unmanaged(self, pod: Json) -> bool:
        return any(part in pod["spec"]["containers"][0]["image"] for part in self.record.unmanaged_images)

    def _node_changed(self, before: Json | None, after: Json | None) -> None:
        if before and (not after or (_alive(after) and not _alive(before))):
            for pod in self.stores[POD].all():
                if pod["spec"].get("nodeName") == before["metadata"]["name"]:
                    self.queue.add(key_of(pod))

    def _finish(self, pod: Json) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self.cluster.delete(POD.path(*key_of(pod)), options)

    def _run(self, pod: Json) -> None:
        spec, time = pod["spec"], now()
        job = any(owner["kind"] == "Job" for owner in pod["metadata"].get("ownerReferences") or ())
        address = str(_POD_NETWORK[1 + next(self._numbers) % (_POD_NETWORK.num_addresses - 2)])
        conditions = {"PodScheduled": True, **{name: not (job and "Ready" in name) for name in _STARTED}}
        status = {
            "phase": "Succeeded" if job else "Running",
            "startTime": time,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [
                {"type": name, "status": str(true), "lastTransitionTime": time}
                for name, true in conditions.items()
            ],
            "initContainerStatuses": [
                _container(each, time, done=job or each.get("restartPolicy") != "Always")
                for each in spec.get("initContainers") or ()
            ],
            "containerStatuses": [_container(each, time, done=job) for each in spec["containers"]],
        }
        self.set_status(pod, status)


def _alive(node: Json) -> bool:
    """A node that was made with no conditions counts as ready, as it does for the scheduler."""
    return holds(node, "Ready") or not dig(node, "status", "conditions")


def _container(container: Json, time: str, *, done: bool) -> Json:
    ended = {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": time, "finishedAt": time}}
    return {
        "name": container["name"],
        "image": container.get("image", ""),
        "imageID": "",
        "ready": not done,
        "started": not done,
        "restartCount": 0,
        "state": ended if done else {"running": {"startedAt": time}},
    }
