"""A collection of the cluster kept current in memory, so that many pods can read it many times a second."""

import contextlib
import threading

from node_topology.kube.cluster import Cluster, ClusterError
from node_topology.names import Json


class Mirror:
    def __init__(self, cluster: Cluster, path: str, stopped: threading.Event) -> None:
        self._objects: dict[tuple[str, str], Json] = {}
        self._seen: dict[str, Json] = {}
        threading.Thread(target=self._follow, args=(cluster, path, stopped), daemon=True).start()

    def get(self, namespace: str, name: str) -> Json | None:
        return self._objects.get((namespace, name))

    def all(self) -> list[Json]:
        return list(self._objects.values())

    def ever(self) -> list[Json]:
        """Those that have gone too, each as it was last seen, oldest first."""
        return list(self._seen.values())

    def _follow(self, cluster: Cluster, path: str, stopped: threading.Event) -> None:
        while not stopped.wait(0.1):
            with contextlib.suppress(ClusterError, OSError):
                listing = cluster.get(path)
                self._objects = {_key(item): item for item in listing["items"]}
                self._seen |= {item["metadata"]["uid"]: item for item in listing["items"]}
                for event in cluster.watch(path, listing["metadata"]["resourceVersion"]):
                    if event["type"] == "ERROR":
                        break
                    self._seen[event["object"]["metadata"]["uid"]] = event["object"]
                    if event["type"] == "DELETED":
                        self._objects.pop(_key(event["object"]), None)
                    else:
                        self._objects[_key(event["object"])] = event["object"]


def _key(item: Json) -> tuple[str, str]:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]
