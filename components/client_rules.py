"""The gateway's rules for each of `clients`: its keys, the models that it may call, and its limits.

Envoy Gateway copies a policy's rules into every route, so rules by client would grow as models times clients. The
clients are therefore one table, which two Lua filters read. The policies hold a few fixed rules, which act on what
those filters have found.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import pulumi

from node_topology.kube.objects import pruned
from node_topology.names import CLIENT_HEADER, LOGIN_CLIENT, PROJECT, Json
from node_topology.settings import Settings

from .envoy_patches import FILTERS, in_listener, lua

MODEL_HEADER: Final = "x-ai-eg-model"
COST: Final[Json] = {"metadataKey": "total_tokens", "type": "TotalToken"}
"""An AIGatewayRoute's `llmRequestCosts` entry, by which a call is charged."""
COST_NAMESPACE: Final = "io.envoy.ai_gateway"
CHARGED_HEADER: Final = "x-ai-eg-client-id"
"""The client that a call is charged to. For someone in several groups, that depends on the model."""
INTERNAL_HEADERS: Final = (
    CLIENT_HEADER,
    CHARGED_HEADER,
    MODEL_HEADER,
    "x-ai-eg-original-path",
    "x-gateway-destination-endpoint",
)
"""The gateway's own filters set these. A caller's would choose whose budget pays, or which pod answers."""
AUTHORIZATION: Final[Json] = {
    "defaultAction": "Deny",
    "rules": [
        {
            "action": "Allow",
            "principal": {
                "jwt": {"provider": "client-rules", "claims": [{"name": "verdict", "values": ["allow"]}]}
            },
        }
    ],
}
"""No provider has this name, so no token can carry the claim. Only admit.lua writes it."""

# On a retry, AI Gateway undoes changes to headers that lack its prefix. A fallback's tokens would then be free.
# Of two limits that are both spent, Envoy reports the first, so the longest wait comes first.
_LIMIT_HEADERS: Final = {unit: f"x-ai-eg-limit-{unit.lower()}" for unit in ("DAY", "HOUR", "MINUTE")}


@dataclass(frozen=True)
class ClientRule:
    client_id: str
    models: tuple[str, ...]
    """The names that it may send as "model"."""
    tokens_per_hour: int | None = None
    tokens_per_day: int | None = None
    requests_per_minute: int | None = None
    group: str | None = None
    keys: Sequence[pulumi.Input[str]] = ()
    """The ids of its valid API keys."""

    @property
    def limits(self) -> Json:
        return pruned(
            {"DAY": self.tokens_per_day, "HOUR": self.tokens_per_hour, "MINUTE": self.requests_per_minute}
        )


def of_settings(
    settings: Settings, keys: Mapping[str, Sequence[pulumi.Input[str]]] | None = None
) -> tuple[ClientRule, ...]:
    names = settings.public_names
    return tuple(
        ClientRule(
            one.name,
            one.served_names(settings.models, names),
            one.tokens_per_hour,
            one.tokens_per_day,
            one.requests_per_minute,
            one.group,
            (keys or {}).get(one.name, ()),
        )
        for one in settings.clients
    )


def table(audience: str, clients: Sequence[ClientRule], stopped: Sequence[str] = ()) -> Json:
    """A filter copies each entry that it reads, so the table is flat. Clients with the same models share their list."""
    lists: dict[tuple[str, ...], str] = {}
    found: Json = {
        "audience": audience,
        "login": LOGIN_CLIENT,
        # Envoy removes only the credential that it has verified, and a caller may send two.
        "remove": [*INTERNAL_HEADERS, *_LIMIT_HEADERS.values(), "authorization", "x-api-key"],
        "groups": [{"group": one.group, "client": one.client_id} for one in clients if one.group],
        "stopped": list(stopped),
    }
    for one in clients:
        models = lists.setdefault(one.models, f"models:{one.client_id}")
        entry = {"models": models, "keys": list(one.keys), "limits": one.limits, "group": one.group}
        found[f"client:{one.client_id}"] = pruned(entry)
    return pruned(found | {key: list(models) for models, key in lists.items()})


def patches(listener: str, rules: Json) -> list[Json]:
    """With AUTHORIZATION. Each denies what admit.lua has not allowed, so the loss of either policy opens nothing."""
    verdict = {
        "filter": "envoy.filters.http.jwt_authn",
        "path": [{"key": "client-rules"}, {"key": "verdict"}],
        "value": {"string_match": {"exact": "allow"}},
    }
    allowed = {
        "permissions": [{"any": True}],
        "principals": [{"sourced_metadata": {"metadata_matcher": verdict}}],
    }
    guard = {"@type": f"{FILTERS}.rbac.v3.RBAC", "rules": {"policies": {"admitted": allowed}}}
    return [
        in_listener(listener, "router", value={"name": f"{PROJECT}.guard", "typed_config": guard}),
        # AI Gateway puts its own filter before the first that is named as a Lua filter, and so between these two.
        *lua(listener, f"{PROJECT}.identify", "identify.lua", rules, before="rbac"),
        *lua(listener, "envoy.filters.http.lua/admit", "admit.lua", rules, before="rbac"),
    ]


def budgets(clients: Sequence[ClientRule]) -> Json | None:
    """One rule a unit of time. admit.lua puts the client's name into the rule's header, and its limit into metadata."""
    tokens = {
        "request": {"from": "Number", "number": 0},
        "response": {
            "from": "Metadata",
            "metadata": {"namespace": COST_NAMESPACE, "key": COST["metadataKey"]},
        },
    }
    rules = [
        {
            "clientSelectors": [{"headers": [{"name": header, "type": "Distinct"}]}],
            "limit": {
                "requests": 0,
                "unit": unit.title(),
                "fromMetadata": {"namespace": PROJECT, "key": unit},
            },
            "shared": True,  # one count for all models
            **({} if unit == "MINUTE" else {"cost": tokens}),
        }
        for unit, header in _LIMIT_HEADERS.items()
    ]
    return {"global": {"rules": rules}} if any(one.limits for one in clients) else None
