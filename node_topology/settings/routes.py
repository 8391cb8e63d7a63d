"""The `routes` section, and every name that a caller may send as "model"."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator, Field

from ..errors import Problem, did_you_mean
from .base import Count, Section, Text
from .models import Model, ServedName, Task

MOST_MODELS_A_ROUTE: Final = 15
"""An HTTPRoute's rule takes sixteen backends, and one is the fallback."""


def _one_model(value: Any) -> Any:
    return {value: 1} if isinstance(value, str) else value


class Route(Section):
    name: ServedName
    """The name that callers send as "model". If it is also a model's served name, the route takes that name over."""
    models: Annotated[dict[Text, Count], BeforeValidator(_one_model), Field(min_length=1)]
    """Models or adapters by name, each with its weight, as in `{chat-v1: 90, chat-v2: 10}`. One name alone needs no
    weight."""
    fallback: Text | None = None
    """The model or adapter that gets a call when the others cannot be reached or answer with a server error."""


@dataclass(frozen=True)
class Target:
    """A model, or one of its adapters."""

    model: Model
    adapter: str | None = None


@dataclass(frozen=True)
class PublicName:
    """What stands behind a name that callers send."""

    kind: Literal["model", "adapter", "route"]
    task: Task
    targets: tuple[Target, ...]
    """Whatever may answer a call, a route's fallback too."""

    @property
    def running(self) -> bool:
        return any(target.model.replicas for target in self.targets)


def targets(models: Sequence[Model]) -> dict[str, Target]:
    """By each name that a route may use. A model's `name` wins over another's served name."""
    found = {adapter.name: Target(model, adapter.name) for model in models for adapter in model.adapters}
    found |= {model.public_name: Target(model) for model in models}
    return found | {model.name: Target(model) for model in models}


def public_names(models: Sequence[Model], routes: Sequence[Route]) -> dict[str, PublicName]:
    found, known = {}, targets(models)
    for model in models:
        found[model.public_name] = PublicName("model", model.task, (Target(model),))
        for adapter in model.adapters:
            found[adapter.name] = PublicName("adapter", model.task, (Target(model, adapter.name),))
    for route in routes:
        used = [*(name for name, weight in route.models.items() if weight), route.fallback]
        behind = tuple(known[name] for name in used if name in known)
        found[route.name] = PublicName("route", behind[0].model.task if behind else "chat", behind)
    return found


def wrong_routes(models: Sequence[Model], routes: Sequence[Route]) -> Iterator[Problem]:
    known, taken = targets(models), dict[str, str]()
    for index, route in enumerate(routes):
        key = f"routes[{index}]"
        if (first := taken.setdefault(route.name, key)) != key:
            fix = "Rename it, or list all of its models in one route."
            yield Problem(f"{key}.name", f'"{route.name}" is already the name of {first}', fix)
        wrong = [
            *(one for name in route.models for one in _unknown(f"{key}.models", name, known, models)),
            *(_unknown(f"{key}.fallback", route.fallback, known, models) if route.fallback else ()),
        ]
        yield from wrong or _cannot_answer(key, route, known)


def _unknown(key: str, name: str, known: Mapping[str, Target], models: Sequence[Model]) -> Iterator[Problem]:
    if name not in known:
        fix = did_you_mean(name, known, "Remove it, or add that model to `models`.")
        yield Problem(key, f'"{name}" is not the name of a model or an adapter', fix)
        return
    first = known[name].model
    for other in models:
        if first.name == name and other is not first and other.public_name == name:
            found = f'"{name}" is the name of one model, and the served_name of the model {other.name}'
            yield Problem(
                key, found, f"Write {first.public_name} for the first, or {other.name} for the second."
            )


def _cannot_answer(key: str, route: Route, known: Mapping[str, Target]) -> Iterator[Problem]:
    if len(route.models) > MOST_MODELS_A_ROUTE:
        found = f"has {len(route.models)} entries, and a route takes at most {MOST_MODELS_A_ROUTE}"
        yield Problem(f"{key}.models", found, "Remove some of them.")
    if not any(route.models.values()):
        yield Problem(f"{key}.models", "has only weights of 0", "Give one of them a weight of 1 or more.")
    listed = [
        *(("models", name) for name in route.models),
        *([("fallback", route.fallback)] if route.fallback else ()),
    ]
    first, seen = listed[0][1], set[tuple[str, str | None]]()
    for field, name in listed:
        model, task = known[name].model, known[first].model.task
        if not model.replicas and route.models.get(name, 1):
            fix = "Raise the model's replicas, or take it out of the route."
            yield Problem(f"{key}.{field}", f'"{name}" has replicas: 0, so it cannot answer', fix)
        if model.task != task:
            found = f'"{name}" has the task {model.task}, and "{first}" has the task {task}'
            yield Problem(f"{key}.{field}", found, "Give each task a route of its own.")
        if (model.name, known[name].adapter) in seen:
            yield Problem(f"{key}.{field}", f'"{name}" is already among the route\'s models', "Remove it.")
        seen.add((model.name, known[name].adapter))
