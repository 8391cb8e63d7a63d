"""The store behind the clients' budgets, and the values that make Envoy Gateway run its rate limit service on it."""

from dataclasses import dataclass, field

import pulumi

from node_topology.catalog.rate_limit import SERVICE, STORE, STORE_IMAGE
from node_topology.kube.objects import pruned
from node_topology.names import Json
from node_topology.serving.containers import RESTRICTED
from node_topology.settings import RateLimitSettings

from .providers import Password
from .support.base import Args, Component, waiting_for
from .support.values import at, merged

_PORT = 6379
_PASSWORD = {"valueFrom": {"secretKeyRef": {"name": STORE.name, "key": "password"}}}


@dataclass(frozen=True, kw_only=True)
class RateLimitArgs(Args):
    settings: RateLimitSettings = field(default_factory=RateLimitSettings)
    password_in_use: str | None = field(default=None, repr=False)
    """That of a Valkey that runs already, for a state that does not have it."""


def store_spec(args: RateLimitArgs) -> Json:
    """It has no volume, which would tie it to a node. A restart loses at most an hour's counts."""
    container = {
        "name": "valkey",
        "image": args.images.of(STORE_IMAGE),
        "command": ["valkey-server", "--save", "", "--requirepass", "$(PASSWORD)"],
        "env": [{"name": "PASSWORD", **_PASSWORD}],
        "ports": [{"name": "valkey", "containerPort": _PORT}],
        "readinessProbe": {"tcpSocket": {"port": _PORT}, "periodSeconds": 2},
        "resources": {**STORE.resources, "limits": {"memory": "256Mi"}},
        "securityContext": RESTRICTED | ({} if args.cluster.openshift else {"runAsUser": 999}),
    }
    pod = {
        **args.policy.placement(STORE),
        **at("imagePullSecrets", args.images.pull_secrets("rate_limit")),
        "automountServiceAccountToken": False,
        "containers": [container],
    }
    labels = dict(STORE.labels)
    return {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}


def envoy_gateway_values(args: RateLimitArgs) -> Json:
    container = {
        "env": [{"name": "REDIS_AUTH", **_PASSWORD}],
        "resources": SERVICE.resources,
        "securityContext": RESTRICTED if args.cluster.openshift else None,
    }
    pod = args.policy.placement(SERVICE)
    priority = at("value.spec.template.spec.priorityClassName", pod.get("priorityClassName"))
    deployment = {
        "replicas": args.policy.replicas(SERVICE),
        "strategy": args.policy.rollout(SERVICE),
        "pod": pod,
        "patch": priority,  # before 1.9.2, Envoy Gateway ignores the pod's own field
        "container": pruned(container),
    }
    store = f"{args.cluster.host(STORE.name, STORE.namespace)}:{_PORT}"
    limit = {
        "backend": {"type": "Redis", "redis": {"url": store}},
        "failClosed": args.settings.fail_closed,
        "timeout": "2s",  # after the default 20 ms, a busy node would let calls through uncounted
    }
    return merged(
        at("config.envoyGateway.rateLimit", limit),
        at("config.envoyGateway.provider.kubernetes.rateLimitDeployment", pruned(deployment)),
        # A running controller reads its config up to a minute late, and until then a budget fails every route.
        at("deployment.pod.annotations", {"node-topology/rate-limit": "on"}),
    )


class RateLimit(Component):
    """Runs the Valkey in which tokens are counted. Give it to EnvoyGateway if any client has a budget.

    counts = RateLimit("counts", RateLimitArgs(policy=policy))
    """

    store: pulumi.Resource
    envoy_gateway_values: Json

    def __init__(self, name: str, args: RateLimitArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("RateLimit", name, opts)
        full_name = f"{STORE.namespace}/{STORE.name}"
        password = Password(f"{name}-password", waiting_for((), parent=self), in_use=args.password_in_use)
        service = {"spec": {"selector": dict(STORE.labels), "ports": [{"name": "valkey", "port": _PORT}]}}
        needs = [
            self._secret("credentials", full_name, {"password": password.value}),
            self._pull_secret(args.images, STORE.namespace, "rate_limit"),
            self._object(
                "service", "v1:Service", full_name, service, annotations={"pulumi.com/skipAwait": "true"}
            ),
        ]
        self.store = self._object(
            "store", "apps/v1:Deployment", full_name, {"spec": store_spec(args)}, after=needs
        )
        self._budget(SERVICE, args.policy.replicas(SERVICE))
        self.envoy_gateway_values = envoy_gateway_values(args)
        self.register_outputs({})
