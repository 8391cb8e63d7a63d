"""The objects through which a gateway sends requests on. Models, routes and Keycloak share them."""

import json
import re
from typing import Final

import pulumi
from pulumi_command import local

from node_topology.kube.kinds import AI_BACKEND, AI_ROUTE, HTTP_ROUTE
from node_topology.kube.objects import digest
from node_topology.names import PROJECT, Json
from node_topology.serving import model_pods
from node_topology.settings import ClusterSettings, Model

from .client_rules import COST, MODEL_HEADER
from .gateway import Gateway
from .gateway_policies import ENVOY_API, duration
from .support.base import ACCEPTED, After, Component, waiting_for

_PAUSE: Final = (
    "sleep 15"  # the kubelet renews the sidecar's file, which the sidecar reads every five seconds
)


def object_name(name: str) -> str:
    """A name that callers send, as a part of a Kubernetes name."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return plain if plain == name else f"{plain}-{digest(name)[:8]}".lstrip("-")


def retry_spec(route: str, *, fallback: bool = False) -> Json:
    """A request that cannot connect goes to another backend or pod. Only a fallback gets one that has failed."""
    retry: Json = {"numRetries": 2, "retryOn": {"triggers": ["5xx" if fallback else "connect-failure"]}}
    return {
        "targetRefs": [{"group": HTTP_ROUTE.group, "kind": HTTP_ROUTE.name, "name": route}],
        "mergeType": "StrategicMerge",  # or it would replace the Gateway's policy, which has the budgets
        "retry": retry | ({"numAttemptsPerPriority": 1} if fallback else {}),
    }


def pool(model: Model) -> Json:
    """The backend through which a call reaches the model's router."""
    name = f"{model.name}-inference-pool"
    return {"group": "inference.networking.k8s.io", "kind": "InferencePool", "name": name}


def route_spec(gateway: Gateway, name: str, backends: list[Json], match: str = "Exact") -> Json:
    rule = {
        "matches": [{"headers": [{"type": match, "name": MODEL_HEADER, "value": name}]}],
        "backendRefs": backends,
        "timeouts": {"request": duration(gateway.settings.request_timeout)},
    }
    spec = {"parentRefs": [gateway.reference], "rules": [rule]}
    return spec | ({"llmRequestCosts": [COST]} if gateway.counts_tokens else {})


class Routing(Component):
    def _backend(
        self, prefix: str, full_name: str, model: Model, cluster: ClusterSettings, after: After
    ) -> pulumi.Resource:
        """The model's Service. An AIServiceBackend cannot name one, only a Backend."""
        service, port = model_pods.service(model)
        address = {"hostname": cluster.host(service, model_pods.namespace(model)), "port": port}
        body: Json = {"spec": {"endpoints": [{"fqdn": address}]}}
        made = self._object(f"{prefix}backend", f"{ENVOY_API}/v1alpha1:Backend", full_name, body, after=after)
        spec = {
            "schema": {"name": "Cohere", "version": "v2"} if model.task == "rerank" else {"name": "OpenAI"},
            "backendRef": {"group": ENVOY_API, "kind": "Backend", "name": full_name.partition("/")[2]},
        }
        kind = AI_BACKEND.qualified
        return self._object(f"{prefix}ai-backend", kind, full_name, {"spec": spec}, after=[made])

    def _ai_route(self, role: str, full_name: str, spec: Json, after: After) -> pulumi.CustomResource:
        """AI Gateway makes an HTTPRoute of the same name. KServe's have the model's name, so ours have a dot."""
        kind = AI_ROUTE.qualified
        return self._object(role, kind, full_name, {"spec": spec}, wait=ACCEPTED, after=after)

    def _pause(self, role: str, route: pulumi.Resource) -> pulumi.Resource:
        """Exists once AI Gateway's sidecars know a new route's backends. Until then, a call to one gets 500."""
        return local.Command(f"{self._prefix}-{role}", create=_PAUSE, opts=waiting_for([route], parent=self))

    def _description(self, prefix: str, full_name: str, gateway: Gateway, name: str) -> None:
        """Answers GET /v1/models/<name>, which OpenAI's clients ask and AI Gateway does not serve."""
        about = {"id": name, "object": "model", "created": 0, "owned_by": PROJECT}
        answer = {"contentType": "application/json", "body": {"type": "Inline", "inline": json.dumps(about)}}
        body: Json = {"spec": {"directResponse": {"statusCode": 200, **answer}}}
        kind = f"{ENVOY_API}/v1alpha1:HTTPRouteFilter"
        made = self._object(f"{prefix}description", kind, full_name, body, after=[gateway.ready])
        reference = {"group": ENVOY_API, "kind": "HTTPRouteFilter", "name": full_name.partition("/")[2]}
        rule = {
            "matches": [{"method": "GET", "path": {"type": "Exact", "value": f"/v1/models/{name}"}}],
            "filters": [{"type": "ExtensionRef", "extensionRef": reference}],
        }
        body = {"spec": {"parentRefs": [gateway.reference], "rules": [rule]}}
        kind = HTTP_ROUTE.qualified
        self._object(f"{prefix}description-route", kind, f"{full_name}.description", body, after=[made])
