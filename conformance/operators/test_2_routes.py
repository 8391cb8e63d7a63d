"""Every route to a model wants a token, and the login route does not: in the proxies' real configuration."""

from collections import Counter
from urllib.parse import urlsplit

import pytest

from node_topology import names

from ..harness import xds
from ..harness.waiting import eventually
from . import scenario

ROUTES = "gateway.networking.k8s.io/v1", "httproutes"


def served(config):
    """The HTTPRoutes that a proxy's routes come from. Envoy Gateway names them httproute/NAMESPACE/NAME/..."""
    return {tuple(route["name"].split("/")[1:3]) for route in config.routes}


@pytest.fixture(scope="module")
def models(stack):
    """The AI gateway's proxy, once it has every route of the models' namespaces."""

    def complete():
        config = xds.proxy_config(stack, names.AI_GATEWAY_NAMESPACE, names.AI_GATEWAY)
        every = {(each["metadata"]["namespace"], each["metadata"]["name"]) for each in stack.items(*ROUTES)}
        assert served(config) == every - {(names.KEYCLOAK_NAMESPACE, "keycloak")}
        assert [r["name"] for r in config.routes if r.get("direct_response", {}).get("status") == 500] == []
        return config

    return eventually(complete)


@pytest.fixture(scope="module")
def login(stack):
    return xds.proxy_config(stack, names.GATEWAY_NAMESPACE, names.PLATFORM_GATEWAY)


def test_every_route_of_the_ai_gateway_demands_our_token(stack, models):
    outputs = stack.outputs()
    issuer = outputs["token_url"].removesuffix("/protocol/openid-connect/token")
    assert models.filters[0]["name"] == xds.JWT_FILTER  # before anything reads the request's body
    for route in models.routes:
        provider = models.token_provider(route)
        assert provider, route["name"]
        assert (provider["issuer"], provider["audiences"]) == (issuer, [outputs["client_id"]])


def test_the_routes_beside_those_by_name_are_among_them(models):
    assert served(models) >= {
        (names.LLM_NAMESPACE, "chat-kserve-route"),
        (names.PREDICTOR_NAMESPACE, "plain.by-host"),
        (names.PREDICTOR_NAMESPACE, "plain.description"),
    }


def test_each_model_has_one_route_by_its_served_name(models):
    by_name = [
        header["string_match"]["exact"]
        for route in models.routes
        for header in route["match"].get("headers", ())
        if header["name"] == "x-ai-eg-model" and "route" in route
    ]
    assert sorted(by_name) == sorted(model.get("served_name", model["name"]) for model in scenario.MODELS)


def test_a_request_passes_its_router_once(models):
    routers = Counter(each["name"] for each in models.filters if "/endpointpicker/" in each["name"])
    assert list(routers.values()) == [1] * list(scenario.PLATFORM_PODS.values()).count("model_router")


def test_the_login_gateway_wants_no_token_and_leads_only_to_keycloak(stack, login):
    assert login.jwt is None
    assert served(login) == {(names.KEYCLOAK_NAMESPACE, "keycloak")}
    assert all("route" in route for route in login.routes)
    path = urlsplit(stack.outputs()["token_url"]).path
    prefixes = [
        route["match"].get("path_separated_prefix") or route["match"]["prefix"] for route in login.routes
    ]
    assert path.startswith(tuple(prefixes))


def test_a_models_route_cannot_attach_to_the_login_gateway(stack):
    routes = f"/apis/{ROUTES[0]}/namespaces/{names.PREDICTOR_NAMESPACE}/{ROUTES[1]}"
    spec = {
        "parentRefs": [{"name": names.PLATFORM_GATEWAY, "namespace": names.GATEWAY_NAMESPACE}],
        "rules": [{"backendRefs": [{"name": "plain-predictor", "port": 80}]}],
    }

    def refused():
        parents = stack.cluster.get(f"{routes}/open").get("status", {}).get("parents", ())
        verdicts = [(c["type"], c["reason"]) for parent in parents for c in parent["conditions"]]
        assert ("Accepted", "NotAllowedByListeners") in verdicts

    route = {"apiVersion": ROUTES[0], "kind": "HTTPRoute", "metadata": {"name": "open"}, "spec": spec}
    stack.cluster.create(routes, route)
    try:
        eventually(refused)
    finally:
        stack.cluster.delete(f"{routes}/open")


def test_only_the_two_proxies_are_exposed(stack):
    exposed = [each for each in stack.items("v1", "services") if each["spec"]["type"] != "ClusterIP"]
    owners = [each["metadata"]["labels"].get("gateway.envoyproxy.io/owning-gateway-name") for each in exposed]
    assert sorted(owners) == [names.AI_GATEWAY, names.PLATFORM_GATEWAY]
    assert stack.items("networking.k8s.io/v1", "ingresses") == []
