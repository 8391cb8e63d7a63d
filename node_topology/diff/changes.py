"""What a preview changes, as a reviewer needs it. It copies a few named fields, none of which is a secret."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

from ..names import Json
from .clients import ClientSummary, clients
from .downtime import downtime, lost_names, restarts
from .models import ModelSummary, key, models
from .placement import RuleChange, rule_changes
from .routes import RouteSummary, routes
from .steps import OPERATIONS, after, before, steps_of

_LABELS = "node-topology:index:NodeLabels"

Change = Literal["add", "remove", "change"]
_Summary = TypeVar("_Summary")


@dataclass(frozen=True)
class ModelChange:
    name: str
    change: Change
    old: ModelSummary | None
    new: ModelSummary | None
    restarts: bool


@dataclass(frozen=True)
class RouteChange:
    name: str
    change: Change
    old: RouteSummary | None
    new: RouteSummary | None


@dataclass(frozen=True)
class ClientChange:
    name: str
    change: Change
    old: ClientSummary | None
    new: ClientSummary | None


@dataclass(frozen=True)
class Changes:
    downtime: list[str]
    """The calls that will fail, in sentences."""
    models: list[ModelChange]
    routes: list[RouteChange]
    clients: list[ClientChange]
    warnings: list[str]
    """Those of the preview."""
    restarts: list[str]
    """The resources whose pods are replaced."""
    deletes: list[str]
    """The resources that are deleted."""
    nodes: list[str]
    """The changes of labels and taints, in words."""
    placement: list[RuleChange]
    counts: dict[str, int]
    """The number of resources for each operation."""

    @classmethod
    def of(cls, preview: Json) -> Self:
        """`preview` is the output of `pulumi preview --json --show-sames`."""
        steps, said = steps_of(preview), preview.get("diagnostics", ())
        counts = Counter(step.operation for step in steps)
        restarted = after(filter(restarts, steps))
        old_models, new_models = models(before(steps)), models(after(steps))
        old_clients, new_clients = clients(before(steps)), clients(after(steps))
        old_routes = routes(before(steps), old_models.values())
        new_routes = routes(after(steps), new_models.values())
        model_changes = []
        restarted_models = {key(one) for one in restarted if one.kind.endswith("InferenceService")}
        for name in sorted(old_models | new_models, key=lambda name: name[::-1]):
            old, new = old_models.get(name), new_models.get(name)
            if old != new or name in restarted_models:
                model_changes.append(
                    ModelChange(name[1], _change(old, new), old, new, name in restarted_models)
                )
        return cls(
            downtime=[
                *lost_names(old_models, new_models, old_routes, new_routes),
                *downtime(steps, old_models, new_models),
            ],
            models=model_changes,
            routes=[RouteChange(*found) for found in _differences(old_routes, new_routes)],
            clients=[ClientChange(*found) for found in _differences(old_clients, new_clients)],
            warnings=[
                one["message"].strip().removeprefix("warning: ")
                for one in said
                if one["severity"] == "warning"
            ],
            restarts=sorted(one.name for one in restarted),
            deletes=sorted(one.name for one in before(step for step in steps if not step.new)),
            nodes=[one["message"].strip() for one in said if f"::{_LABELS}::" in one.get("urn", "")],
            placement=sorted(change for step in steps for change in rule_changes(step)),
            counts={name: counts[name] for name in OPERATIONS},
        )

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} to {name}" for name, count in self.counts.items()) + "."


def _differences(
    old: Mapping[str, _Summary], new: Mapping[str, _Summary]
) -> Iterator[tuple[str, Change, _Summary | None, _Summary | None]]:
    for name in sorted({*old, *new}):
        if (first := old.get(name)) != (second := new.get(name)):
            yield name, _change(first, second), first, second


def _change(old: object, new: object) -> Change:
    return "change" if old and new else "add" if new else "remove"
