"""The steps of `pulumi preview --json`, and the resources before and after them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final, Self

from ..kube.objects import dig
from ..names import Json

OPERATIONS: Final = ("create", "update", "replace", "delete")


@dataclass(frozen=True)
class Resource:
    name: str
    """Its name in Pulumi."""
    kind: str
    """The end of its type, such as `Release`."""
    inputs: Json

    def at(self, *path: str | int) -> Any:
        return dig(self.inputs, *path)


@dataclass(frozen=True)
class Step:
    operation: str
    old: Resource | None
    new: Resource | None

    @classmethod
    def of(cls, step: Json) -> Self:
        def resource(state: Json) -> Resource:
            kind = state["type"].rpartition(":")[2]
            return Resource(step["urn"].rpartition("::")[2], kind, state.get("inputs", {}))

        return cls(
            step["op"],
            None if step["op"] == "create" else resource(step["oldState"]),
            None if step["op"] == "delete" else resource(step["newState"]),
        )


def steps_of(preview: Json) -> list[Step]:
    return [Step.of(step) for step in preview.get("steps", ()) if step["op"] in (*OPERATIONS, "same")]


def before(steps: Iterable[Step]) -> list[Resource]:
    return [step.old for step in steps if step.old]


def after(steps: Iterable[Step]) -> list[Resource]:
    return [step.new for step in steps if step.new]


def entries(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []
