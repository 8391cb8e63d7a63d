"""Which resources Pulumi must write again although their inputs have not changed.

Pulumi compares a program with its state, never with the cluster. So a resource that has drifted gets a higher
mark among its inputs. The state keeps the mark, and the next preview is empty.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Final

from ..drift import Drift
from ..drift.fault import Fault
from ..kube.kinds import JOB
from ..kube.objects import annotations_of
from ..records.inventory import Inventory, Item
from ..records.state import State
from .changes import Changes

ANNOTATION: Final = "node-topology/repair"
GATEWAY_CRDS: Final = "gateway-crds"


@dataclass
class Repairs:
    state: State = field(default_factory=State)
    inventory: Inventory = field(default_factory=Inventory)
    drift: Drift = field(default_factory=Drift)
    due: set[str] = field(default_factory=set)
    """The releases that must be upgraded, and GATEWAY_CRDS if those must be applied."""
    faults: list[Fault] = field(default_factory=list)
    first: Changes = field(default_factory=Changes)
    """For the first checkpoint."""
    last: Changes = field(default_factory=Changes)
    unknown: list[Item] = field(default_factory=list)
    """What killed runs created and the state does not hold. What the program no longer has is deleted."""
    in_the_way: list[Item] = field(default_factory=list)
    """The models that have left the config and whose room is needed."""
    adopting: bool = False

    def of_object(self, key: str) -> str | None:
        """Its mark. A new state takes the cluster's, since a change would restart a model's pods."""
        _, resource = self.state.objects.get(key, (None, None))
        body = resource["inputs"] if resource else self.drift.live.get(key)
        mark = annotations_of(body).get(ANNOTATION) if body else None
        return _next(mark) if resource and (key in self.drift.missing or key in self.drift.changed) else mark

    def of_release(self, release: str) -> str | None:
        """Its description."""
        text = self.state.releases.get(release, {}).get("inputs", {}).get("description")
        mark = text.removeprefix("Repair ") if text and text.startswith("Repair ") else None
        mark = _next(mark) if release in self.due else mark
        return mark and f"Repair {mark}"

    def of_crds(self) -> str | None:
        commands = (one for one in self.state.resources if one["urn"].endswith(f"::{GATEWAY_CRDS}-apply"))
        mark = next((one["inputs"].get("environment", {}).get("NT_REPAIR") for one in commands), None)
        return _next(mark) if GATEWAY_CRDS in self.due else mark

    def leftovers(self, wanted: Collection[Item]) -> list[Item]:
        """Pulumi takes over an object that exists, but cannot change a Job."""
        identities = {item.identity for item in wanted if item.kind != JOB}
        return [item for item in self.unknown if item.identity not in identities]


def _next(mark: str | None) -> str:
    return str(int(float(mark or 0)) + 1)
