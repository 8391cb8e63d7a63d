"""The policies on the models' gateway: who may call, how much they may send, and how Envoy reaches the models."""

import json
from dataclasses import dataclass
from urllib.parse import urlsplit

from node_topology.names import CLIENT_HEADER, CLIENTS_AUDIENCE, Json
from node_topology.serving.vllm import PRE_STOP_SECONDS
from node_topology.settings import Gateways

from . import client_rules
from .client_rules import ClientRule
from .support.values import at

_ENVOY_API = "gateway.envoyproxy.io"
_NOT_FOUND = (
    "No model of that name serves this path. GET /v1/models lists the models. They answer at "
    "/v1/chat/completions, /v1/completions, /v1/responses, /v1/embeddings and /cohere/v2/rerank."
)
_PROVIDERS = (
    "$.filter_chains[*].filters[*].typed_config"
    ".http_filters[?(@.name == 'envoy.filters.http.jwt_authn')].typed_config.providers.*"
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
    """Put the caller's client id into a header, as `clients` also do. Metrics are labelled by it."""


def duration(seconds: int) -> str:
    """The Gateway API takes at most five digits, which a day's seconds do not exceed."""
    return f"{seconds}s"


def policies(namespace: str, name: str, token: TokenRule, settings: Gateways) -> dict[str, tuple[str, Json]]:
    """The `apiVersion:Kind` and body of each object, by its role. Its name is to be `<name>-<role>`."""
    gateway = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": name}
    target = {"targetRefs": [gateway]}
    keys: Json = {"uri": token.keys_url}
    specs: dict[str, tuple[str, Json]] = {}
    found: dict[str, tuple[str, Json]] = {}
    if token.keys_ca_certificate:
        host, port = urlsplit(token.keys_url).hostname or "", urlsplit(token.keys_url).port or 443
        found["keys-ca"] = ("v1:ConfigMap", {"data": {"ca.crt": token.keys_ca_certificate}})
        specs["keys"] = ("Backend", _key_server(host, port, f"{name}-keys-ca"))
        keys["backendRefs"] = [{"group": _ENVOY_API, "kind": "Backend", "name": f"{name}-keys", "port": port}]
    provider: Json = {
        "name": "keycloak",
        "issuer": token.issuer,
        "audiences": [token.audience],
        "remoteJWKS": keys,
    }
    security: Json = {"jwt": {"providers": [provider]}}
    incoming = _from_clients(settings.max_request_size)
    if token.clients:
        provider["audiences"].append(CLIENTS_AUDIENCE)
        security["authorization"] = client_rules.authorization(
            provider["name"], token.audience, token.clients
        )
    if token.clients or token.name_callers:
        provider["claimToHeaders"] = [{"claim": "azp", "header": CLIENT_HEADER}]
        incoming |= at("headers.earlyRequestHeaders.remove", list(client_rules.INTERNAL_HEADERS))
    outgoing = _to_models() | at("rateLimit", client_rules.budgets(token.clients))
    specs |= {
        "token": ("SecurityPolicy", target | security),
        "buffer": ("ClientTrafficPolicy", target | incoming),
        "backends": ("BackendTrafficPolicy", target | outgoing),
        "drop-token": (
            "EnvoyPatchPolicy",
            {"targetRef": gateway, **_drop_token(f"{namespace}/{name}/https")},
        ),
    }
    return found | {
        role: (f"{_ENVOY_API}/v1alpha1:{kind}", {"spec": spec}) for role, (kind, spec) in specs.items()
    }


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


def _drop_token(listener: str) -> Json:
    """Envoy Gateway has no field for this, and passes the token on to routers and models, which could reuse it."""
    operation = {"op": "add", "jsonPath": _PROVIDERS, "path": "/forward", "value": False}
    kind = "type.googleapis.com/envoy.config.listener.v3.Listener"
    return {"type": "JSONPatch", "jsonPatches": [{"type": kind, "name": listener, "operation": operation}]}
