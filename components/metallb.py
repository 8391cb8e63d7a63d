"""MetalLB and an address pool, so that the gateways can be reached on a cluster with no cloud behind it."""

from dataclasses import dataclass, field

import pulumi

from node_topology import workloads
from node_topology.catalog import versions
from node_topology.names import PROJECT, Json
from node_topology.serving.containers import SECCOMP
from node_topology.settings import MetalLBSettings

from .support.base import Component, ServiceArgs
from .support.values import at, merged, placed, without_ids


@dataclass(frozen=True, kw_only=True)
class MetalLBArgs(ServiceArgs):
    settings: MetalLBSettings = field(default_factory=MetalLBSettings)
    namespace: str = versions.METALLB.namespace
    """Where an existing MetalLB runs. It reads pools only there."""


def values(args: MetalLBArgs) -> Json:
    layers = [
        at("frrk8s.enabled", False),  # BGP only, and it would bring two more workloads
        # The webhook starts after the Deployment is ready and would refuse the pool. Settings check it instead.
        at("crds.validationFailurePolicy", "Ignore"),
        # kubeadm marks control-plane nodes as excluded from load balancers, and the proxies run there.
        at("speaker.ignoreExcludeLB", True),
        # One second is too short on a busy node. A speaker that restarts takes the addresses, which resets calls.
        at("speaker.livenessProbe.timeoutSeconds", 5),
        at("imagePullSecrets", args.images.pull_secrets("metallb")),
        at("controller.securityContext", SECCOMP),
        without_ids(args.cluster, "controller.securityContext", "runAsUser", "fsGroup"),
    ]
    for path, workload in (("controller", workloads.METALLB), ("speaker", workloads.METALLB_SPEAKER)):
        layers += [placed(args.policy, workload, path), at(f"{path}.resources", workload.resources)]
        layers.append(at(f"{path}.image.repository", args.images.mirrored(f"quay.io/metallb/{path}")))
    return merged(*layers, args.settings.values)


class MetalLB(Component):
    """Installs MetalLB, and gives it the addresses to hand out.

    addresses = MetalLBSettings(addresses=["192.0.2.240-192.0.2.250"])
    metallb = MetalLB("metallb", MetalLBArgs(policy=policy, settings=addresses))
    """

    exposes: bool
    """Whether a LoadBalancer Service will get an address: from our pool, or from what the cluster has."""
    pool: str | None = None
    """The name of the IPAddressPool, if there are addresses."""

    def __init__(self, name: str, args: MetalLBArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("MetalLB", name, opts)
        settings, release = args.settings, None
        self.exposes = bool(settings.addresses) or not settings.install
        if settings.install:
            release = self._release("release", versions.METALLB, args, values(args), wait=False)
        if settings.addresses:
            self.pool, full_name = PROJECT, f"{args.namespace}/{PROJECT}"
            spec: Json = {"addresses": list(settings.addresses), "autoAssign": settings.auto_assign}
            self._object(
                "pool", "metallb.io/v1beta1:IPAddressPool", full_name, {"spec": spec}, after=[release]
            )
            spec = {"ipAddressPools": [self.pool]}
            self._object(
                "l2", "metallb.io/v1beta1:L2Advertisement", full_name, {"spec": spec}, after=[release]
            )
        self.register_outputs({"pool": self.pool})
