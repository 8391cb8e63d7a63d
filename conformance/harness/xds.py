"""The configuration that a running Envoy has. It shows for every route at once whether it demands a token."""

from dataclasses import dataclass

import httpx2 as httpx

from node_topology.names import GATEWAY_NAMESPACE, Json

from .stack import Stack

JWT_FILTER = "envoy.filters.http.jwt_authn"


@dataclass(frozen=True)
class ProxyConfig:
    filters: list[Json]  # the HTTP filters of its listeners, in order
    routes: list[Json]

    @property
    def jwt(self) -> Json | None:
        return next((each["typed_config"] for each in self.filters if each["name"] == JWT_FILTER), None)

    def token_provider(self, route: Json) -> Json | None:
        """The last of the providers whose token the route takes. None if it also passes a request without one."""
        name = route.get("typed_per_filter_config", {}).get(JWT_FILTER, {}).get("requirement_name")
        jwt = self.jwt or {}
        requirement = jwt.get("requirement_map", {}).get(name, {})
        either = requirement.get("requires_any", {}).get("requirements", [requirement])
        providers = [one.get("provider_name") for one in either]
        return dict(jwt["providers"][providers[-1]]) if all(providers) else None


def proxy_config(stack: Stack, namespace: str, gateway: str) -> ProxyConfig:
    pods = stack.ready(f"envoy-{namespace}-{gateway}"[:40])
    assert pods
    with stack.forwarded(GATEWAY_NAMESPACE, f"pod/{pods[0]['metadata']['name']}", 19000) as url:
        parts = httpx.get(f"{url}/config_dump", trust_env=False, timeout=60).json()["configs"]
    dump = {key: value for part in parts for key, value in part.items()}
    listeners = [
        one["active_state"]["listener"] for one in dump["dynamic_listeners"] if "active_state" in one
    ]
    managers = [
        network_filter["typed_config"]
        for listener in listeners
        for chain in filter(None, [*listener.get("filter_chains", ()), listener.get("default_filter_chain")])
        for network_filter in chain["filters"]
    ]
    hosts = [
        host for one in dump["dynamic_route_configs"] for host in one["route_config"].get("virtual_hosts", ())
    ]
    return ProxyConfig(
        [each for manager in managers if "rds" in manager for each in manager["http_filters"]],
        [route for host in hosts for route in host["routes"]],
    )
