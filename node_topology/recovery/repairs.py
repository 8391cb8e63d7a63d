"""Decides which resources Pulumi must write again although their inputs have not changed.

Pulumi compares a program with its state, never with the cluster. So a resource that has drifted gets a new mark
among its inputs. The inventory keeps the mark, and the next preview is empty.
"""

from dataclasses import dataclass, field
from typing import Final

from ..drift import MODELS, Drift, watched
from ..drift.fault import Fault
from ..kube import kinds
from ..kube.cluster import Cluster
from ..kube.objects import annotations_of, is_terminating
from ..names import Json
from ..records.inventory import Inventory, Item
from . import removal

ANNOTATION: Final = "node-topology/repair"
GATEWAY_CRDS: Final = "gateway-crds"


@dataclass(frozen=True)
class Repair:
    mark: str | None = None
    missing: bool = False
    """Pulumi cannot update an object that is gone, so it must be created again."""
    differs: bool = False
    """This run writes the object."""


@dataclass
class Repairs:
    cluster: Cluster | None = None
    inventory: Inventory = field(default_factory=Inventory)
    drift: Drift = field(default_factory=Drift)
    due: set[str] = field(default_factory=set)
    """The releases and the keys of the objects that this run repairs."""
    faults: list[Fault] = field(default_factory=list)
    unlisted: bool = False
    """The platform is installed, and there is no inventory to go by."""
    releases_due: bool = False
    marks: dict[str, str] = field(default_factory=dict)
    """Those that have been handed out."""
    asked: set[str] = field(default_factory=set)
    """The keys of the objects that the program has registered."""

    def mark(self, key: str, current: str | None = None) -> str | None:
        mark = self.inventory.repairs.get(key, current)
        if key in self.due:
            number = str(self.inventory.runs + 1)
            mark = f"{number}.1" if number == mark else number
        if mark:
            self.marks[key] = mark
        return mark

    def of(self, item: Item) -> Repair:
        key, live = item.key, self.drift.live.get(item.key)
        missing = key in self.drift.missing
        self.asked.add(key)
        if self.cluster and self.unlisted and not missing:
            live = self.cluster.find(key, metadata_only=True)
            missing = not live or is_terminating(live)
            # A mark restarts a model's pods, because KServe copies annotations to them.
            if watched.is_watched(item) and item.kind not in MODELS:
                self.due.add(key)
        if missing or key in self.drift.changed or (live and self._overwritten(item, live)):
            self.due.add(key)
        known = self.inventory.items.get(key)
        mark = self.mark(key, annotations_of(live).get(ANNOTATION) if live else None)
        return Repair(mark, missing, key in self.due or not known or known.asked != item.asked)

    def create(self, item: Item, body: Json) -> None:
        """Only if this run's first step has run, which it has not in a refresh or under `--target`."""
        if self.cluster and Inventory.read(self.cluster).runs > self.inventory.runs:
            live = self.cluster.find(item.key, metadata_only=True)
            removal.delete(self.cluster, [item.key] if live and is_terminating(live) else [])
            self.cluster.apply(item.key, body)

    def _overwritten(self, item: Item, live: Json) -> bool:
        """Whether an unfinished `up` may have written something else, without the state having heard of it."""
        tried, known = self.inventory.attempted.get(item.key), self.inventory.items.get(item.key)
        if item.kind == kinds.SECRET:  # the inventory holds no digest of a Secret's data
            return self.inventory.unfinished
        untouched = known and "generation" in live["metadata"] and watched.version(live) == known.version
        return bool(tried and tried.asked != item.asked and not untouched)
