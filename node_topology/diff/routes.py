"""The entries of `routes` among a stack's resources."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..kube.objects import dig
from .models import ModelSummary, key
from .steps import Resource, entries


@dataclass(frozen=True)
class RouteSummary:
    name: str
    models: dict[str, int]
    """The weight of each model or adapter."""
    fallback: str | None


def routes(resources: Iterable[Resource], models: Iterable[ModelSummary]) -> dict[str, RouteSummary]:
    adapters, found = {name for model in models for name in model.adapters}, {}
    for one in resources:
        if one.kind == "AIGatewayRoute" and re.fullmatch(r"[^.]+\.route-\w+", key(one)[1]):
            name = one.at("spec", "rules", 0, "matches", 0, "headers", 0, "value").replace("[.]", ".")
            weights, fallback = {}, None
            for backend in entries(one.at("spec"), "rules", 0, "backendRefs"):
                model = str(dig(backend, "name")).rpartition(".")[2]
                model = model.removesuffix("-inference-pool") if dig(backend, "kind") else model
                target = sent if (sent := dig(backend, "modelNameOverride")) in adapters else model
                if dig(backend, "priority"):
                    fallback = target
                else:
                    weights[target] = int(dig(backend, "weight") or 1)
            found[name] = RouteSummary(name, weights, fallback)
    return found
