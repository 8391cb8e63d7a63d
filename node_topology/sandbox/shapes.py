"""Synthetic clusters: the labels and taints that each distribution gives its nodes, on made-up machines."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..names import CONTROL_PLANE_LABEL, HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL, Json
from .programs import KUBERNETES_VERSION

DEFAULT = "kubeadm"
_ROLE = "node-role.kubernetes.io/"


def node(
    name: str,
    *,
    cpu: str | int = 64,
    memory: str = "256Gi",
    labels: Mapping[str, str] | None = None,
    taints: Iterable[Json | str] = (),
    devices: Mapping[str, str | int] | None = None,
    pods: int = 110,
) -> Json:
    """A Ready Linux node. A taint is an object, or `key[=value]:Effect` as kubectl takes it."""
    room = {"cpu": cpu, "memory": memory, "pods": pods, "ephemeral-storage": "500Gi", **(devices or {})}
    usual = {HOSTNAME_LABEL: name, OS_LABEL: "linux", "kubernetes.io/arch": "amd64"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**usual, **(labels or {})}},
        "spec": {"taints": [_taint(taint) if isinstance(taint, str) else taint for taint in taints]},
        "status": {
            "capacity": {key: str(value) for key, value in room.items()},
            "allocatable": {key: str(value) for key, value in room.items()},
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "nodeInfo": {"kubeletVersion": f"v{KUBERNETES_VERSION}"},
        },
    }


def _taint(text: str) -> Json:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect, **({"value": value} if value else {})}


def _servers(labels: Mapping[str, str], *taints: str, prefix: str = "cp", count: int = 3) -> list[Json]:
    return [
        node(f"{prefix}-{number}", cpu=16, memory="64Gi", labels=labels, taints=taints)
        for number in range(1, count + 1)
    ]


def _workers(labels: Mapping[str, str] | None = None, *, prefix: str = "worker", **more: Any) -> list[Json]:
    return [node(f"{prefix}-{number}", labels=labels, **more) for number in (1, 2, 3)]


def _zoned(nodes: list[Json]) -> list[Json]:
    for index, each in enumerate(nodes):
        each["metadata"]["labels"][ZONE_LABEL] = f"zone-{'abc'[index % 3]}"
    return nodes


_KUBEADM = {CONTROL_PLANE_LABEL: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""}
_SHUT = f"{CONTROL_PLANE_LABEL}:NoSchedule"
_RANCHER = {CONTROL_PLANE_LABEL: "true", _ROLE + "etcd": "true"}
_OPENSHIFT = {CONTROL_PLANE_LABEL: "", _ROLE + "master": ""}

SHAPES: dict[str, list[Json]] = {
    "kubeadm": _servers(_KUBEADM, _SHUT) + _workers(),
    "kubeadm-small": _servers(_KUBEADM, _SHUT, count=1) + _workers()[:2],
    "kubeadm-untainted": _servers(_KUBEADM) + _workers(),
    "single": [node("node-1", labels={CONTROL_PLANE_LABEL: ""})],
    "single-tainted": [node("node-1", labels=_KUBEADM, taints=[_SHUT])],
    "k3s": _servers(_RANCHER, "CriticalAddonsOnly=true:NoExecute") + _workers(),
    "rke2": _servers(_RANCHER, _SHUT, f"{_ROLE}etcd:NoExecute") + _workers({_ROLE + "worker": "true"}),
    "rke1": _servers(
        {_ROLE + "controlplane": "true", _ROLE + "etcd": "true"},
        f"{_ROLE}controlplane=true:NoSchedule",
        f"{_ROLE}etcd=true:NoExecute",
    )
    + _workers({_ROLE + "worker": "true"}),
    "microk8s": _servers({"node.kubernetes.io/microk8s-controlplane": "microk8s-controlplane"})
    + _workers({"node.kubernetes.io/microk8s-worker": "microk8s-worker"}),
    "openshift": _servers(_OPENSHIFT, f"{_ROLE}master:NoSchedule") + _workers({_ROLE + "worker": ""}),
    "openshift-compact": _workers({**_OPENSHIFT, _ROLE + "worker": ""}, prefix="cp"),
    "eks": _zoned(_workers({"eks.amazonaws.com/nodegroup": "general"})),
    "gke": _zoned(_workers({"cloud.google.com/gke-nodepool": "default-pool"})),
    "aks": _zoned(
        _servers(
            {"kubernetes.azure.com/mode": "system", "agentpool": "system"},
            "CriticalAddonsOnly=true:NoSchedule",
            prefix="system",
        )
        + _workers({"kubernetes.azure.com/mode": "user", "agentpool": "user"})
    ),
    "gpu": _servers(_KUBEADM, _SHUT)
    + _workers()[:2]
    + [
        node(
            "gpu-1",
            labels={"nvidia.com/gpu.present": "true", "nvidia.com/gpu.product": "NVIDIA-L40S"},
            taints=["nvidia.com/gpu=present:NoSchedule"],
            devices={"nvidia.com/gpu": 1},
        )
    ],
}
