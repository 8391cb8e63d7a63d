"""Mends what saving or typing does to an object: a kind left out, text that YAML took for a number."""

import unicodedata
from functools import lru_cache
from typing import Any

from ..names import Json

_KINDS = {
    kind.lower(): kind
    for kind in (
        "Node",
        "Pod",
        "PersistentVolumeClaim",
        "PersistentVolume",
        "StorageClass",
        "Namespace",
        "ConfigMap",
    )
}
_NODE_SPEC = ("taints", "podCIDR", "providerID", "unschedulable")
_NODE_STATUS = ("allocatable", "nodeInfo", "capacity")


@lru_cache(maxsize=256)
def kind_meant(kind: str, api_version: str) -> str:
    """`pod` is Pod. Another API group's `Node`, such as Longhorn's, keeps its group and so is no node."""
    known = _KINDS.get("".join(filter(str.isalpha, unicodedata.normalize("NFKC", kind))).lower())
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if known and group not in ("", "storage.k8s.io") else known or kind


def kind_by_shape(item: Json) -> str | None:
    """The API server leaves `kind` off the items of a list."""
    spec, status = (part if isinstance(part := item.get(key), dict) else {} for key in ("spec", "status"))
    if "containers" in spec or "nodeName" in spec:
        return "Pod"
    if "accessModes" in spec:
        return "PersistentVolume" if "capacity" in spec else "PersistentVolumeClaim"
    if any(key in spec for key in _NODE_SPEC) or any(key in status for key in _NODE_STATUS):
        return "Node"
    if "provisioner" in item:
        return "StorageClass"
    if "finalizers" in spec:
        return "Namespace"
    return "ConfigMap" if "data" in item and "type" not in item else None


def tidy(item: Json) -> None:
    """In place: names, labels and a node's taints and conditions become the text that the API holds."""
    metadata = item["metadata"]
    _as_text(metadata, "name", "namespace")
    _as_text(metadata.get("labels") or {})
    if item["kind"] == "Pod":
        spec = item.get("spec") or {}
        _as_text(spec, "nodeName")
        _as_text(spec.get("nodeSelector") or {})
        for toleration in spec.get("tolerations") or ():
            _as_text(toleration, "key", "value")
    elif item["kind"] == "Node":
        _as_text(metadata.get("annotations") or {})
        spec = item.get("spec") or {}
        if isinstance(cordoned := spec.get("unschedulable"), str):
            spec["unschedulable"] = cordoned.lower() in ("true", "yes", "on")
        for taint in spec.get("taints") or ():
            _as_text(taint)
            if not taint.get("timeAdded"):
                taint.pop("timeAdded", None)
        for condition in (item.get("status") or {}).get("conditions") or ():
            if isinstance(condition.get("status"), bool):
                condition["status"] = str(condition["status"])


def text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def _as_text(mapping: Json, *keys: str) -> None:
    for key in keys or mapping.keys():
        if type(value := mapping.get(key, "")) is not str:
            mapping[key] = text(value)
