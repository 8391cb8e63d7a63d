"""What the gateways publish beyond the models' API and the login, and whether they can enforce the clients' rules."""

import re
from collections.abc import Iterator

from ..errors import Problem, listed
from ..kube.kinds import CONFIG_MAP, CRD, HTTP_ROUTE, INFERENCE_SERVICE
from ..kube.objects import controller_of
from ..names import PREDICTOR_NAMESPACE
from ..records.inventory import Item
from .facts import Facts
from .neighbours import service_namespaces


def published_by_default(facts: Facts) -> Iterator[Problem]:
    """These stay on for stacks that rely on them. Setting either key, to any value, ends its warning."""
    settings = facts.settings
    hosted = [
        model.name for model in settings.running.values() if not model.is_llm and settings.kserve.install
    ]
    if hosted and "model_hosts" not in settings.gateways.model_fields_set:
        found = f"is not set, so {listed(hosted)} can also be called under models.{settings.domain}"
        fix = f"Set it to false if clients call only {settings.domain}. Set it to true to keep those hosts."
        yield Problem("gateways.model_hosts", found, fix, warning=True)
    if settings.keycloak.install and "admin_console" not in settings.keycloak.model_fields_set:
        found = f"is not set, so Keycloak's admin console and master realm are public at {settings.auth_host}"
        fix = "Set it to false to publish only the login. Set it to true to keep them public."
        yield Problem("keycloak.admin_console", found, fix, warning=True)


def borrowed_gateway(facts: Facts) -> Iterator[Problem]:
    """What `clients` need of somebody else's Envoy Gateway."""
    settings, find = facts.settings, facts.cluster.find
    if settings.envoy_gateway.install or not settings.clients:
        return
    config = find(CONFIG_MAP.path(service_namespaces(facts)["envoy_gateway"], "envoy-gateway-config"))
    if config and not re.search(r'enableEnvoyPatchPolicy"?: *true', str(config.get("data"))):
        found = "the cluster's Envoy Gateway ignores EnvoyPatchPolicies, so it would refuse every call"
        fix = "Set config.envoyGateway.extensionApis.enableEnvoyPatchPolicy: true in its Helm values."
        yield Problem("clients", found, fix)
    if any(one.has_budget or one.requests_per_minute for one in settings.clients):
        definition = find(CRD.path(name="backendtrafficpolicies.gateway.envoyproxy.io"))
        if "clientSelectors" in (schema := str(definition)) and "fromMetadata" not in schema:
            found = "have limits, which the cluster's Envoy Gateway is too old to enforce"
            yield Problem("clients", found, "Upgrade it and its CRDs to 1.9 or later.")


def kserve_routes(facts: Facts) -> list[Item]:
    """The routes that KServe made for our models, which it leaves once they are cluster-local."""
    ours = {
        (INFERENCE_SERVICE.name, model.name) for model in facts.settings.running.values() if not model.is_llm
    }
    routes = facts.cluster.items(HTTP_ROUTE.path(PREDICTOR_NAMESPACE), metadata_only=True, missing_ok=True)
    return [
        Item(HTTP_ROUTE, PREDICTOR_NAMESPACE, route["metadata"]["name"])
        for route in routes
        if (owner := controller_of(route)) and (owner["kind"], owner["name"]) in ours
    ]
