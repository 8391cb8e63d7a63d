"""The policies on the models' gateway: who may call, how much they may send, and how Envoy reaches the models."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

import pulumi

from node_topology.kube.kinds import ENVOY_PROXY, GATEWAY
from node_topology.names import CLIENT_HEADER, CLIENTS_AUDIENCE, PROJECT, Json
from node_topology.serving.vllm import PRE_STOP_SECONDS
from node_topology.settings import Gateways

from . import client_rules
from .client_rules import ClientRule
from .envoy_patches import in_listener, lua
from .signing import KEY_ISSUER
from .support.values import at

CLIENTS = "clients"
"""The role of the object that holds the clients' rules. Until it exists, the token rule would deny every call."""
ENVOY_API = ENVOY_PROXY.group
_NOT_FOUND = (
    "No model of that name serves this path. GET /v1/models lists the models. They answer at "
    "/v1/chat/completions, /v1/completions, /v1/responses, /v1/embeddings, /anthropic/v1/messages and "
    "/cohere/v2/rerank."
)


@dataclass(frozen=True)
class TokenRule:
    issuer: str
    audience: str
    keys_url: str
    keys_ca_certificate: str | None = None
    """The PEM CA of the server at `keys_url`, if it is a private one."""
    clients: tuple[ClientRule, ...] = ()
    name_callers: bool = False
    """Label the token metrics with the caller's client id."""
    stopped: tuple[str, ...] = ()
    """Those of the clients' models that have no replicas, which GET /v1/models leaves out."""
    stored_jwks: pulumi.Input[str] | None = None
    """Keys of the issuer that the gateway trusts without fetching them, and so also while the issuer is down."""
    api_jwks: pulumi.Input[str] | None = None
    """The key that has signed the clients' API keys."""


def duration(seconds: int) -> str:
    """The Gateway API takes at most five digits, which a day's seconds do not exceed."""
    return f"{seconds}s"


def policies(namespace: str, name: str, token: TokenRule, settings: Gateways) -> dict[str, tuple[str, Json]]:
    """The `apiVersion:Kind` and body of each object, by its role. Its name is to be `<name>-<role>`."""
    gateway = {"group": GATEWAY.group, "kind": GATEWAY.name, "name": name}
    target = {"targetRefs": [gateway]}
    keys: Json = {"uri": token.keys_url}
    specs: dict[str, tuple[str, Json]] = {}
    found: dict[str, tuple[str, Json]] = {}
    if token.keys_ca_certificate:
        host, port = urlsplit(token.keys_url).hostname or "", urlsplit(token.keys_url).port or 443
        found["keys-ca"] = ("v1:ConfigMap", {"data": {"ca.crt": token.keys_ca_certificate}})
        specs["keys"] = ("Backend", _key_server(host, port, f"{name}-keys-ca"))
        keys["backendRefs"] = [{"group": ENVOY_API, "kind": "Backend", "name": f"{name}-keys", "port": port}]
    # The clients' filters are placed by RBAC's. When the last client goes, they stay until the end of that `up`.
    authorization = client_rules.AUTHORIZATION if token.clients else {"defaultAction": "Allow"}
    security = {"jwt": {"providers": _providers(token, keys)}, "authorization": authorization}
    logged = (CLIENT_HEADER, client_rules.CHARGED_HEADER)
    removed = client_rules.INTERNAL_HEADERS if token.clients or token.name_callers else logged
    incoming = _from_clients(settings.max_request_size) | at(
        "headers.earlyRequestHeaders.remove", list(removed)
    )
    listener = f"{namespace}/{name}/https"

    def patched(*patches: Json) -> tuple[str, Json]:
        return "EnvoyPatchPolicy", {"targetRef": gateway, "type": "JSONPatch", "jsonPatches": list(patches)}

    if token.clients:
        rules = client_rules.table(token.audience, token.clients, token.stopped)
        specs[CLIENTS] = patched(*client_rules.patches(listener, rules))
    if settings.cors_origins:
        origins = {"origins": list(settings.cors_origins)}
        specs["cors"] = patched(*lua(listener, f"{PROJECT}.cors", "cors.lua", origins, before="jwt_authn"))
    outgoing = _to_models() | at("rateLimit", client_rules.budgets(token.clients))
    specs |= {
        "token": ("SecurityPolicy", target | security),
        "buffer": ("ClientTrafficPolicy", target | incoming),
        "backends": ("BackendTrafficPolicy", target | outgoing),
        "drop-token": patched(*_token_patches(listener, token)),
    }
    return found | {
        role: (f"{ENVOY_API}/v1alpha1:{kind}", {"spec": spec}) for role, (kind, spec) in specs.items()
    }


