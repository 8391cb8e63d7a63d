"""The clients among a stack's resources, as the gateway's own rules have them."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ..kube.objects import dig
from ..names import Json
from .steps import Resource, entries

_SECRET = re.compile(r".*-client\.([^.]+)\.(\d+)")
_KEY = re.compile(r".*-api_key\.([^.]+)\.(\d+)")


@dataclass(frozen=True)
class ClientSummary:
    name: str
    models: tuple[str, ...]
    """The served names that it may call."""
    tokens_per_hour: int | None
    secret_version: int | None
    """None if the client has no secret in the stack's Keycloak."""
    tokens_per_day: int | None = None
    requests_per_minute: int | None = None
    group: str | None = None
    key_versions: tuple[int, ...] = ()
    """Of its valid API keys."""


def clients(resources: list[Resource]) -> dict[str, ClientSummary]:
    secrets, keys = (_versions(resources, pattern) for pattern in (_SECRET, _KEY))
    table = _table(resources) or _table_of_earlier_releases(resources)
    return {
        name: ClientSummary(
            name,
            tuple(sorted(entries(table, entry["models"]))),
            dig(entry, "limits", "HOUR"),
            max(secrets[name], default=None),
            dig(entry, "limits", "DAY"),
            dig(entry, "limits", "MINUTE"),
            entry.get("group"),
            tuple(sorted(keys[name])),
        )
        for key, entry in table.items()
        if (name := key.removeprefix("client:")) != key
    }


def _versions(resources: list[Resource], pattern: re.Pattern[str]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for one in resources:
        if one.kind == "Password" and (match := pattern.fullmatch(one.name)):
            found[match[1]].append(int(match[2]))
    return found


def _table(resources: list[Resource]) -> Json:
    """As components/client_rules.py writes it."""
    contexts = (
        dig(patch, "operation", "value", "filter_context")
        for one in resources
        if one.kind == "EnvoyPatchPolicy"
        for patch in entries(one.inputs, "spec", "jsonPatches")
    )
    return next((one for one in contexts if dig(one, "audience")), {})


def _table_of_earlier_releases(resources: list[Resource]) -> Json:
    """They had rules for each client in the policies themselves."""
    allowed: dict[str, set[str]] = defaultdict(set)
    budgets = {}
    for one in resources:
        if one.kind == "SecurityPolicy":
            for rule in entries(one.inputs, "spec", "authorization", "rules"):
                claim, header = (
                    dig(rule, "principal", "jwt", "claims", 0),
                    dig(rule, "principal", "headers", 0),
                )
                names_models = dig(rule, "action") == "Allow" and dig(header, "name") != ":path"
                for name in entries(claim, "values") if dig(claim, "name") == "azp" else ():
                    allowed[name].update(entries(header, "values") if names_models else ())
        elif one.kind == "BackendTrafficPolicy":
            for rule in entries(one.inputs, "spec", "rateLimit", "global", "rules"):
                budgets[dig(rule, "clientSelectors", 0, "headers", 0, "value")] = dig(
                    rule, "limit", "requests"
                )
    table: Json = {f"models:{name}": list(models) for name, models in allowed.items()}
    return table | {
        f"client:{name}": {"models": f"models:{name}", "limits": {"HOUR": budgets.get(name)}}
        for name in allowed
    }
