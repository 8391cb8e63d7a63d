"""A MutatingAdmissionPolicy that gives a node its class as it registers, by the rules of `roles` written in CEL.

It marks a node only where nobody else has set any of our labels or taints, and records that as `labelling` would.
"""

import json
from collections.abc import Iterable
from typing import Final

from ..kube.cluster import Cluster
from ..names import CLASSES, INFERENCE, OS_LABEL, PLATFORM, Json
from .labelling import Marks, marked
from .published import PublishedPolicy
from .roles import (
    OWNED_ANNOTATION,
    PLATFORM_KEYS,
    PLATFORM_VALUES,
    ROLE,
    ROLE_TAINTS,
    VIRTUAL_VALUES,
    NodeChoice,
)

GROUP: Final = "admissionregistration.k8s.io"
_text = json.dumps  # JSON's texts, lists and maps are CEL's too


def served_version(cluster: Cluster) -> str | None:
    for version in ("v1", "v1beta1"):
        resources = (cluster.find(f"/apis/{GROUP}/{version}") or {}).get("resources", ())
        if any(one["name"] == "mutatingadmissionpolicies" for one in resources):
            return version
    return None


def spec(policy: PublishedPolicy, marks: Marks) -> Json:
    records = {
        name: marked({"metadata": {}}, marks[name], "both")["metadata"]["annotations"][OWNED_ANNOTATION]
        for name in CLASSES
    }
    labels = sorted({key for name in CLASSES for key in marks[name]["labels"]})
    taints = sorted({taint["key"] for name in CLASSES for taint in marks[name]["taints"]})
    variables = {
        "labels": "object.metadata.?labels.orValue({})",
        "taints": "object.?spec.?taints.orValue([])",
        "old_labels": "oldObject.metadata.?labels.orValue({})",
        "old_taints": "oldObject.?spec.?taints.orValue([])",
        "record": f"object.metadata.?annotations[?{_text(OWNED_ANNOTATION)}].orValue('')",
        "owner": "".join(f"variables.record == {_text(records[name])} ? '{name}' : " for name in CLASSES)
        + "''",
        "unmarked": f"variables.record == '' && !{_text(labels)}.exists(key, key in variables.labels)"
        + f" && !variables.taints.exists(taint, taint.key in {_text(taints)})" * bool(taints),
        "wanted": _class_of(policy, "variables.labels", "variables.taints"),
        "before": _class_of(policy, "variables.old_labels", "variables.old_taints"),
        # kubeadm adds a node's role after it has registered. No other update is ours to change.
        "due": "(variables.unmarked || variables.owner != '') && variables.wanted != variables.owner && "
        "(oldObject == null || variables.before != variables.wanted)",
    }
    patches = [
        *(_when(f"variables.owner == '{name}'", _unmark(marks[name])) for name in CLASSES),
        _when("!has(object.metadata.labels)", [_patch("add", "/metadata/labels", "{}")]),
        _when("!has(object.metadata.annotations)", [_patch("add", "/metadata/annotations", "{}")]),
        *(_when(f"variables.wanted == '{name}'", _mark(marks[name], records[name])) for name in CLASSES),
    ]
    if taints:
        patches.append(f"[{_patch('add', '/spec/taints', _taints(marks, taints))}]")
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["nodes"],
    }
    expression = f"variables.due ? {' + '.join(patches)} : []"
    return {
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [rule]},
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
    }


def _class_of(policy: PublishedPolicy, labels: str, taints: str) -> str:
    def label(key: str, unset: str = "") -> str:
        return f"{labels}[?{_text(key)}].orValue({_text(unset)})"

    def has(role: str) -> str:
        return f"{_text(ROLE + role)} in {labels}"

    def selects(choice: NodeChoice) -> str:
        wanted = [f"{label(key, '-')} == {_text(value)}" for key, value in choice.node_selector.items()]
        return " && ".join(wanted) or "false"

    by_role = [f"{_text(key)} in {labels}" for key in PLATFORM_KEYS]
    by_role += [f"{label(key)}.lowerAscii() == {_text(value)}" for key, value in PLATFORM_VALUES]
    unfit = [f"{label(OS_LABEL, 'linux')}.lowerAscii() != 'linux'"]
    unfit += [f"{label(key)} == {_text(value)}" for key, value in VIRTUAL_VALUES]
    repels = (
        f"{taints}.exists(taint, taint.key in {_text(ROLE_TAINTS)} && taint.effect != 'PreferNoSchedule')"
    )
    worker = "''" if policy.inference else f"'{INFERENCE}'"
    cases = [
        *(
            (f"object.metadata.name in {_text(choice.nodes)}", f"'{name}'")
            for name, choice in ((PLATFORM, policy.platform), (INFERENCE, policy.inference))
            if choice.nodes
        ),
        (" || ".join(unfit), "''"),
        (selects(policy.platform), f"'{PLATFORM}'"),
        (selects(policy.inference), f"'{INFERENCE}'"),
        (has("arbiter"), "''"),
        (" || ".join(by_role), f"({repels} ? '' : {worker})" if policy.platform else f"'{PLATFORM}'"),
        (f"{has('etcd')} && !({has('worker')})", "''"),
    ]
    return "".join(f"({condition}) ? {result} : " for condition, result in cases) + worker


def _taints(marks: Marks, keys: list[str]) -> str:
    """The node's own taints, and those of its class."""
    ours = "".join(
        f"variables.wanted == '{name}' ? dyn({_text(marks[name]['taints'])}) : " for name in CLASSES
    )
    fields = "{'key': t.key, 'value': t.?value.orValue(''), 'effect': t.effect}"
    return (
        f"dyn(variables.taints.filter(t, !(t.key in {_text(keys)})).map(t, dyn({fields}))) + ({ours}dyn([]))"
    )


def _mark(marks: Json, record: str) -> list[str]:
    found = [_patch("add", _path("labels", key), _text(value)) for key, value in marks["labels"].items()]
    return [*found, _patch("add", _path("annotations", OWNED_ANNOTATION), _text(record))]


def _unmark(marks: Json) -> list[str]:
    paths = [*(_path("labels", key) for key in marks["labels"]), _path("annotations", OWNED_ANNOTATION)]
    return [_patch("remove", path) for path in paths]


def _when(condition: str, patches: Iterable[str]) -> str:
    return f"({condition} ? [{', '.join(patches)}] : [])"


def _patch(operation: str, path: str, value: str | None = None) -> str:
    return f"JSONPatch{{op: '{operation}', path: {_text(path)}{f', value: {value}' if value else ''}}}"


def _path(part: str, key: str) -> str:
    return f"/metadata/{part}/{key.replace('/', '~1')}"
