"""An entry of `routes`: one name for one model or several, whose change fails no call.

AI Gateway's sidecar learns of a backend some seconds after Envoy does, and Envoy drops a deleted route's backends a
moment before the route. So the models of an AIGatewayRoute never change, and none is deleted while it takes calls.
A new one is made beside it, and once that can answer, a patch turns off every other route for the name.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from node_topology.kube.kinds import BACKEND_POLICY
from node_topology.kube.objects import digest
from node_topology.names import LLM_NAMESPACE, Json
from node_topology.settings import Route
from node_topology.settings.routes import Target, public_names, targets

from .client_rules import MODEL_HEADER
from .gateway import Gateway
from .gateway_policies import ENVOY_API
from .model import ModelComponent
from .routing import Routing, object_name, pool, retry_spec, route_spec
from .support.base import Args, known_after


@dataclass(frozen=True, kw_only=True)
class ModelRouteArgs(Args):
    route: Route
    models: Sequence[ModelComponent]
    """Those that the route names, and any that is itself served under the route's name."""
    gateway: Gateway


def spec(gateway: Gateway, name: str, backends: list[Json], *, listed: bool) -> Json:
    """An exact match wins over a pattern. So without the patch, a model of that name has its calls back."""
    found = route_spec(gateway, _pattern(name), backends, "RegularExpression")
    # GET /v1/models lists the exact matches. This one matches no call.
    headers = [
        {"type": "Exact", "name": MODEL_HEADER, "value": name},
        {"type": "RegularExpression", "name": "host", "value": r"[^\s\S]"},
    ]
    found["rules"] += [{"matches": [{"headers": headers}]}] if listed else []
    return found


def patch_spec(gateway: Gateway, name: str, full_name: str) -> Json:
    """Envoy matches none of the calls with any route for this name but `full_name`."""
    value = "@.match.headers[0].string_match"
    named = f"{value}.exact == '{name}' || {value}.safe_regex.regex == '{_pattern(name)}'"
    operation = {
        "op": "add",
        "jsonPath": f"$.virtual_hosts[*].routes[?(({named}) && @.route.cluster != 'httproute/{full_name}/rule/0')]",
        "path": "/match/runtime_fraction",
        "value": {"default_value": {"numerator": 0}},
    }
    patch = {
        "type": "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        "name": "{namespace}/{name}/https".format(**gateway.reference),
        "operation": operation,
    }
    target = {key: gateway.reference[key] for key in ("group", "kind", "name")}
    return {"targetRef": target, "type": "JSONPatch", "jsonPatches": [patch]}


def _pattern(name: str) -> str:
    return name.replace(".", "[.]")  # no other character of a served name is special


def _sent_as(target: Target) -> Json:
    return {"modelNameOverride": target.adapter or target.model.vllm_name}


class ModelRoute(Routing):
    """Gives a name to one model, or to several by weight. Calls move once a new set of models is ready.

    chat = Route(name="chat", models={"qwen": 90, "smol": 10})
    route_args = ModelRouteArgs(policy=policy, route=chat, models=[llm, predictor], gateway=gateway)
    route = ModelRoute("chat", route_args)
    """

    model_name: pulumi.Output[str]
    """What a request's `model` must be."""

    def __init__(self, name: str, args: ModelRouteArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("ModelRoute", name, opts)
        route, gateway, parts = args.route, args.gateway, {one.model.name: one for one in args.models}
        known = targets([one.model for one in args.models])
        # A weight of 0 is left out: AI Gateway can mix up a rule's backends while a weight changes to or from 0.
        shares = [(known[one], {"weight": weight}) for one, weight in sorted(route.models.items()) if weight]
        shares += [(known[route.fallback], {"priority": 1})] if route.fallback else []
        used = {one.model.name: one.model for one, _ in shares}
        base, (first, _) = f"{object_name(route.name)}.route", shares[0]
        after: list[pulumi.Resource] = [gateway.ready, *(parts[key] for key in used)]
        if len(shares) == 1 and first.model.has_router and not first.adapter:
            backends = [pool(first.model) | _sent_as(first)]
        else:  # a rule can have one pool or several Services
            backends = [{"name": f"{base}.{one.model.name}"} | _sent_as(one) | share for one, share in shares]
            after += [
                self._backend(
                    f"{key}-", f"{LLM_NAMESPACE}/{base}.{key}", model, args.cluster, [gateway.ready]
                )
                for key, model in used.items()
            ]
        revision = digest([one | {"weight": None} for one in backends])[:8]
        full_name = f"{LLM_NAMESPACE}/{base}-{revision}"
        if len(backends) > 1:
            body = {"spec": retry_spec(f"{base}-{revision}", fallback=bool(route.fallback))}
            kind = BACKEND_POLICY.qualified
            after.append(self._object(f"{revision}-retry", kind, full_name, body, after=[gateway.ready]))
        takes_over = route.name in public_names([one.model for one in args.models], ())
        if not takes_over:
            self._description("", f"{LLM_NAMESPACE}/{base}", gateway, route.name)
        made = self._ai_route(
            revision, full_name, spec(gateway, route.name, backends, listed=not takes_over), after
        )
        # A fallback answers for the others, and may be added because they are down.
        needed = [known[route.fallback].model.name] if route.fallback else used
        options = pulumi.ResourceOptions(parent=self, ignore_changes=["awaited"])
        ready = [
            parts[key].readiness(f"{name}-{revision}-{key}-ready", options, whole=False) for key in needed
        ]
        switch = self._object(
            "switch",
            f"{ENVOY_API}/v1alpha1:EnvoyPatchPolicy",
            f"{gateway.reference['namespace']}/{base}",
            {"spec": patch_spec(gateway, route.name, full_name)},
            after=[self._pause(f"{revision}-loaded", made), *ready],
        )
        self.model_name = known_after(switch, route.name)
        self.register_outputs({"model_name": self.model_name})
