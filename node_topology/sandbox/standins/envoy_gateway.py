"""Envoy Gateway: a Gateway becomes a Deployment and a Service, shaped by its class's EnvoyProxy."""

import hashlib

import yaml

from ...kube.kinds import BUDGET, CONFIG_MAP, DEPLOYMENT, ENVOY_PROXY, GATEWAY, GATEWAY_CLASS, SERVICE
from ...kube.objects import dig, is_terminating
from ...kube.store import key_of
from ...names import Json
from .load_balancers import address_of
from .objects import PLACEMENT, condition, deployment, pick
from .operator import Operator

CONTROLLER = {"control-plane": "envoy-gateway"}
CONTROLLER_NAME = "gateway.envoyproxy.io/gatewayclass-controller"


class GatewayClasses(Operator):
    """A class owns its Gateways' proxies, since those are in the controller's namespace."""

    kind = GATEWAY_CLASS
    reads = (GATEWAY, ENVOY_PROXY)
    controller = CONTROLLER
    finalizer = "gateway-exists-finalizer.gateway.networking.k8s.io"

    def reconcile(self, item: Json) -> None:
        if item["spec"]["controllerName"] != CONTROLLER_NAME:
            return
        self._drop_unused_proxies(item)
        named = item["spec"].get("parametersRef")
        found = not named or bool(self.stores[ENVOY_PROXY].get(named.get("namespace", ""), named["name"]))
        accepted = condition(item, "Accepted", found, "InvalidParameters", "Its EnvoyProxy does not exist")
        self.set_status(item, {"conditions": [accepted]})

    def finalize(self, item: Json) -> bool:
        return not self._drop_unused_proxies(item)

    def _drop_unused_proxies(self, item: Json) -> list[str]:
        name = item["metadata"]["name"]
        used = [_proxy_name(g) for g in self.stores[GATEWAY].all() if g["spec"]["gatewayClassName"] == name]
        for kind in (DEPLOYMENT, SERVICE, BUDGET):
            self.prune(item, kind, used)
        return used


class Gateways(Operator):
    kind = GATEWAY
    reads = (GATEWAY_CLASS, ENVOY_PROXY, DEPLOYMENT, SERVICE, BUDGET)
    controller = CONTROLLER

    def reconcile(self, item: Json) -> None:
        owner = self.stores[GATEWAY_CLASS].get("", item["spec"]["gatewayClassName"])
        if not owner or is_terminating(owner) or owner["spec"]["controllerName"] != CONTROLLER_NAME:
            return
        named = dig(item, "spec", "infrastructure", "parametersRef") or owner["spec"].get("parametersRef")
        proxy = named and self.stores[ENVOY_PROXY].get(named.get("namespace", key_of(item)[0]), named["name"])
        if named and not proxy:
            return
        settings = dig(proxy, "spec", "provider", "kubernetes") or {}
        home = dig(self.installed(self.controller), "metadata", "namespace")
        metadata = {"name": _proxy_name(item), "namespace": home, "labels": _labels(item)}
        workload = self.ensure(DEPLOYMENT, {**_deployment(item, settings), "metadata": metadata}, owner)
        service = self.ensure(SERVICE, _service(item, settings, metadata), owner)
        if limits := pick(settings.get("envoyPDB"), "minAvailable", "maxUnavailable"):
            budget = {**limits, "selector": {"matchLabels": _labels(item)}}
            self.ensure(BUDGET, {"metadata": metadata, "spec": budget}, owner)
        elif unwanted := self.stores[BUDGET].get(home, metadata["name"]):
            self.remove(BUDGET, unwanted)
        balanced = service["spec"]["type"] == "LoadBalancer"
        address = address_of(service) if balanced else service["spec"]["clusterIP"]
        programmed = bool(address and dig(workload, "status", "availableReplicas"))
        why_not = "NoResources" if address else "AddressNotAssigned"
        status = {
            "addresses": [{"type": "IPAddress", "value": address}] if address else None,
            "conditions": [
                condition(item, "Accepted", True),
                condition(item, "Programmed", programmed, why_not),
            ],
        }
        self.set_status(item, status)


class RateLimitService(Operator):
    """It runs while the controller's own config has a `rateLimit`."""

    kind = CONFIG_MAP
    controller = CONTROLLER

    def reconcile(self, item: Json) -> None:
        if item["metadata"]["name"] != "envoy-gateway-config":
            return
        config = yaml.safe_load(dig(item, "data", "envoy-gateway.yaml") or "")
        if not dig(config, "rateLimit"):
            self.prune(item, DEPLOYMENT)
            return
        given = dig(config, "provider", "kubernetes", "rateLimitDeployment") or {}
        labels = {"app.kubernetes.io/name": "envoy-ratelimit", "app.kubernetes.io/component": "ratelimit"}
        container = {
            "name": "envoy-ratelimit",
            "image": "ratelimit",
            **pick(given.get("container"), "resources"),
        }
        template = {
            "metadata": {"labels": labels},
            "spec": {**pick(given.get("pod"), *PLACEMENT), "containers": [container]},
        }
        self.ensure(
            DEPLOYMENT,
            deployment("envoy-ratelimit", labels, template, **pick(given, "replicas", "strategy")),
            item,
        )


def _proxy_name(gateway: Json) -> str:
    namespace, name = key_of(gateway)
    suffix = hashlib.sha256(f"{namespace}/{name}".encode()).hexdigest()[:8]
    return f"envoy-{f'{namespace}-{name}'[:48]}-{suffix}"


def _labels(gateway: Json) -> Json:
    namespace, name = key_of(gateway)
    return {
        "app.kubernetes.io/name": "envoy",
        "app.kubernetes.io/component": "proxy",
        "app.kubernetes.io/managed-by": "envoy-gateway",
        "gateway.envoyproxy.io/owning-gateway-name": name,
        "gateway.envoyproxy.io/owning-gateway-namespace": namespace,
    }


def _deployment(gateway: Json, settings: Json) -> Json:
    given = settings.get("envoyDeployment") or {}
    pod = given.get("pod") or {}
    envoy = {"name": "envoy", "image": "envoy", "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}}}
    helper = {"requests": {"cpu": "10m", "memory": "32Mi"}}
    containers = [
        {**envoy, **pick(given.get("container"), "image", "resources")},
        {"name": "shutdown-manager", "image": "envoy-gateway", "resources": helper},
    ]
    template = {
        "metadata": {"labels": {**pod.get("labels", {}), **_labels(gateway)}, **pick(pod, "annotations")},
        "spec": {**pick(pod, *PLACEMENT), "containers": containers},
    }
    return deployment(_proxy_name(gateway), _labels(gateway), template, **pick(given, "replicas", "strategy"))


def _service(gateway: Json, settings: Json, metadata: Json) -> Json:
    given = settings.get("envoyService") or {}
    ports = sorted({listener["port"] for listener in gateway["spec"]["listeners"]})
    spec = {
        "type": given.get("type", "LoadBalancer"),
        "selector": _labels(gateway),
        "ports": [{"name": f"port-{port}", "port": port} for port in ports],
    }
    if spec["type"] != "ClusterIP":
        spec["externalTrafficPolicy"] = given.get("externalTrafficPolicy", "Local")
    return {"metadata": {**metadata, **pick(given, "annotations")}, "spec": spec}
