"""The clients among a stack's resources, as the gateway's own rules have them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .steps import Resource, at, entries

_PASSWORD = re.compile(r".*-client\.([^.]+)\.(\d+)")


@dataclass(frozen=True)
class ClientSummary:
    name: str
    models: tuple[str, ...]
    """The served names that it may call."""
    tokens_per_hour: int | None
    secret_version: int | None
    """None if the stack does not run Keycloak."""


def clients(resources: Iterable[Resource]) -> dict[str, ClientSummary]:
    allowed: dict[str, set[str]] = defaultdict(set)
    budgets, versions = {}, {}
    for one in resources:
        if one.kind == "SecurityPolicy":
            for rule in entries(one.inputs, "spec", "authorization", "rules"):
                claim, header = at(rule, "principal", "jwt", "claims", 0), at(rule, "principal", "headers", 0)
                names_models = at(rule, "action") == "Allow" and at(header, "name") != ":path"
                for name in entries(claim, "values") if at(claim, "name") == "azp" else ():
                    allowed[name].update(entries(header, "values") if names_models else ())
        elif one.kind == "BackendTrafficPolicy":
            for rule in entries(one.inputs, "spec", "rateLimit", "global", "rules"):
                budgets[at(rule, "clientSelectors", 0, "headers", 0, "value")] = at(rule, "limit", "requests")
        elif one.kind == "Password" and (match := _PASSWORD.fullmatch(one.name)):
            versions[match[1]] = int(match[2])
    return {
        name: ClientSummary(name, tuple(sorted(models)), budgets.get(name), versions.get(name))
        for name, models in allowed.items()
    }
