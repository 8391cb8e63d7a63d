"""The configuration that the real Envoy Gateway, with the AI Gateway's extension, serves to a proxy.

It shows for every route at once whether it demands a token, also where no Envoy runs.
"""

import base64
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from node_topology.kube.cluster import Cluster
from node_topology.names import GATEWAY_NAMESPACE, Json

from . import build, inputs

JWT_FILTER = "envoy.filters.http.jwt_authn"


@dataclass(frozen=True)
class ProxyConfig:
    filters: list[Json]  # the HTTP filters of its listeners, in order
    routes: list[Json]

    @property
    def jwt(self) -> Json | None:
        return next((each["typed_config"] for each in self.filters if each["name"] == JWT_FILTER), None)

    def token_provider(self, route: Json) -> Json | None:
        """The provider whose token the route demands. None if it also passes a request without one."""
        name = route.get("typed_per_filter_config", {}).get(JWT_FILTER, {}).get("requirement_name")
        jwt = self.jwt or {}
        provider = jwt.get("requirement_map", {}).get(name, {}).get("provider_name")
        return dict(jwt["providers"][provider]) if provider else None


def proxy_config(cluster: Cluster, namespace: str, gateway: str) -> ProxyConfig:
    base = f"/api/v1/namespaces/{GATEWAY_NAMESPACE}"
    address = cluster.get(f"{base}/services/envoy-gateway")["spec"]["clusterIP"]
    credentials = cluster.get(f"{base}/secrets/envoy")["data"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "certificates")
        inputs.write(folder, {name: base64.b64decode(value) for name, value in credentials.items()})
        command = [str(build.XDS_CLIENT.path()), f"{address}:18000", f"{namespace}/{gateway}", str(folder)]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    resources = [json.loads(line) for line in output.splitlines()]
    managers = [
        network_filter["typed_config"]
        for resource in resources
        for chain in filter(None, [*resource.get("filter_chains", ()), resource.get("default_filter_chain")])
        for network_filter in chain["filters"]
    ]
    return ProxyConfig(
        [each for manager in managers if "rds" in manager for each in manager["http_filters"]],
        [route for each in resources for host in each.get("virtual_hosts", ()) for route in host["routes"]],
    )
