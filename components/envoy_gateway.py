"""Envoy Gateway's controller, which turns each Gateway into Envoy pods."""

from dataclasses import dataclass

import pulumi

from node_topology import workloads
from node_topology.catalog import versions
from node_topology.names import Json

from .envoy_ai_gateway import MESSAGE_BYTES, EnvoyAIGateway
from .rate_limit import RateLimit
from .support.base import Component, ServiceArgs
from .support.values import at, merged, placed, without_ids


@dataclass(frozen=True, kw_only=True)
class EnvoyGatewayArgs(ServiceArgs):
    extension: EnvoyAIGateway | None = None
    """The AI Gateway that it consults. The two start together: its chart grants the right to watch
    InferencePools, which Envoy Gateway keeps asking for during its start."""
    rate_limit: RateLimit | None = None
    namespace: str = versions.GATEWAY.namespace
    """Where an existing Envoy Gateway runs, and so where it puts the proxies."""


def values(args: EnvoyGatewayArgs) -> Json:
    controller, certgen = workloads.ENVOY_GATEWAY, workloads.ENVOY_GATEWAY_CERTGEN
    return merged(
        at("crds.enabled", False),  # GatewayCrds applies them, from the standard channel
        # A webhook on every pod's binding, for zone routing that we do not use.
        at("topologyInjector.enabled", False),
        placed(args.policy, controller, "deployment.pod", "deployment.priorityClassName"),
        at("deployment.replicas", args.policy.replicas(controller)),
        at("deployment.envoyGateway.resources", controller.resources),
        placed(args.policy, certgen, "certgen.job"),
        at("certgen.job.resources", certgen.resources),
        at("config.envoyGateway", args.extension and _extension(args.extension.host)),
        at("deployment.pod.securityContext.sysctls", _keepalive(args)),
        at("global.imageRegistry", args.images.registry),
        at("global.imagePullSecrets", args.images.pull_secrets("envoy_gateway")),
        at("kubernetesClusterDomain", args.cluster.domain),
        without_ids(args.cluster, "deployment.envoyGateway.securityContext"),
        without_ids(args.cluster, "certgen.job.securityContext"),
        *(
            without_ids(args.cluster, f"{pod}.securityContext", "runAsUser", "runAsGroup", "fsGroup")
            for pod in ("deployment.pod", "certgen.job.pod")
        ),
        args.rate_limit.envoy_gateway_values if args.rate_limit else {},
        args.settings.values,
    )


def _keepalive(args: EnvoyGatewayArgs) -> list[Json] | None:
    """Its calls to AI Gateway have no timeout. While one waits for a pod on a lost node, no proxy gets any change.

    Kubernetes counts these sysctls as safe, and not every OpenShift does.
    """
    if not (args.extension and args.policy.high_availability) or args.cluster.openshift:
        return None
    wanted = {"time": "3", "intvl": "1", "probes": "5"}
    return [{"name": f"net.ipv4.tcp_keepalive_{key}", "value": value} for key, value in wanted.items()]


def _extension(host: str) -> Json:
    """What AI Gateway publishes as its envoy-gateway-values.yaml, with the InferencePool add-on."""
    translation = {kind: {"includeAll": True} for kind in ("listener", "route", "cluster", "secret")}
    return {
        "extensionApis": {"enableBackend": True, "enableEnvoyPatchPolicy": True},
        "extensionManager": {
            "backendResources": [
                {"group": "inference.networking.k8s.io", "kind": "InferencePool", "version": "v1"}
            ],
            "hooks": {
                "xdsTranslator": {"translation": translation, "post": ["Translation", "Cluster", "Route"]}
            },
            "maxMessageSize": f"{MESSAGE_BYTES // 2**20}Mi",
            "service": {"fqdn": {"hostname": host, "port": 1063}},
        },
    }


class EnvoyGateway(Component):
    """Installs Envoy Gateway's controller, which needs the Gateway CRDs. Models need the `extension` too.

    after_crds = pulumi.ResourceOptions(depends_on=[crds])
    envoy = EnvoyGateway("envoy", EnvoyGatewayArgs(policy=policy, extension=envoy_ai), after_crds)
    """

    controllers: list[pulumi.Resource | None]
    """What a Gateway must wait for."""
    at_pin: bool
    """Whether it is installed here at the pinned version, so that the pinned Envoy suits it."""

    def __init__(self, name: str, args: EnvoyGatewayArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("EnvoyGateway", name, opts)
        self.namespace = args.namespace
        self.at_pin = args.settings.at_pin(versions.GATEWAY)
        self.controllers = [args.extension and args.extension.release]
        if args.settings.install:
            after = [
                *(args.extension.needs if args.extension else ()),
                args.rate_limit and args.rate_limit.store,
            ]
            self.controllers.append(self._release("release", versions.GATEWAY, args, values(args), after))
            self._budget(workloads.ENVOY_GATEWAY, args.policy.replicas(workloads.ENVOY_GATEWAY))
        self.register_outputs({})
