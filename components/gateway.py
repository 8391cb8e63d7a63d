"""One data plane: a Gateway with its class, its placed Envoy pods, its certificate and, if asked, a token rule.

There are two. Keycloak has its own, because nobody could fetch a token from behind the rule that wants one.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pulumi

from node_topology import names, workloads
from node_topology.catalog.envoy_gateway import PROXY_IMAGE
from node_topology.kube.kinds import AI_ROUTE, ENVOY_PROXY, GATEWAY, GATEWAY_CLASS
from node_topology.kube.objects import pruned
from node_topology.names import PROJECT, Json
from node_topology.serving.containers import RESTRICTED
from node_topology.settings import Gateways
from node_topology.workloads import Workload

from .access_log import TELEMETRY
from .cert_manager import CertManager
from .envoy_gateway import EnvoyGateway
from .gateway_policies import CLIENTS, TokenRule, duration, policies
from .metallb import MetalLB
from .support.base import READY, After, Args, Component, waiting_for
from .support.values import at

__all__ = ["Gateway", "GatewayArgs", "TokenRule"]

_FILTERS = "envoy.filters.http"
_SILENT_SECONDS = 10


@dataclass(frozen=True)
class DataPlane:
    name: str
    namespace: str
    proxy_config: str
    workload: Workload
    route_namespaces: tuple[str, ...]
    """Who may attach routes. Nobody can publish a model on the open gateway."""


LOGIN = DataPlane(
    names.PLATFORM_GATEWAY,
    names.GATEWAY_NAMESPACE,
    "eg-proxy-config",
    workloads.PLATFORM_PROXY,
    (names.KEYCLOAK_NAMESPACE,),
)
MODELS = DataPlane(
    names.AI_GATEWAY,
    names.AI_GATEWAY_NAMESPACE,
    "ai-gateway-proxy-config",
    workloads.AI_PROXY,
    (names.LLM_NAMESPACE, names.PREDICTOR_NAMESPACE),
)


@dataclass(frozen=True, kw_only=True)
class GatewayArgs(Args):
    hosts: Sequence[str]
    envoy: EnvoyGateway
    certificates: CertManager
    load_balancer: MetalLB
    token: TokenRule | None = None
    """With one, this is the models' gateway. Without, Keycloak's."""
    service_annotations: Mapping[str, str] = field(default_factory=dict)
    settings: Gateways = field(default_factory=Gateways)

    @property
    def plane(self) -> DataPlane:
        return MODELS if self.token else LOGIN


def proxy_spec(args: GatewayArgs) -> Json:
    policy, workload = args.policy, args.plane.workload
    pinned = {"image": args.images.of(PROXY_IMAGE)}
    its_own = {"imageRepository": args.images.mirrored(PROXY_IMAGE.partition(":")[0])}
    container = {
        "resources": workload.resources,
        **(pinned if args.envoy.at_pin else its_own),
        # In place of the default, which has a user id. The shutdown manager gets it too.
        "securityContext": RESTRICTED if args.cluster.openshift else None,
    }
    deployment: Json = {
        "replicas": policy.replicas(workload),
        "strategy": policy.rollout(workload),
        "pod": policy.placement(workload) | at("imagePullSecrets", args.images.pull_secrets(args.plane.name)),
        "container": pruned(container),
        "patch": _probe_timeouts() if args.envoy.at_pin else None,  # another version may lack a probe
    }
    if (
        args.token and args.token.name_callers
    ):  # only a new pod gets the sidecar that labels its metrics by client
        deployment["pod"]["annotations"] = {"node-topology/metrics-by-client": "on"}
    service = {
        "type": "LoadBalancer" if args.load_balancer.exposes else "ClusterIP",
        "externalTrafficPolicy": args.settings.external_traffic_policy
        if args.load_balancer.exposes
        else None,
        "annotations": pruned(
            {
                names.POOL_ANNOTATION: args.load_balancer.pool,
                **args.settings.service_annotations,
                **args.service_annotations,
            }
        ),
    }
    kubernetes = {"envoyService": pruned(service), "envoyDeployment": pruned(deployment)}
    spec: Json = {"provider": {"type": "Kubernetes", "kubernetes": kubernetes}, "bootstrap": _bootstrap()}
    if args.token:
        spec["telemetry"] = TELEMETRY
        # Envoy cuts calls this long after its pod is deleted, and after any change that adds or moves a router.
        spec["shutdown"] = {"drainTimeout": duration(args.settings.request_timeout)}
        # AI Gateway puts its filter ahead of our 404's, which comes first by default. It would then read requests,
        # and list the models, before any token was checked.
        # The clients' filters go before RBAC's, which must then be the first after the token's.
        moved = ("custom_response", "rbac")
        spec["filterOrder"] = [
            {"name": f"{_FILTERS}.{one}", "after": f"{_FILTERS}.jwt_authn"} for one in moved
        ]
    return spec


def _probe_timeouts() -> Json:
    """By default one answer that takes a second makes a proxy unready, even the last one during a drain."""
    probes = {probe: {"timeoutSeconds": 5} for probe in ("readinessProbe", "livenessProbe")}
    containers = [{"name": name, **probes} for name in ("envoy", "shutdown-manager")]
    return {"type": "StrategicMerge", "value": at("spec.template.spec.containers", containers)}


def _bootstrap() -> Json:
    """Envoy drops a connection to a pod that has gone silent, as on a lost node. Linux would keep it for 15 minutes.

    No policy reaches the connections to the routers, which AI Gateway adds last, so this is set for every socket.
    """
    socket, tcp = 1, 6  # the levels, and the options' numbers, are Linux's
    options = [
        (socket, 9, 1),  # SO_KEEPALIVE, for a call that is waiting for its answer
        (tcp, 4, _SILENT_SECONDS),  # TCP_KEEPIDLE
        (tcp, 5, 1),  # TCP_KEEPINTVL
        (tcp, 18, 1000 * _SILENT_SECONDS),  # TCP_USER_TIMEOUT
    ]
    listed = [dict(zip(("level", "name", "int_value"), one, strict=True)) for one in options]
    return {
        "type": "Merge",
        "value": json.dumps({"cluster_manager": {"upstream_bind_config": {"socket_options": listed}}}),
    }


def gateway_spec(plane: DataPlane, secret: str) -> Json:
    allowed = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(plane.route_namespaces)}
    listener = {
        "name": "https",
        "protocol": "HTTPS",
        "port": 443,
        "tls": {"mode": "Terminate", "certificateRefs": [{"kind": "Secret", "name": secret}]},
        "allowedRoutes": {"namespaces": {"from": "Selector", "selector": {"matchExpressions": [allowed]}}},
    }
    return {"gatewayClassName": f"{PROJECT}-{plane.name}", "listeners": [listener]}


def counts_tokens(args: GatewayArgs) -> bool:
    """AI Gateway then asks for the usage of every streamed chat, which not every caller's code expects."""
    clients, logged = args.token.clients if args.token else (), args.settings.log_tokens
    if logged is None:
        logged = any(one.keys or one.group for one in clients)
    return logged or any(one.tokens_per_hour or one.tokens_per_day for one in clients)


