"""Reads the output of `pulumi preview --json`. It takes only placement rules from it, and so never a secret."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final, Literal, Self

from ..names import Json
from ..scheduler.terms import PREFERRED, REQUIRED
from ..serving.model_pods import FINGERPRINT_ANNOTATION

OPERATIONS: Final = ("create", "update", "replace", "delete")
_FIELDS = ("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "priorityClassName")
_LABELS = "node-topology:index:NodeLabels"
# By a resource's type, the inputs whose change replaces its pods. A release's other values may.
_POD_INPUTS: Final[dict[str, tuple[tuple[str, ...], ...]]] = {
    "Release": (("values",), ("version",)),
    "StatefulSet": (("spec", "template"),),
    "Deployment": (("spec", "template"),),
    "Cluster": tuple(("spec", key) for key in (*_FIELDS, "imageName", "resources")),
    "EnvoyProxy": (
        *(("spec", "provider", "kubernetes", "envoyDeployment", key) for key in ("pod", "container")),
        ("spec", "shutdown"),
    ),
    "InferenceService": (("metadata", "annotations"),),
    "LLMInferenceService": (
        ("metadata", "annotations", FINGERPRINT_ANNOTATION),
        ("spec", "router", "scheduler", "template"),
    ),
}


@dataclass(frozen=True, order=True)
class RuleChange:
    resource: str
    path: str
    change: Literal["add", "remove"]
    rules: tuple[str, ...]


@dataclass(frozen=True)
class Changes:
    counts: dict[str, int]
    """Of resources, by operation."""
    placement: list[RuleChange]
    nodes: list[str]
    """The changes of labels and taints, in words."""
    restarts: list[str]
    """The resources whose pods are replaced."""
    warnings: list[str]
    """Preflight's, which name any downtime."""

    @classmethod
    def of(cls, plan: Json) -> Self:
        steps = [step for step in plan.get("steps", ()) if step["op"] in OPERATIONS]
        kept = [step for step in steps if step["op"] in ("update", "replace")]
        counts, said = Counter(step["op"] for step in steps), plan.get("diagnostics", ())
        return cls(
            counts={name: counts[name] for name in OPERATIONS},
            placement=sorted(change for step in kept for change in _rule_changes(step)),
            nodes=[one["message"].strip() for one in said if f"::{_LABELS}::" in one.get("urn", "")],
            restarts=sorted(_name(step) for step in kept if _restarts(step)),
            warnings=[
                one["message"].strip().removeprefix("warning: ")
                for one in said
                if one["severity"] == "warning"
            ],
        )

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} to {name}" for name, count in self.counts.items()) + "."


def _name(step: Json) -> str:
    return str(step["urn"].rpartition("::")[2])


def _inputs(step: Json) -> tuple[Json, Json]:
    return step["oldState"].get("inputs", {}), step["newState"].get("inputs", {})


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _restarts(step: Json) -> bool:
    old, new = _inputs(step)
    paths = _POD_INPUTS.get(step["newState"]["type"].rpartition(":")[2], ())
    return any(step["op"] == "replace" or _at(old, path) != _at(new, path) for path in paths)


def _rule_changes(step: Json) -> Iterator[RuleChange]:
    old, new = (dict(_rules_by_path(inputs, "")) for inputs in _inputs(step))
    for path in old.keys() | new.keys():
        before, after = old.get(path, []), new.get(path, [])
        if removed := tuple(rule for rule in before if rule not in after):
            yield RuleChange(_name(step), path, "remove", removed)
        if added := tuple(rule for rule in after if rule not in before):
            yield RuleChange(_name(step), path, "add", added)


def _rules_by_path(fields: Json, prefix: str) -> Iterator[tuple[str, list[str]]]:
    for key, value in fields.items():
        if key in _FIELDS:
            yield prefix + key, list(_rules(key, value))
        elif isinstance(value, dict):
            yield from _rules_by_path(value, f"{prefix}{key}.")


def _rules(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for entry in value:
            yield (
                f"tolerates {entry['key']}" if key == "tolerations" and "key" in entry else json.dumps(entry)
            )
    elif not isinstance(value, dict):
        yield str(value)
    elif key == "nodeSelector":
        yield from (f"{label}={wanted}" for label, wanted in value.items())
    elif key == "nodeAffinity":
        yield from (f"{_term(one['preference'])} ({one['weight']})" for one in value.get(PREFERRED, ()))
        if required := value.get(REQUIRED):
            yield "requires " + " or ".join(map(_term, required["nodeSelectorTerms"]))
    elif key == "affinity":  # the database's holds its selector and tolerations too
        yield from (rule for inner, part in value.items() for rule in _rules(inner, part))
    else:
        yield from (
            f"{key} by {one['podAffinityTerm']['topologyKey']} ({one['weight']})"
            for one in value.get(PREFERRED, ())
        )
        yield from (f"requires {key} by {one['topologyKey']}" for one in value.get(REQUIRED, ()))


def _term(term: Json) -> str:
    return ", ".join(
        " ".join([one["key"].rpartition("/")[2], one["operator"], *one.get("values", ())])
        for one in term.get("matchExpressions", ())
    )
