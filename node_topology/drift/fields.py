"""Which fields of an object are the stack's, read from the API server's own record in `managedFields`.

Whoever changes or removes a field takes it from the manager that set it. So the metadata alone shows an edit to
any field of any kind, with no default mistaken for one and no Secret's data read.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Final

from ..kube import kinds
from ..names import PROJECT, Json
from ..records.inventory import Item

MANAGER_ANNOTATION: Final = "pulumi.com/patchFieldManager"
_DEPLOYERS: Final = (PROJECT, "pulumi", "helm")
_PLACEMENT: Final = (
    *("nodeName", "nodeSelector", "nodeAffinity", "podAffinity", "podAntiAffinity"),
    *("tolerations", "topologySpreadConstraints", "priorityClassName"),
)

_Path = tuple[str, ...]


def is_ours(live: Json | None) -> bool:
    return live is not None and live["metadata"].get("annotations", {}).get(MANAGER_ANNOTATION) == PROJECT


def written(live: Json) -> str:
    """When Pulumi last changed it. Empty for an object of a Helm release."""
    entries = live["metadata"].get("managedFields", ())
    return next((one.get("time", "") for one in entries if one["manager"] == PROJECT), "")


def as_found(item: Item, live: Json) -> Item:
    """The item with the fields that Pulumi or Helm owns now. Controllers rotate a caBundle, so that is left out."""
    paths = (path for one in _entries(live) if one["manager"].startswith(_DEPLOYERS) for path in _paths(one))
    kept = {_text(path) for path in paths if path[-1] != "caBundle"}
    return replace(item, written=written(live), fields=tuple(sorted(kept)))


def differences(item: Item, live: Json) -> list[str]:
    """The fields that were changed, removed or added by hand. One inside another is not listed."""
    trusted = _trusted(live)
    held = set(map(_text, trusted))
    lost = {field for field in item.fields or () if field not in held and not _ignored(item, field)}
    found = lost | set(map(_text, _added(item, live, trusted)))
    return sorted(one for one in found if not any(_inside(one, other) for other in found - {one}))


def removal(item: Item, live: Json) -> Json:
    """The merge patch that removes what was added, which Pulumi and Helm would leave."""
    patch: Json = {}
    for *parents, last in _added(item, live, _trusted(live)):
        parent = patch
        for key in parents:
            parent = parent.setdefault(key, {})
        parent[last] = None
    return patch


def _added(item: Item, live: Json, trusted: set[_Path]) -> list[_Path]:
    """Additions are others' business, except those that move pods or change who may call."""
    found = set()
    for path in {path for one in _entries(live) for path in _paths(one)} - trusted:
        if path[0] != "spec" or _ignored(item, _text(path)):
            continue
        if depth := next((n for n, key in enumerate(path, 1) if key in _PLACEMENT), 0):
            found.add(path[:depth])
        elif item.kind == kinds.SECURITY_POLICY and _text(path) not in (item.fields or ()):
            found.add(path)
    outermost = (path for path in found if not any(path[:n] in found for n in range(len(path))))
    return sorted(path for path in outermost if not any(key.startswith("[") for key in path))


def _trusted(live: Json) -> set[_Path]:
    """The fields of Pulumi, of Helm, and of the controllers that write the object's status, such as an HPA's."""
    every = live["metadata"].get("managedFields", ())
    controllers = {one["manager"] for one in every if one.get("subresource") == "status"}
    trusted = (*_DEPLOYERS, *(name for name in controllers if not name.startswith("kubectl")))
    return {path for one in _entries(live) if one["manager"].startswith(trusted) for path in _paths(one)}


def _entries(live: Json) -> list[Json]:
    return [one for one in live["metadata"].get("managedFields", ()) if one.get("subresource") != "status"]


def _paths(entry: Json) -> Iterator[_Path]:
    def walk(fields: Json, path: _Path) -> Iterator[_Path]:
        for key, inner in fields.items():
            here = path if key == "." else (*path, _step(key))
            yield from walk(inner, here) if inner else [here]

    return walk(entry.get("fieldsV1") or {}, ())


@cache
def _step(key: str) -> str:
    """`f:image` is a field, and `k:{"name":"main"}` an element of a list."""
    if key.startswith("k:"):
        return f"[{','.join(map(str, json.loads(key[2:]).values()))}]"
    return key[2:] if key.startswith("f:") else f"[{key[2:]}]"


def _text(path: _Path) -> str:
    return ".".join(path).replace(".[", "[")


def _inside(field: str, outer: str) -> bool:
    return field == outer or field.startswith((f"{outer}.", f"{outer}["))


def _ignored(item: Item, field: str) -> bool:
    """Pulumi's paths number a list's elements where these name them, so one element stands for the whole list."""
    paths = (one.replace('["', ".").replace('"]', "").partition("[")[0] for one in item.ignored)
    return any(path == "*" or _inside(field, path.removesuffix(".*")) for path in paths)
