"""The sandbox's pods as they change, and the moment when they have stopped changing."""

import threading
import time
from collections.abc import Callable, Collection

from ..errors import UserError
from ..kube.cluster import Cluster, ClusterError
from ..kube.kinds import POD
from ..kube.objects import condition, dig, is_finished, is_terminating, node_of
from ..kube.store import Store
from ..names import Json
from .copies import COPY_ANNOTATION

_PATIENCE = 300.0


class PodWatch:
    def __init__(self, cluster: Cluster) -> None:
        self.changed_at = time.monotonic()
        self._store = Store(POD)
        self._store.listeners.append(self._changed)
        threading.Thread(target=self._follow, args=[cluster], daemon=True).start()

    def all(self) -> list[Json]:
        return [pod for pod in self._store.all() if not is_finished(pod)]

    def ours(self) -> list[Json]:
        """Those that the stack caused."""
        return [pod for pod in self.all() if not is_copy(pod)]

    def settle(
        self, quiet: float, dead_nodes: Collection[str] = (), meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """Wait until each pod runs or is unschedulable, and none has changed for `quiet` seconds."""
        began = time.monotonic()
        while time.monotonic() - max(began, self.changed_at) < quiet or not all(
            _at_rest(pod) or node_of(pod) in dead_nodes for pod in self.all()
        ):
            if time.monotonic() - began > _PATIENCE:
                raise UserError(
                    "The sandbox's pods did not stop changing. Run this again on a less busy machine."
                )
            meanwhile()
            time.sleep(0.1)

    def _changed(self, before: Json | None, after: Json | None) -> None:
        if not (before and after) or _state(before) != _state(after):
            self.changed_at = time.monotonic()

    def _follow(self, cluster: Cluster) -> None:
        try:
            while True:
                self._store.follow(cluster)
        except ClusterError:
            return  # the sandbox has ended


def is_copy(pod: Json) -> bool:
    return bool(dig(pod, "metadata", "annotations", COPY_ANNOTATION))


def is_unschedulable(pod: Json) -> bool:
    return not node_of(pod) and dig(condition(pod, "PodScheduled"), "status") == "False"


def _at_rest(pod: Json) -> bool:
    if is_terminating(pod):
        return False
    if node_of(pod):
        return is_copy(pod) or pod["status"]["phase"] == "Running"
    return is_unschedulable(pod) or pod["spec"]["schedulerName"] != "default-scheduler"


def _state(pod: Json) -> tuple[object, ...]:
    return node_of(pod), pod["status"]["phase"], is_terminating(pod), is_unschedulable(pod)
