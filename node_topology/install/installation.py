"""The install's own record in the cluster, and the namespaces that it made.

The record says which stack installed which services. It is written before they are, so that the next run can
tell our own cert-manager, even a half-installed one, from somebody else's.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Final, Self

from ..errors import UserError, listed
from ..kube import kinds
from ..kube.cluster import Cluster, ClusterError
from ..kube.objects import annotations_of
from ..names import DATABASE, PROJECT
from ..nodes import published

NAMESPACE: Final = "kube-system"
NAME: Final = "node-topology-install"
PATH: Final = kinds.CONFIG_MAP.path(NAMESPACE, NAME)
_CREATED_ANNOTATION: Final = "node-topology/created"
_DELETION_SECONDS: Final = 600


@dataclass(frozen=True)
class Record:
    stack: str = ""
    services: tuple[str, ...] = ()
    """The settings keys of the services, and `namespace/name` of the releases, that the stack has begun."""
    finished: tuple[str, ...] = ()
    """Those of them that an `up` has brought to its end."""
    fingerprint: str = ""
    """Of the platform's pods, as that `up` left them."""

    @classmethod
    def read(cls, cluster: Cluster) -> Self:
        data = (cluster.find(PATH) or {}).get("data") or {}
        services, finished = (tuple(data.get(key, "").split()) for key in ("services", "finished"))
        return cls(data.get("stack", ""), services, finished, data.get("fingerprint", ""))

    def write(self, cluster: Cluster) -> None:
        data = {
            "stack": self.stack,
            "services": " ".join(sorted(set(self.services))),
            "finished": " ".join(sorted(set(self.finished))),
            "fingerprint": self.fingerprint,
        }
        metadata = {"name": NAME, "namespace": NAMESPACE}
        cluster.apply(PATH, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})


def other_labeller(cluster: Cluster, owners: Collection[str | None]) -> str | None:
    """The stack that labels the nodes, in words, unless there is none or it is one of `owners`."""
    if stack := Record.read(cluster).stack:
        return f"the platform's stack {stack}"
    policy = cluster.find(published.PATH, metadata_only=True)
    owner = annotations_of(policy).get(published.OWNER_ANNOTATION) if policy else None
    return f"the stack {owner}" if owner and owner not in owners else None


def identity(cluster: Cluster) -> str:
    """What tells this cluster from every other, whatever its address and credentials."""
    return str(cluster.get(kinds.NAMESPACE.path(name="kube-system"))["metadata"]["uid"])


def wrong_cluster(expected: str, found: str) -> UserError:
    return UserError(
        f"This stack belongs to another cluster: its kube-system has the UID {expected}, this one's {found}. "
        "Nothing was changed. Point kubernetes:kubeconfig, kubernetes:context or KUBECONFIG at the stack's "
        "cluster, or run `pulumi stack init` to make a stack for this one."
    )


def missing_namespaces(cluster: Cluster, wanted: Iterable[str]) -> list[str]:
    return [name for name in wanted if not cluster.find(kinds.NAMESPACE.path(name=name))]


def create_namespaces(cluster: Cluster, wanted: Mapping[str, Mapping[str, str]]) -> None:
    """Create those that are missing, with their labels. One that exists is left exactly as it is."""
    for name in missing_namespaces(cluster, wanted):
        metadata = {"name": name, "labels": wanted[name], "annotations": {_CREATED_ANNOTATION: PROJECT}}
        cluster.create(kinds.NAMESPACE.path(), {"metadata": metadata})


def delete_namespaces(cluster: Cluster) -> None:
    """Delete those that we created, except one that still holds somebody's volume."""
    ours = [
        namespace["metadata"]["name"]
        for namespace in cluster.items(kinds.NAMESPACE.path(), metadata_only=True)
        if _CREATED_ANNOTATION in namespace["metadata"].get("annotations", {})
    ]
    delete(cluster, [kinds.NAMESPACE.path(name=name) for name in ours if not _holds_a_volume(cluster, name)])


def delete(cluster: Cluster, paths: list[str]) -> None:
    """Delete the objects, and wait until they have gone."""
    for path in paths:
        cluster.delete(path)
    deadline = time.monotonic() + _DELETION_SECONDS
    while paths := [path for path in paths if cluster.find(path)]:
        if time.monotonic() > deadline:
            raise ClusterError(
                f"Still being deleted: {listed(paths)}. Look at their finalizers, then run again."
            )
        time.sleep(0.25)


def _holds_a_volume(cluster: Cluster, namespace: str) -> bool:
    claims = cluster.items(kinds.CLAIM.path(namespace), labels=f"cnpg.io/cluster!={DATABASE}")
    return any("deletionTimestamp" not in claim["metadata"] for claim in claims)
