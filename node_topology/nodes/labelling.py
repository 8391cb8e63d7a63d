"""Brings nodes' labels and taints to what the policy wants, and touches nothing that others set.

It works in two steps, so that no pod is ever shut out. `open` adds labels and lifts taints, before the pods
change. `close` removes labels and adds taints, once they have.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from ..kube.cluster import ApiError, Cluster, ClusterError
from ..kube.kinds import NODE
from ..kube.objects import labels_of, taints_of
from ..names import CLASS_LABEL, FALLBACK_LABEL, INFERENCE, PLACE_PREFIX, Json, NodeClass
from . import fallback
from .published import PublishedPolicy
from .roles import OWNED_ANNOTATION, Owned

Step = Literal["open", "close", "both"]
Marks = Mapping[NodeClass, Json]
_ATTEMPTS = 5


def discover(cluster: Cluster) -> list[Json]:
    nodes = list(cluster.items(NODE.path()))
    if not nodes:
        raise ClusterError(f"The cluster at {cluster.server} has no nodes. Add one, or name another cluster.")
    return nodes


def after(nodes: list[Json], policy: PublishedPolicy, marks: Marks, step: Step) -> list[Json]:
    """The nodes as they will be after the step. One that does not change is the same object."""
    return [marked(node, wanted, step) for node, wanted in _wanted(nodes, policy, marks)]


def changes(before: Iterable[Json], later: Iterable[Json]) -> dict[str, str]:
    """What differs, in words, by node."""
    return {
        new["metadata"]["name"]: _describe(old, new)
        for old, new in zip(before, later, strict=True)
        if old is not new
    }


def apply(cluster: Cluster, policy: PublishedPolicy, marks: Marks, step: Step) -> None:
    pairs = _wanted(discover(cluster), policy, marks)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda pair: _patch(cluster, pair[0], pair[1], step), pairs))


def marked(node: Json, wanted: Json, step: Step) -> Json:
    """The node with the wanted `labels` and `taints`, and without those that we no longer want."""
    owned = Owned.of(node)
    labels = dict(labels_of(node))
    ours = {key: value for key, value in owned.labels.items() if labels.get(key) == value}
    displaced = {key: value for key, value in owned.displaced.items() if key in ours}
    for key, value in wanted.get("labels", {}).items():
        if labels.get(key) != value:
            if key in labels and key not in ours:
                displaced[key] = labels[key]
            labels[key] = ours[key] = value
    if step != "open":
        for key in ours.keys() - wanted.get("labels", {}).keys():
            del ours[key], labels[key]
            if key in displaced:
                labels[key] = displaced.pop(key)

    asked = {_identity(taint): taint for taint in wanted.get("taints", ())}
    taints = [
        taint
        for taint in taints_of(node)
        if _identity(taint) not in owned.taints or _same(taint, asked.get(_identity(taint)))
    ]
    present = set(map(_identity, taints))
    added = [] if step == "open" else [taint for key, taint in asked.items() if key not in present]
    taints += added
    record = Owned(
        ours, displaced, tuple(sorted({*present.intersection(owned.taints), *map(_identity, added)}))
    )

    if (labels, taints, record.text()) == (labels_of(node), taints_of(node), owned.text()):
        return node
    metadata = {**node["metadata"], "labels": labels, "annotations": {OWNED_ANNOTATION: record.text()}}
    return {**node, "metadata": metadata, "spec": {**(node.get("spec") or {}), "taints": taints}}


def _wanted(nodes: list[Json], policy: PublishedPolicy, marks: Marks) -> list[tuple[Json, Json]]:
    classes = policy.classify(nodes).by_node
    workers = [node for node in nodes if classes[node["metadata"]["name"]] == INFERENCE]
    members = fallback.chosen(workers, policy.pools) if marks and policy.enforcement == "bounded" else ()

    def of(name: str) -> Json:
        wanted = marks.get(node_class, {}) if (node_class := classes[name]) else {}
        own = {FALLBACK_LABEL: "true"} if name in members else {}
        for model, kept in policy.kept.items() if marks else ():
            if name in kept.places:
                own[PLACE_PREFIX + model] = kept.places[name]
        return {**wanted, "labels": {**wanted.get("labels", {}), **own}} if own else wanted

    return [(node, of(node["metadata"]["name"])) for node in nodes]


def _patch(cluster: Cluster, node: Json, wanted: Json, step: Step) -> None:
    path = NODE.path(name=node["metadata"]["name"])
    for attempts_left in reversed(range(_ATTEMPTS)):
        if (new := marked(node, wanted, step)) is node:
            return
        old_labels, new_labels = labels_of(node), labels_of(new)
        labels = {key: new_labels.get(key) for key in _differing(old_labels, new_labels)}
        patch: Json = {"metadata": {"labels": labels, "annotations": new["metadata"]["annotations"]}}
        if taints_of(new) != taints_of(node):
            # A patch replaces the whole list, so it must fail if anyone has changed the node since.
            patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
            patch["spec"] = {"taints": taints_of(new)}
        try:
            cluster.patch(path, patch)
            return
        except ApiError as error:
            if error.status not in (404, 409) or not attempts_left:
                raise
        if (current := cluster.find(path)) is None:
            return  # the node has left
        node = current


def _describe(old: Json, new: Json) -> str:
    before, later = labels_of(old), labels_of(new)
    parts = [
        f"{'' if key == CLASS_LABEL else key + ' '}{before.get(key, 'none')} -> {later.get(key, 'none')}"
        for key in _differing(before, later)
    ]
    parts += [f"gains taint {_identity(taint)}" for taint in taints_of(new) if taint not in taints_of(old)]
    parts += [f"loses taint {_identity(taint)}" for taint in taints_of(old) if taint not in taints_of(new)]
    return ", ".join(parts) or "keeps what was set by hand"


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def _identity(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"


def _same(taint: Json, wanted: Json | None) -> bool:
    return wanted is not None and taint.get("value", "") == wanted.get("value", "")
