"""Envoy AI Gateway's controller, which routes a request by the model that its body names."""

from dataclasses import dataclass

import pulumi

from node_topology import workloads
from node_topology.catalog import versions
from node_topology.names import CLIENT_HEADER, Json
from node_topology.serving.containers import RESTRICTED

from .support.base import After, Component, ServiceArgs
from .support.values import at, merged, placed

MESSAGE_BYTES = 128 * 2**20
"""Envoy Gateway sends it a gateway's whole configuration at once. Past the default 4 MiB, no change takes effect."""


@dataclass(frozen=True, kw_only=True)
class EnvoyAIGatewayArgs(ServiceArgs):
    after: After = ()
    """cert-manager, the Gateway CRDs and KServe's InferencePool CRD, which it looks for only at its start."""
    namespace: str = versions.AI_GATEWAY.namespace
    """Where an existing AI Gateway runs."""
    envoy_namespace: str = versions.GATEWAY.namespace
    metrics_by_client: bool = False
    """Label the token metrics with the caller's client id."""


def values(args: EnvoyAIGatewayArgs) -> Json:
    controller = workloads.AI_GATEWAY
    return merged(
        # The chart's own certificate differs on every render, lasts a year and is never renewed.
        at("controller.mutatingWebhook.certManager.enable", True),
        placed(args.policy, controller, "controller"),
        at(
            "controller",
            {"replicaCount": args.policy.replicas(controller), "resources": controller.resources},
        ),
        at(
            "controller.metricsRequestHeaderAttributes",
            f"{CLIENT_HEADER}:client.id" if args.metrics_by_client else None,
        ),
        at("controller.maxRecvMsgSize", str(MESSAGE_BYTES)),
        at("envoyGateway.namespace", args.envoy_namespace),
        at("controller.image.repository", args.images.mirrored("docker.io/envoyproxy/ai-gateway-controller")),
        at("extProc.image.repository", args.images.mirrored("docker.io/envoyproxy/ai-gateway-extproc")),
        at("controller.imagePullSecrets", args.images.pull_secrets("envoy_ai_gateway")),
        # Its image names its user, and the kubelet can tell only from a number that this is not root.
        at(
            "controller.securityContext",
            RESTRICTED | ({} if args.cluster.openshift else {"runAsUser": 65532}),
        ),
        args.settings.values,
    )


class EnvoyAIGateway(Component):
    """Installs AI Gateway's controller. Give it to EnvoyGateway as its `extension`.

    needs = [certificates, crds, kserve.llm_controller]
    envoy_ai = EnvoyAIGateway("envoy-ai", EnvoyAIGatewayArgs(policy=policy, after=needs))
    """

    release: pulumi.Resource | None = None
    needs: After = ()
    """What that release waits for."""
    host: str
    """Where Envoy Gateway reaches it."""

    def __init__(
        self, name: str, args: EnvoyAIGatewayArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("EnvoyAIGateway", name, opts)
        self.host = args.cluster.host("ai-gateway-controller", args.namespace)
        if args.settings.install:
            self.needs = [self._release("crds", versions.AI_GATEWAY_CRDS, args, {}), *args.after]
            self.release = self._release("release", versions.AI_GATEWAY, args, values(args), self.needs)
            self._budget(workloads.AI_GATEWAY, args.policy.replicas(workloads.AI_GATEWAY))
        self.register_outputs({})
