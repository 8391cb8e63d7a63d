"""The install's own record in the cluster, and the namespaces that it made.

The record says which stack installed which services. It is written before they are, so that the next run can
tell our own cert-manager, even a half-installed one, from somebody else's.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Final, Self

from ..errors import UserError
from ..kube import kinds
from ..kube.cluster import Cluster
from ..kube.objects import annotations_of, is_terminating
from ..names import DATABASE, PROJECT, Json
from ..nodes import published

NAMESPACE: Final = "kube-system"
NAME: Final = "node-topology-install"
PATH: Final = kinds.CONFIG_MAP.path(NAMESPACE, NAME)
_CREATED_ANNOTATION: Final = "node-topology/created"
ADOPT_VARIABLE: Final = "NODE_TOPOLOGY_ADOPT"
VERSION: Final = 3
"""Of the record and the inventory. The first two were stored without one."""


def check_version(config_map: Json) -> None:
    if (version := int((config_map.get("data") or {}).get("version", 2))) > VERSION:
        raise UserError(
            f"A newer release wrote the ConfigMap {NAMESPACE}/{config_map['metadata']['name']}, in version "
            f"{version} of its format. Upgrade pulumi-node-topology, and run the command again."
        )


@dataclass(frozen=True)
class Record:
    stack: str = ""
    services: tuple[str, ...] = ()
    """The settings keys of the services, and `namespace/name` of the releases, that the stack has begun."""
    finished: tuple[str, ...] = ()
    """Those of them that an `up` has brought to its end."""
    fingerprint: str = ""
    """Of the platform's pods, as that `up` left them."""

    @property
    def releases(self) -> list[str]:
        return [name for name in self.services if "/" in name]

    @classmethod
    def read(cls, cluster: Cluster) -> Self:
        config_map = cluster.find(PATH) or {}
        check_version(config_map)
        data = config_map.get("data") or {}
        services, finished = (tuple(data.get(key, "").split()) for key in ("services", "finished"))
        return cls(data.get("stack", ""), services, finished, data.get("fingerprint", ""))

    def write(self, cluster: Cluster) -> None:
        data = {
            "version": str(VERSION),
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
    """Those that are gone, or are being deleted."""
    found = {name: cluster.find(kinds.NAMESPACE.path(name=name)) for name in wanted}
    return [name for name, live in found.items() if not live or is_terminating(live)]


def create_namespaces(cluster: Cluster, wanted: Mapping[str, Mapping[str, str]]) -> None:
    """Create those that are missing, with their labels. One that exists is left exactly as it is."""
    for name in missing_namespaces(cluster, wanted):
        metadata = {"name": name, "labels": wanted[name], "annotations": {_CREATED_ANNOTATION: PROJECT}}
        cluster.create(kinds.NAMESPACE.path(), {"metadata": metadata})


def removable_namespaces(cluster: Cluster, kept: Collection[str]) -> list[str]:
    """API paths of those that we created, except `kept` and one that still holds somebody's volume."""
    ours = [
        namespace["metadata"]["name"]
        for namespace in cluster.items(kinds.NAMESPACE.path(), metadata_only=True)
        if _CREATED_ANNOTATION in annotations_of(namespace) and namespace["metadata"]["name"] not in kept
    ]
    return [kinds.NAMESPACE.path(name=name) for name in ours if not _holds_a_volume(cluster, name)]


def _holds_a_volume(cluster: Cluster, namespace: str) -> bool:
    claims = cluster.items(kinds.CLAIM.path(namespace), labels=f"cnpg.io/cluster!={DATABASE}")
    return any("deletionTimestamp" not in claim["metadata"] for claim in claims)
