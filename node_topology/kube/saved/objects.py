"""Gives each saved object its kind, and makes text of what YAML took for a number."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ...names import Json
from .. import kinds
from ..text import text
from .documents import DocumentEnd, ListItem, Unreadable

KINDS = (
    kinds.NODE, kinds.POD, kinds.CLAIM, kinds.VOLUME, kinds.STORAGE_CLASS, kinds.CSI_NODE, kinds.NAMESPACE,
    kinds.CONFIG_MAP, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.JOB, kinds.EVENT,
)  # fmt: skip
"""Those that bear on a report."""

_BY_NAME = {kind.name.lower(): kind for kind in KINDS}
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_NODE_SPEC = ("taints", "podCIDR", "providerID", "unschedulable")
_NODE_STATUS = ("allocatable", "nodeInfo", "capacity")


class NotObjects(Unreadable):
    """The file is whole, but it holds something else."""


def objects(pieces: Iterator[ListItem | DocumentEnd], otherwise: str | None) -> Iterator[Json]:
    """`otherwise` is the kind of an object that shows none. Without it, one with no namespace is a Node."""
    waiting: list[Json] = []  # items that only the list's kind, which may come last, can tell apart
    empty = True
    for piece in pieces:
        empty = False
        listed = str(piece.head.get("kind") or "").removesuffix("List")
        if isinstance(piece, ListItem) or not piece.was_list:
            for item in _unwrapped(piece.value if isinstance(piece, ListItem) else piece.head):
                if listed and "apiVersion" in piece.head:
                    item.setdefault("apiVersion", piece.head["apiVersion"])
                if kind := item.get("kind") or listed or _kind_by_shape(item):
                    yield _checked(item, kind)
                else:
                    waiting.append(_named(item))
        if isinstance(piece, DocumentEnd):
            for item in waiting:
                by_scope = "Unknown" if item["metadata"].get("namespace") else "Node"
                yield _checked(item, listed or otherwise or by_scope)
            waiting.clear()
    if empty:
        raise NotObjects("it is empty")


def _unwrapped(value: Any) -> Iterator[Json]:
    """The object itself or, from a list inside a list such as `jq -s` makes, its items."""
    if not isinstance(value, dict):
        raise NotObjects(f"it holds {str(value)[:40]!r}, which is not an object")
    if value.get("kind") == "Status":
        raise NotObjects(f"it is the API server's refusal: {value.get('message')}")
    if value.get("kind") == "Table":
        raise NotObjects("it is a table, which has no taints or requests")
    if "items" in value and isinstance(value["items"], list | None):
        for item in value["items"] or ():
            yield from _unwrapped(item)
    else:
        yield value


def _kind_by_shape(item: Json) -> str | None:
    """The API server leaves `kind` off the items of a list."""
    spec, status = (part if isinstance(part := item.get(key), dict) else {} for key in ("spec", "status"))
    if "containers" in spec or ("nodeName" in spec and spec.keys().isdisjoint(("attacher", "driver"))):
        return "Pod"
    if "template" in spec and ("strategy" in spec or "podManagementPolicy" in spec):
        return "Deployment" if "strategy" in spec else "StatefulSet"
    if "accessModes" in spec:
        return "PersistentVolume" if "capacity" in spec else "PersistentVolumeClaim"
    if any(key in spec for key in _NODE_SPEC) or any(key in status for key in _NODE_STATUS):
        return "Node"
    if "drivers" in spec:
        return "CSINode"
    if "provisioner" in item:
        return "StorageClass"
    if "finalizers" in spec:
        return "Namespace"
    return "ConfigMap" if "data" in item and "type" not in item else None


def _named(item: Json) -> Json:
    metadata = item.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str | int):
        keys = ", ".join(list(item)[:4]) or "none"
        raise NotObjects(
            f"it is cut off or is not Kubernetes objects: one has no metadata.name (keys: {keys})"
        )
    return item


def _checked(item: Json, kind: object) -> Json:
    name = _named(item)["metadata"]["name"]
    item["kind"] = _kind(str(kind), str(item.get("apiVersion") or ""))
    if item["kind"].lower() in _BY_NAME:
        try:
            _refuse_snake_case(item)
            _tidy(item)
        except (AttributeError, TypeError):
            raise Unreadable(f"the {kind} {name} has a field of the wrong type") from None
    return item


@lru_cache(maxsize=256)
def _kind(kind: str, api_version: str) -> str:
    """`pod` is Pod. Another API group's `Node`, such as Longhorn's, keeps its group and so is no node."""
    if not _KIND.fullmatch(kind := kind.strip()):
        raise Unreadable(f"an object has the kind {kind[:40]!a}, and a kind is plain letters and digits")
    if not (known := _BY_NAME.get(kind.lower())):
        return kind
    group = api_version.rpartition("/")[0]
    return known.name if group in ("", known.group) else f"{kind}.{group}"


def _refuse_snake_case(item: Json) -> None:
    """Python's client and Terraform write `node_name`. Read as it is, every pod would seem Pending."""
    keys = (*item["metadata"], *(item.get("spec") or ()), *(item.get("status") or ()), *item)
    if "_" in "".join(keys) and (key := next((key for key in keys if "_" in key.strip("_")), None)):
        raise Unreadable(
            f"the {item['kind']} {item['metadata']['name']} has fields in snake_case, such as {key[:40]}, "
            "where Kubernetes has camelCase"
        )


def _tidy(item: Json) -> None:
    """In place: names, labels, taints and conditions become the text that the API holds."""
    metadata, spec = item["metadata"], item.get("spec") or {}
    _as_text(metadata, "name", "namespace")
    _as_text(metadata.get("labels") or {})
    for condition in (item.get("status") or {}).get("conditions") or ():
        if isinstance(condition.get("status"), bool):
            condition["status"] = str(condition["status"])
    if item["kind"] == "Pod":
        _as_text(spec, "nodeName")
        _as_text(spec.get("nodeSelector") or {})
        for toleration in spec.get("tolerations") or ():
            _as_text(toleration, "key", "value")
    elif item["kind"] == "Node":
        _as_text(metadata.get("annotations") or {})
        if isinstance(cordoned := spec.get("unschedulable"), str):
            spec["unschedulable"] = cordoned.lower() in ("true", "yes", "on")
        for taint in spec.get("taints") or ():
            _as_text(taint)
            if not taint.get("timeAdded"):
                taint.pop("timeAdded", None)


def _as_text(mapping: Json, *keys: str) -> None:
    for key in keys or mapping.keys():
        if type(value := mapping.get(key, "")) is not str:
            mapping[key] = text(value)
