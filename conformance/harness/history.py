"""Every object that a collection has held, such as the pods of a hook that Helm has since deleted."""

import contextlib
import threading

from node_topology.kube.cluster import Cluster, ClusterError
from node_topology.names import Json


class History:
    def __init__(self, cluster: Cluster, path: str, stopped: threading.Event) -> None:
        self._seen: dict[str, Json] = {}
        threading.Thread(target=self._follow, args=(cluster, path, stopped), daemon=True).start()

    def ever(self) -> list[Json]:
        """Each as it was last seen, oldest first."""
        return list(self._seen.values())

    def _follow(self, cluster: Cluster, path: str, stopped: threading.Event) -> None:
        while not stopped.wait(0.1):
            with contextlib.suppress(ClusterError, OSError):
                listing = cluster.get(path)
                self._seen |= {item["metadata"]["uid"]: item for item in listing["items"]}
                for event in cluster.watch(path, listing["metadata"]["resourceVersion"]):
                    if event["type"] == "ERROR":
                        break
                    self._seen[event["object"]["metadata"]["uid"]] = event["object"]
