"""The placement rules that a step of a preview adds and removes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final, Literal

from ..names import Json
from ..scheduler.terms import PREFERRED, REQUIRED
from .steps import Step

FIELDS: Final = ("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "priorityClassName")


@dataclass(frozen=True, order=True)
class RuleChange:
    resource: str
    path: str
    change: Literal["add", "remove"]
    rules: tuple[str, ...]


def rule_changes(step: Step) -> Iterator[RuleChange]:
    """Of a resource that exists before and after."""
    if step.operation == "same" or not (step.old and step.new):
        return
    old, new = (dict(_rules_by_path(one.inputs, "")) for one in (step.old, step.new))
    for path in old.keys() | new.keys():
        before, after = old.get(path, []), new.get(path, [])
        if removed := tuple(rule for rule in before if rule not in after):
            yield RuleChange(step.new.name, path, "remove", removed)
        if added := tuple(rule for rule in after if rule not in before):
            yield RuleChange(step.new.name, path, "add", added)


def _rules_by_path(fields: Json, prefix: str) -> Iterator[tuple[str, list[str]]]:
    for key, value in fields.items():
        if key in FIELDS:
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
