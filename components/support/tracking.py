"""Notes each object and release of the platform as it is registered, and marks those that need repair."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pulumi

from node_topology.drift import fields
from node_topology.kube.objects import digest
from node_topology.names import Json
from node_topology.records.inventory import Item
from node_topology.recovery.repairs import ANNOTATION, Repairs

from ..providers import CLEANUP, Checkpoint

WAIT_FOR = "pulumi.com/waitFor"


class Tracker:
    run: pulumi.Output[Any]
    """An output of the first checkpoint. In a preview it is unknown if that has work to do."""

    def __init__(self, plan: Repairs, namespaces: Collection[str], connection: Json) -> None:
        self.repairs, self.namespaces, self.connection = plan, namespaces, connection
        self.objects: list[Item] = []
        self.applied: list[pulumi.Output[str]] = []
        """The same as Pulumi has applied them, after any transformation or `--target`."""
        self.releases: dict[str, pulumi.Output[Any]] = {}
        """The revision of each, by `namespace/name`."""
        self.inputs: list[Any] = []
        """All that was asked for. An `up` in which any of it differs must record that it has begun."""

    def mark_object(self, props: Json) -> tuple[Json, Json]:
        """The object's inputs with its mark, and the options that make Pulumi create it again if it is gone."""
        key, repairs = Item.of(props).key, self.repairs
        if any(one.key == key for one in repairs.in_the_way):
            raise pulumi.RunError(
                f"The model {props['metadata']['name']} has moved from `models` into the program, and a new model "
                "needs its room. Move it in one `pulumi up`, and add the new model in the next."
            )
        mark, (_, stored) = repairs.of_object(key), repairs.state.objects.get(key, (None, None))
        self.inputs.append([props, mark])
        missing = bool(stored) and key in repairs.drift.missing
        same = stored and digest(props.get("spec")) == digest(stored["inputs"].get("spec"))
        differs = not same or key in repairs.drift.changed
        notes = dict(props["metadata"]["annotations"])
        if pulumi.runtime.is_dry_run() and (missing or (differs and repairs.due)):
            # With an unknown input the provider skips its dry run, which needs the object and its webhook.
            notes[ANNOTATION] = self.run.apply(lambda _: mark)
        elif mark:
            notes[ANNOTATION] = mark
        if mark and WAIT_FOR in notes:
            # The state gets the object that ends the wait. A mark does not raise the generation, so the provider
            # could take a cached copy from before the write, and the next preview would not be empty.
            notes[WAIT_FOR] = json.dumps(
                [notes[WAIT_FOR], f"jsonpath={{.metadata.annotations['{ANNOTATION}']}}={mark}"]
            )
        # Pulumi cannot update an object that is gone, and replaces none that stays protected.
        again = {"replace_on_changes": ["metadata"], "delete_before_replace": True, "protect": False}
        return {**props, "metadata": {**props["metadata"], "annotations": notes}}, again if missing else {}

    def note_object(self, item: Item, resource: pulumi.CustomResource) -> None:
        def applied(metadata: Json) -> str:
            named = replace(item, namespace=metadata.get("namespace", ""), name=metadata["name"])
            ignored = self.repairs.state.objects.get(named.key, (named,))[0].ignored
            written = fields.written({"metadata": metadata})
            return json.dumps(replace(named, written=written, ignored=ignored).as_json())

        self.objects.append(item)
        self.applied.append(vars(resource)["metadata"].apply(applied))

    def cleanup(self, name: str, opts: pulumi.ResourceOptions) -> pulumi.Resource:
        """A point at which `destroy` deletes the objects that could block it, also those that it does not know."""
        return Checkpoint(CLEANUP, name, dict(self.connection), opts)
