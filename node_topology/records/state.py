"""What Pulumi's state holds, from `pulumi stack export`. Its secrets stay encrypted."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final, Self

from .. import pulumi_cli
from ..errors import UserError
from ..names import Json
from .inventory import Item

_RELEASE: Final = "kubernetes:helm.sh/v3:Release"


@dataclass(frozen=True)
class State:
    resources: Sequence[Json] = ()
    pending_creates: Sequence[Json] = field(default=(), repr=False)
    """The resources that killed runs were creating. Pulumi keeps them until a refresh."""

    @classmethod
    def read(cls, stack: str) -> Self:
        try:
            stored = json.loads(pulumi_cli.output("stack", "export", stack=stack)).get("deployment") or {}
        except (UserError, ValueError) as error:
            raise UserError(
                f"The stack's state could not be read, so nothing was changed. {error}\n"
                "Run `pulumi stack export` in the project's folder. When that works, run this command again."
            ) from None
        pending = stored.get("pending_operations") or ()
        return cls(
            [one for one in stored.get("resources") or () if "id" in one and not one.get("delete")],
            [one["resource"] for one in pending if one["type"] == "creating"],
        )

    @cached_property
    def objects(self) -> Mapping[str, tuple[Item, Json]]:
        """By key: each Kubernetes object, with its resource."""
        found = ((item_of(one), one) for one in self.resources)
        return {item.key: (item, one) for item, one in found if item}

    @cached_property
    def releases(self) -> Mapping[str, Json]:
        """By `namespace/name`."""
        return {one["id"]: one for one in self.resources if one["type"] == _RELEASE}

    def holds(self, item: Item) -> bool:
        return item.identity in self._identities

    @cached_property
    def _identities(self) -> set[tuple[str, ...]]:
        return {item.identity for item, _ in self.objects.values()}

    def checkpoint(self, name: str) -> Json:
        """The resource of the `begin` or the `finish` of an install. Empty if the state has none."""
        steps = (one for one in self.resources if one["type"].endswith("/node-topology:Checkpoint"))
        return next((one for one in steps if one["id"] == name), {})

    @property
    def run(self) -> int:
        """The number of the last `up` that it has seen begin."""
        return int(self.checkpoint("begin").get("outputs", {}).get("run", 0))


def item_of(resource: Json) -> Item | None:
    """None for a resource that is no whole Kubernetes object, or whose name is not known."""
    body = resource.get("outputs") or resource.get("inputs") or {}
    whole = resource["type"].startswith("kubernetes:") and not resource["type"].endswith("Patch")
    if not (whole and "kind" in body and isinstance(body.get("metadata", {}).get("name"), str)):
        return None
    return replace(Item.of(body), ignored=tuple(resource.get("ignoreChanges", ())))
