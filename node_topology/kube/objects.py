"""Reads and builds the parts that all Kubernetes objects share."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from ..names import Json


def pruned(fields: Mapping[str, Any]) -> Json:
    """Without the fields that are unset or empty."""
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [], ())}


def dig(value: Any, *path: str | int) -> Any:
    """What is at a path of keys and indexes, or None where it leads nowhere or through anything else."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    return value


def digest(value: object) -> str:
    """Anything that JSON cannot hold, such as a Pulumi output, counts as null."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=lambda _: None).encode()).hexdigest()[:16]


def labels_of(item: Json) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations_of(item: Json) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def taints_of(node: Json) -> list[Json]:
    return (node.get("spec") or {}).get("taints") or []


def condition(item: Json, kind: str) -> Json | None:
    conditions: list[Json] = (item.get("status") or {}).get("conditions") or []
    return next((found for found in conditions if found.get("type") == kind), None)


def holds(item: Json, kind: str) -> bool:
    """Whether that condition is true."""
    return str((condition(item, kind) or {}).get("status")) == "True"


def is_ready(item: Json) -> bool:
    return holds(item, "Ready")


def is_finished(pod: Json) -> bool:
    """A finished pod holds nothing on its node."""
    return (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")


def is_terminating(item: Json) -> bool:
    return bool(item["metadata"].get("deletionTimestamp"))


def controller_of(item: Json) -> Json | None:
    """The owner reference of the object's controller, or else of its first owner."""
    owners: list[Json] = item["metadata"].get("ownerReferences") or []
    return next((owner for owner in owners if owner.get("controller")), owners[0] if owners else None)


def workload_of(pod: Json) -> tuple[str, str]:
    """The kind and name of what keeps the pod running: for a ReplicaSet's pod, the Deployment."""
    owner = controller_of(pod) or {"kind": "Pod", "name": pod["metadata"]["name"]}
    kind, name = owner.get("kind", ""), owner.get("name", "")
    if kind == "ReplicaSet" and (revision := labels_of(pod).get("pod-template-hash")):
        return "Deployment", name.removesuffix(f"-{revision}")
    return kind, name


def replicas_of(controller: Json) -> int:
    """How many pods a Deployment, a StatefulSet, a CloudNativePG Cluster or the like asks for."""
    spec = controller.get("spec") or {}
    return int(next((spec[key] for key in ("replicas", "instances") if spec.get(key) is not None), 1))


def key_of(item: Json) -> tuple[str, str]:
    """Its namespace, which is empty for a cluster-wide object, and its name."""
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def node_of(pod: Json) -> str | None:
    """None until the scheduler has bound it."""
    return (pod.get("spec") or {}).get("nodeName") or None
