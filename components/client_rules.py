"""The gateway's rules for each of `clients`: the models that it may call, and its budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from node_topology.names import CLIENT_HEADER, Json
from node_topology.settings import Settings

MODEL_HEADER: Final = "x-ai-eg-model"
COST: Final[Json] = {"metadataKey": "total_tokens", "type": "TotalToken"}
"""An AIGatewayRoute's `llmRequestCosts` entry, by which a call is charged."""
INTERNAL_HEADERS: Final = (
    CLIENT_HEADER,
    MODEL_HEADER,
    "x-ai-eg-original-path",
    "x-gateway-destination-endpoint",
)
"""The gateway's own filters set these. A caller's would choose whose budget pays, or which pod answers."""


@dataclass(frozen=True)
class ClientRule:
    client_id: str
    models: tuple[str, ...]
    """The served names that it may call."""
    tokens_per_hour: int | None = None


def of_settings(settings: Settings) -> tuple[ClientRule, ...]:
    return tuple(
        ClientRule(client.name, client.served_names(settings.models), client.tokens_per_hour)
        for client in settings.clients
    )


def authorization(provider: str, audience: str, clients: Sequence[ClientRule]) -> Json:
    """The first rule that matches decides.

    Only AI Gateway sets the model's header, and only on the routes whose tokens it counts. So no other route or
    host is open to these clients.
    """

    def rule(action: str, claim: Json, *headers: Json) -> Json:
        principal: Json = {"jwt": {"provider": provider, "claims": [claim]}}
        return {"action": action, "principal": principal | ({"headers": list(headers)} if headers else {})}

    # Clients with the same models share their rules, so each model is named once for all that may call every model.
    by_models: dict[tuple[str, ...], list[str]] = {}
    for client in clients:
        by_models.setdefault(client.models, []).append(client.client_id)
    allowed = [
        rule("Allow", {"name": "azp", "values": callers}, {"name": header, "values": values})
        for models, callers in by_models.items()
        for header, values in (
            (MODEL_HEADER, list(models)),
            (":path", [f"/v1/models/{name}" for name in models]),
        )
        if values
    ]
    refused = rule("Deny", {"name": "azp", "values": [client.client_id for client in clients]})
    # Every other client that has the stack's audience. Keycloak writes one audience as a string.
    others = [
        rule("Allow", {"name": "aud", "valueType": kind, "values": [audience]})
        for kind in ("String", "StringArray")
    ]
    return {"defaultAction": "Deny", "rules": [*allowed, refused, *others]}


def budgets(clients: Sequence[ClientRule]) -> Json | None:
    """A call's tokens are charged once its reply has ended."""
    metadata = {"namespace": "io.envoy.ai_gateway", "key": COST["metadataKey"]}
    cost = {
        "request": {"from": "Number", "number": 0},
        "response": {"from": "Metadata", "metadata": metadata},
    }
    rules = [
        {
            "clientSelectors": [
                {"headers": [{"name": CLIENT_HEADER, "value": client.client_id}]},
                # This puts the name into the count's key. The rule's position alone may be another client's next.
                {"headers": [{"name": CLIENT_HEADER, "type": "Distinct"}]},
            ],
            "limit": {"requests": client.tokens_per_hour, "unit": "Hour"},
            "cost": cost,
            "shared": True,  # one count for all models
        }
        for client in clients
        if client.tokens_per_hour
    ]
    return {"global": {"rules": rules}} if rules else None