def address_in(status: Json | None) -> str | None:
    return next((str(one["value"]) for one in (status or {}).get("addresses") or ()), None)


class Gateway(Component):
    """With a `token` rule it is the models' gateway, and without one Keycloak's. A cluster has one of each.

    parts = {"envoy": envoy, "certificates": certificates, "load_balancer": metallb}
    gateway_args = GatewayArgs(policy=policy, hosts=["ai.example.com"], token=keycloak.token_rule, **parts)
    gateway = Gateway("gateway", gateway_args)
    """

    ready: pulumi.CustomResource
    reference: Json
    """How a route names it."""
    url: str
    """Of its first host."""
    address: pulumi.Output[str | None]
    """Where DNS must point its hosts."""
    proxies: Workload

    def __init__(self, name: str, args: GatewayArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Gateway", name, opts)
        plane, controllers = args.plane, args.envoy.controllers
        self.settings, self.hosts = args.settings, args.hosts
        self.counts_tokens = counts_tokens(args)
        self.proxies = replace(plane.workload, namespace=args.envoy.namespace)
        self.url = f"https://{args.hosts[0]}"
        self.reference = {
            "group": GATEWAY.group,
            "kind": GATEWAY.name,
            "name": plane.name,
            "namespace": plane.namespace,
        }
        config = {"name": plane.proxy_config, "namespace": plane.namespace}
        proxy = self._object(
            "proxy",
            ENVOY_PROXY.qualified,
            "{namespace}/{name}".format(**config),
            {"spec": proxy_spec(args)},
            after=[*controllers, self._pull_secret(args.images, args.envoy.namespace, plane.name)],
        )
        class_spec = {
            "controllerName": f"{ENVOY_PROXY.group}/gatewayclass-controller",
            "parametersRef": {"group": ENVOY_PROXY.group, "kind": ENVOY_PROXY.name, **config},
        }
        gateway_class = self._object(
            "class",
            GATEWAY_CLASS.qualified,
            f"{PROJECT}-{plane.name}",
            {"spec": class_spec},
            after=[proxy],
        )
        # A Gateway that the state has not heard of would keep its class from being deleted.
        options = waiting_for([gateway_class], parent=self)
        cleanup = (
            self._tracker.cleanup(f"{name}-cleanup", options) if self._tracker and self._planned else None
        )
        secret, certificate = self._certificate(args)
        # The token rule comes before the Gateway and goes after it, so no route is ever open.
        rules = self._rules(plane, args.token, args.settings, controllers) if args.token else []
        notes = {}
        if args.token and args.cluster.openshift:  # AI Gateway's sidecar has a user id too
            body = {"spec": {"extProc": {"kubernetes": {"securityContext": RESTRICTED}}}}
            kind, full_name = f"{AI_ROUTE.api_version}:GatewayConfig", f"{plane.namespace}/{plane.name}"
            rules.append(self._object("config", kind, full_name, body, after=controllers))
            notes[f"{AI_ROUTE.group}/gateway-config"] = plane.name
        self.ready = self._object(
            "gateway",
            GATEWAY.qualified,
            f"{plane.namespace}/{plane.name}",
            {"spec": gateway_spec(plane, secret), "status": None},
            wait="condition=Programmed",
            annotations=notes,
            after=[gateway_class, cleanup, certificate, args.load_balancer, *rules],
        )
        self._budget(plane.workload, args.policy.replicas(plane.workload), args.envoy.namespace)
        self.address = vars(self.ready)["status"].apply(address_in)
        self.register_outputs({"url": self.url, "address": self.address})

    def _certificate(self, args: GatewayArgs) -> tuple[str, pulumi.Resource]:
        source, plane = args.certificates, args.plane
        if source.tls.certificate and source.tls.key:
            name = f"{plane.name}-own-tls"
            data = {"tls.crt": source.tls.certificate, "tls.key": source.tls.key.get_secret_value()}
            return name, self._secret("own-tls", f"{plane.namespace}/{name}", data, "kubernetes.io/tls")
        name = f"{plane.name}-tls"
        # Public issuers give wildcards only after a DNS challenge, so a user's issuer is not asked for one.
        hosts = [host for host in args.hosts if source.authority or not host.startswith("*")]
        spec = {
            "dnsNames": hosts,
            "secretName": name,
            "usages": ["digital signature", "key encipherment", "server auth"],  # macOS wants the last
            "issuerRef": {"kind": "ClusterIssuer", "name": source.issuer},
        }
        return name, self._object(
            "tls",
            "cert-manager.io/v1:Certificate",
            f"{plane.namespace}/{name}",
            {"spec": spec},
            wait=READY,
            after=[source.release, source.authority],
        )

    def _rules(
        self, plane: DataPlane, token: TokenRule, settings: Gateways, after: After
    ) -> list[pulumi.Resource]:
        made: dict[str, pulumi.Resource] = {}
        for role, (kind, body) in policies(plane.namespace, plane.name, token, settings).items():
            full_name = f"{plane.namespace}/{plane.name}-{role}"
            made[role] = self._object(role, kind, full_name, body, after=[*after, made.get(CLIENTS)])
        return list(made.values())
