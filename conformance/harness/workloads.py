"""Pods reduced to what must agree between two clusters: names, labels, requests and placement."""

import re
from collections.abc import Iterable

from node_topology.names import Json
from node_topology.scheduler import scheduling

PLACEMENT = ("affinity", "tolerations", "nodeSelector", "topologySpreadConstraints", "priorityClassName")
# Hashes, ids and versions, and LeaderWorkerSet's subgroups, which KServe makes as large as the group.
_INCIDENTAL = re.compile(r"hash$|uid$|generation$|group-key$|subgroup-index$|/version$|^helm\.sh/")


def name_of(pod: Json) -> str:
    """`namespace/name`, of the pod if its name is stable, else of its Deployment, DaemonSet or Job."""
    metadata = pod["metadata"]
    owner = metadata["ownerReferences"][0]
    names = {"ReplicaSet": owner["name"].rpartition("-")[0], "DaemonSet": owner["name"], "Job": owner["name"]}
    return f"{metadata['namespace']}/{names.get(owner['kind'], metadata['name'])}"


def placement(pod: Json) -> Json:
    found = {key: pod["spec"][key] for key in PLACEMENT if pod["spec"].get(key)}
    if pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet":
        del found["affinity"]  # its controller pins each pod to a node this way
    return found


def summaries(pods: Iterable[Json]) -> dict[str, Json]:
    """By name. Of several pods of one workload, the last."""
    return {
        name_of(pod): {
            "labels": {
                key: value
                for key, value in pod["metadata"]["labels"].items()
                if not _INCIDENTAL.search(key) and value != "Helm"
            },
            "requests": scheduling.pod_requests(pod["spec"]),
            "qos": pod["status"]["qosClass"],
            **placement(pod),
        }
        for pod in pods
    }