def _providers(token: TokenRule, keys: Json) -> list[Json]:
    """Envoy takes the first that verifies the token. identify.lua knows each by its name."""
    headers = [{"name": "Authorization", "valuePrefix": "Bearer "}, {"name": "x-api-key"}]
    common: Json = {"claimToHeaders": [{"claim": "azp", "header": CLIENT_HEADER}]}
    realm: Json = {**common, "issuer": token.issuer, "audiences": [token.audience]}
    if token.clients:
        realm["audiences"].append(CLIENTS_AUDIENCE)
        realm["extractFrom"] = {"headers": headers, "params": ["access_token"]}
    api_keys = {**common, "issuer": KEY_ISSUER, "extractFrom": {"headers": headers}}
    local = (("api-keys", api_keys, token.api_jwks), ("stored-key", realm, token.stored_jwks))
    return [
        *(
            {"name": name, **fields, "localJWKS": {"type": "Inline", "inline": jwks}}
            for name, fields, jwks in local
            if jwks is not None
        ),
        {"name": "keycloak", **realm, "remoteJWKS": keys},
    ]


def _key_server(host: str, port: int, authority: str) -> Json:
    """Without such a Backend, Envoy trusts only the CAs of its image."""
    tls: Json = {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": authority}]}
    if host.replace(".", "").isdigit():
        return {"endpoints": [{"ip": {"address": host, "port": port}}], "tls": tls}
    return {"endpoints": [{"fqdn": {"hostname": host, "port": port}}], "tls": {**tls, "sni": host}}


def _from_clients(size: str) -> Json:
    """AI Gateway reads a whole request to find its model. Over HTTP/2, the stream's window is the buffer."""
    return {
        "connection": {"bufferLimit": size},
        "http2": {"initialStreamWindowSize": size, "initialConnectionWindowSize": size},
    }


def _to_models() -> Json:
    error = {"error": {"message": _NOT_FOUND, "type": "invalid_request_error", "code": "model_not_found"}}
    not_found = {
        "source": "Local",
        "match": {"statusCodes": [{"type": "Value", "value": 404}]},
        "response": {
            "contentType": "application/json",
            "body": {"type": "Inline", "inline": json.dumps(error)},
        },
    }
    return {
        # A connection through a Service stays with one pod. Each takes its last request before a stopping pod
        # refuses any, and new replicas get their share. A call in flight is not cut.
        "timeout": {"http": {"maxConnectionDuration": duration(PRE_STOP_SECONDS // 2)}},
        "responseOverride": [not_found],
    }


def _token_patches(listener: str, token: TokenRule) -> Iterator[Json]:
    """Envoy Gateway has no field for any of these."""

    def on_providers(which: str, path: str, value: object) -> Json:
        return in_listener(listener, "jwt_authn", f".typed_config.providers{which}", path=path, value=value)

    # It would pass the token on to routers and models, which could reuse it.
    yield on_providers(".*", "/forward", False)
    if token.stored_jwks is not None:
        # While a new listener waited for Keycloak's keys, the old one would refuse the calls of the new routes.
        yield on_providers(".*.remote_jwks.async_fetch", "/fast_listener", True)
    if token.stored_jwks is not None or token.api_jwks is not None:
        # Each signature is checked once. Not so with fetched keys, where the cache would outlast a withdrawn one.
        yield on_providers(
            "[?(@.local_jwks.inline_string =~ /keys/)]", "/jwt_cache_config", {"jwt_cache_size": 1000}
        )
