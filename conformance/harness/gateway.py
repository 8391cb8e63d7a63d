"""What tests do to the models' gateway and to Keycloak, as an administrator would with kubectl."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from node_topology.kube.kinds import CONFIG_MAP
from node_topology.names import AI_GATEWAY, GATEWAY_NAMESPACE, KEYCLOAK_NAMESPACE, Json

from .platform import Platform
from .waiting import eventually

_PROXY = (
    f"--namespace={GATEWAY_NAMESPACE}",
    f"--selector=gateway.envoyproxy.io/owning-gateway-name={AI_GATEWAY}",
)
_KEYCLOAK = (f"--namespace={KEYCLOAK_NAMESPACE}", "statefulset/keycloak")
_COREFILE = CONFIG_MAP.path("kube-system", "coredns")


def log(platform: Platform) -> str:
    return platform.stack.run("kubectl", "logs", *_PROXY, "--container=envoy", "--tail=-1").stdout


def logged(platform: Platform, agent: str) -> Json:
    """The one line of the call that had this User-Agent. Envoy writes its log every ten seconds."""

    def find() -> Json:
        lines = [json.loads(line) for line in log(platform).splitlines() if line.startswith("{")]
        found = [line for line in lines if line["user-agent"] == agent]
        assert len(found) == 1, found
        return dict(found[0])

    return eventually(find, 30)


def replace_proxies(platform: Platform) -> None:
    old = {pod["metadata"]["uid"] for pod in platform.stack.ready("envoy-envoy-ai-gateway")}
    platform.stack.run("kubectl", "delete", "pods", *_PROXY, "--grace-period=5")

    def replaced() -> None:
        new = {pod["metadata"]["uid"] for pod in platform.stack.ready("envoy-envoy-ai-gateway")}
        assert old and new and not old & new
        with platform.client(seconds=5) as client:
            assert client.get(f"{platform.outputs['api_url']}/models").status_code == 401

    eventually(replaced)


def move_proxy(platform: Platform, pod: Json) -> None:
    """Starts a rollout, whose new pod must take another node."""
    run, node = platform.stack.run, pod["spec"]["nodeName"]

    def started() -> None:
        assert {one["spec"]["nodeName"] for one in platform.stack.ready("envoy-envoy-ai-gateway")} - {node}

    with platform.stack.cordoned(node):
        run("kubectl", "rollout", "restart", "deployment", *_PROXY)
        eventually(started)


@contextmanager
def keycloak_stopped(platform: Platform) -> Iterator[None]:
    run = platform.stack.run
    run("kubectl", "scale", *_KEYCLOAK, "--replicas=0")
    try:
        run("kubectl", "wait", _KEYCLOAK[0], "--for=delete", "pod/keycloak-0", "--timeout=2m")
        yield
    finally:
        run("kubectl", "scale", *_KEYCLOAK, "--replicas=1")
        eventually(platform.new_token, 600)


def resolve_login_in_pods(platform: Platform) -> None:
    """Gives the cluster's DNS the record of auth.<domain>."""
    stack, domain = platform.stack, platform.domain
    corefile = stack.cluster.get(_COREFILE)["data"]["Corefile"]
    record = f"{domain} {{\n  hosts {{\n    {platform.outputs['keycloak_address']} auth.{domain}\n  }}\n}}\n"
    stack.cluster.patch(_COREFILE, {"data": {"Corefile": f"{corefile.removesuffix(record)}{record}"}})
    for verb in ("restart", "status"):
        stack.run("kubectl", "rollout", verb, "--namespace=kube-system", "deployment/coredns")
