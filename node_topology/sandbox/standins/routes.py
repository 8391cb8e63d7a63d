"""Routes, policies and AI backends make no pods. They are accepted once what they name exists."""

from ...kube.kinds import AI_BACKEND, AI_ROUTE, CLIENT_POLICY, GATEWAY, HTTP_ROUTE, SECURITY_POLICY
from ...names import Json
from .envoy_gateway import CONTROLLER, CONTROLLER_NAME
from .objects import condition
from .operator import Operator

_AI_CONTROLLER = {"app.kubernetes.io/name": "ai-gateway-helm"}
_AI_FINALIZER = "aigateway.envoyproxy.io/finalizer"


class _Attached(Operator):
    reads = (GATEWAY,)

    def gateways(self, item: Json, key: str) -> list[Json]:
        """Those of the item's references that name an existing Gateway."""
        own = item["metadata"]["namespace"]
        named = ({"namespace": own, **each} for each in item["spec"].get(key) or ())
        return [
            {
                "group": GATEWAY.group,
                "kind": GATEWAY.name,
                "namespace": each["namespace"],
                "name": each["name"],
            }
            for each in named
            if self.stores[GATEWAY].get(each["namespace"], each["name"])
        ]


class Routes(_Attached):
    kind = HTTP_ROUTE
    controller = CONTROLLER

    def reconcile(self, item: Json) -> None:
        conditions = [condition(item, "Accepted", True), condition(item, "ResolvedRefs", True)]
        verdict = {"controllerName": CONTROLLER_NAME, "conditions": conditions}
        parents = [{"parentRef": each, **verdict} for each in self.gateways(item, "parentRefs")]
        self.set_status(item, {"parents": parents})


class SecurityPolicies(_Attached):
    kind = SECURITY_POLICY
    controller = CONTROLLER

    def reconcile(self, item: Json) -> None:
        verdict = {"controllerName": CONTROLLER_NAME, "conditions": [condition(item, "Accepted", True)]}
        ancestors = [{"ancestorRef": each, **verdict} for each in self.gateways(item, "targetRefs")]
        self.set_status(item, {"ancestors": ancestors})


class ClientPolicies(SecurityPolicies):
    kind = CLIENT_POLICY


class AIRoutes(_Attached):
    kind = AI_ROUTE
    controller = _AI_CONTROLLER
    finalizer = _AI_FINALIZER

    def reconcile(self, item: Json) -> None:
        found = len(self.gateways(item, "parentRefs")) == len(item["spec"].get("parentRefs") or ())
        accepted = condition(item, "Accepted", found, "NotAccepted", "Its Gateway does not exist")
        self.set_status(item, {"conditions": [accepted]})


class AIBackends(Operator):
    kind = AI_BACKEND
    controller = _AI_CONTROLLER
    finalizer = _AI_FINALIZER

    def reconcile(self, item: Json) -> None:
        self.set_status(item, {"conditions": [condition(item, "Accepted", True)]})
