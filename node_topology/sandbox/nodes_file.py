"""Nodes from anywhere, made fit to register in a sandbox."""

from collections import Counter
from collections.abc import Iterable

from ..errors import UserError, listed
from ..names import Json
from ..nodes.roles import OWNED_ANNOTATION

_READY = {"type": "Ready", "status": "True", "reason": "KubeletReady"}


def registrable(nodes: Iterable[Json]) -> list[Json]:
    """Only what scheduling reads. With no address kept, nothing in the sandbox can dial a real machine."""
    kept = [_stripped(node) for node in nodes]
    names = Counter(node["metadata"]["name"] for node in kept)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise UserError(f"These nodes are given twice: {listed(repeated)}. Give each once.")
    return kept


def _stripped(node: Json) -> Json:
    metadata, spec, status = (node.get(part) or {} for part in ("metadata", "spec", "status"))
    if not metadata.get("name"):
        raise UserError("A node has no metadata.name. Save nodes with `kubectl get nodes -o json`.")
    room = status.get("allocatable") or status.get("capacity") or {}
    conditions = [
        {key: condition[key] for key in ("type", "status", "reason") if key in condition}
        for condition in status.get("conditions") or ()
    ]
    owned = (metadata.get("annotations") or {}).get(OWNED_ANNOTATION)
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": metadata["name"],
            "labels": metadata.get("labels") or {},
            "annotations": {OWNED_ANNOTATION: owned} if owned else {},
        },
        "spec": {key: spec[key] for key in ("taints", "unschedulable") if spec.get(key)},
        "status": {
            "capacity": status.get("capacity") or room,
            "allocatable": room,
            "conditions": conditions or [_READY],
            "nodeInfo": status.get("nodeInfo") or {},
        },
    }
