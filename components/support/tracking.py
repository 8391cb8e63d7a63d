"""Notes each object and release of the platform as it is registered, and marks those that need repair."""

import asyncio
import json
from collections.abc import Collection, Iterable
from typing import Any

import pulumi
from pulumi.output import UNKNOWN

from node_topology.drift import watched
from node_topology.kube.kinds import Kind
from node_topology.names import Json
from node_topology.records.inventory import Item
from node_topology.recovery import repairs
from node_topology.recovery.repairs import Repairs

from ..providers import CLEANUP, Checkpoint

WAIT_FOR = "pulumi.com/waitFor"


class Tracker:
    begun: pulumi.CustomResource
    """The platform's first step."""

    def __init__(self, plan: Repairs, namespaces: Collection[str], connection: Json) -> None:
        self.repairs, self.namespaces, self.connection = plan, namespaces, connection
        self.objects: list[Item] = []
        self.releases: dict[str, pulumi.Output[Any]] = {}
        """The revision of each, by `namespace/name`."""
        self.inputs: list[Any] = []
        """All that was asked for. An `up` in which any of it differs must record that it has begun."""

    def mark_object(
        self, component: str, props: Json, after: Iterable[pulumi.Resource | None], *, protected: bool
    ) -> tuple[Json, Json]:
        """The object's inputs with its mark, and the options that make Pulumi create it again if it is gone."""
        metadata = props["metadata"]
        kind = _kind(props["apiVersion"], props["kind"])
        item = Item(
            kind, metadata.get("namespace", ""), metadata["name"], component, asked=watched.digest(props)
        )
        self.objects.append(item)
        repair = self.repairs.of(item)
        mark: Any = repair.mark
        if pulumi.runtime.is_dry_run():
            # With an unknown input the provider skips its dry run, which needs the object and its webhook.
            if repair.missing or (repair.differs and self.repairs.releases_due):
                mark = pulumi.Output.from_input(UNKNOWN)
        elif repair.missing and protected:
            mark = self._created(item, props, after).apply(lambda _: repair.mark)
        if mark is not None:
            props = {**props, "metadata": _marked(metadata, mark, repair.mark)}
        again = {"replace_on_changes": ["metadata"], "delete_before_replace": True}
        return props, again if repair.missing and not protected else {}

    def cleanup(self, name: str, opts: pulumi.ResourceOptions) -> pulumi.Resource:
        """A point at which `destroy` deletes the objects that could block it, also those that it does not know."""
        return Checkpoint(CLEANUP, name, dict(self.connection), opts)

    def _created(
        self, item: Item, props: Json, after: Iterable[pulumi.Resource | None]
    ) -> pulumi.Output[None]:
        """Pulumi neither replaces a protected resource nor updates a missing one, so this creates it first."""
        ids = [one.id for one in (self.begun, *after) if isinstance(one, pulumi.CustomResource)]
        inputs = pulumi.Output.all(props, *ids)
        done: pulumi.Output[None] = inputs.apply(
            lambda known: asyncio.to_thread(self.repairs.create, item, known[0])
        )
        return pulumi.Output.unsecret(done)


def _marked(metadata: Json, mark: pulumi.Input[Any], plain_mark: str | None) -> Json:
    notes = {**metadata["annotations"], repairs.ANNOTATION: mark}
    if plain_mark and WAIT_FOR in notes:
        # The state gets the object that ends the wait. A mark does not raise the generation, so the provider
        # could take a cached copy from before the write, and the next preview would not be empty.
        has_mark = f"jsonpath={{.metadata.annotations['{repairs.ANNOTATION}']}}={plain_mark}"
        notes[WAIT_FOR] = json.dumps([notes[WAIT_FOR], has_mark])
    return {**metadata, "annotations": notes}


def _kind(api_version: str, name: str) -> Kind:
    stem = name.lower()
    if stem.endswith("y") and not stem.endswith(("ay", "ey")):
        return Kind(api_version, name, f"{stem[:-1]}ies")
    return Kind(api_version, name, f"{stem}es" if stem.endswith("s") else f"{stem}s")
