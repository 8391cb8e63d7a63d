"""The steps of `pulumi preview --json`, and the resources before and after them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final, Self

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
        return at(self.inputs, *path)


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


def at(value: Any, *path: str | int) -> Any:
    """None where the path leads nowhere. In a preview, any secret or unknown value is a string."""
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def entries(value: Any, *path: str | int) -> list[Any]:
    found = at(value, *path)
    return found if isinstance(found, list) else []
