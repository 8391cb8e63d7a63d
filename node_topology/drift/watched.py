"""The fields of an object that only the stack may change: its placement, and the rules of the gateways."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Final

from ..kube import kinds
from ..kube.kinds import Kind
from ..names import Json
from ..records.inventory import Item

WORKLOADS: Final = (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET)
_PLACED: Final = (*WORKLOADS, kinds.DATABASE, kinds.INFERENCE_SERVICE, kinds.LLM_SERVICE, kinds.ENVOY_PROXY)
_PLACEMENT: Final = (
    *(
        "affinity",
        "nodeName",
        "nodeSelector",
        "tolerations",
        "topologySpreadConstraints",
        "priorityClassName",
    ),
)
_GATEWAY_GROUPS: Final = (kinds.GATEWAY.group, kinds.SECURITY_POLICY.group, kinds.AI_ROUTE.group)
_DIGEST: Final = "digest"


def digest(value: object) -> str:
    """Anything that JSON cannot hold, such as a Pulumi output, counts as null."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=lambda _: None).encode()).hexdigest()[:16]


def is_watched(item: Item) -> bool:
    return (
        item.kind in WORKLOADS if item.release else item.kind in _PLACED or item.kind.group in _GATEWAY_GROUPS
    )


def version(live: Json) -> str:
    return f"{live['metadata'].get('uid', '')}/{live['metadata'].get('generation', '')}"


def fields(kind: Kind, live: Json) -> dict[str, Any]:
    spec = live.get("spec") or {}
    if kind in _PLACED:
        return dict(_placement(spec, "/spec"))
    return {"/spec": spec} if kind == kinds.SECURITY_POLICY else {_DIGEST: digest(spec)}


def as_found(item: Item, live: Json) -> Item:
    """The item with what the object has now, defaults and admission's additions included."""
    if not is_watched(item):
        return replace(item, version=version(live))
    counted = item.kind in WORKLOADS and item.kind != kinds.DAEMON_SET
    replicas = (live.get("spec") or {}).get("replicas") if counted else 0
    found = fields(item.kind, live)
    return replace(item, version=version(live), watched=found, replicas=1 if replicas is None else replicas)


def differences(item: Item, live: Json) -> list[str]:
    """The names of the watched fields that are no longer as the stack left them."""
    before, now = item.watched or {}, fields(item.kind, live)
    pointers = [key for key in sorted(before.keys() | now.keys()) if before.get(key) != now.get(key)]
    return list(dict.fromkeys("spec" if key == _DIGEST else key.rpartition("/")[2] for key in pointers))


def restoring(item: Item, live: Json) -> Json:
    """The merge patch that puts the watched fields back, and removes what has been added to them."""
    now = {key: value for key, value in fields(item.kind, live).items() if key != _DIGEST}
    before = {key: value for key, value in (item.watched or {}).items() if key != _DIGEST}
    if item.replicas and live["spec"].get("replicas") == 0:
        before["/spec/replicas"] = item.replicas
    patch: Json = {}
    for pointer in before.keys() | now.keys():
        if before.get(pointer) != now.get(pointer):
            *parents, last = pointer.split("/")[1:]
            parent = patch
            for key in parents:
                parent = parent.setdefault(key, {})
            parent[last] = _replacing(now.get(pointer), before.get(pointer))
    return patch


def _replacing(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _replacing(old.get(key), new.get(key)) for key in old.keys() | new.keys()}


def _placement(spec: Mapping[str, Any], pointer: str) -> Iterator[tuple[str, Any]]:
    for key, value in spec.items():
        if key in _PLACEMENT and value:
            yield f"{pointer}/{key}", value
        elif isinstance(value, dict) and key not in ("metadata", "selector"):
            yield from _placement(value, f"{pointer}/{key}")
