"""LeaderWorkerSet, the controller behind a model that spans nodes."""

from dataclasses import dataclass

import pulumi

from node_topology import workloads
from node_topology.catalog import versions
from node_topology.names import Json
from node_topology.serving.containers import SECCOMP

from .support.base import Component, ServiceArgs
from .support.values import at, merged, placed


@dataclass(frozen=True, kw_only=True)
class LeaderWorkerSetArgs(ServiceArgs):
    """It needs nothing but the policy."""


def values(args: LeaderWorkerSetArgs) -> Json:
    return merged(
        placed(args.policy, workloads.LWS, ""),
        {"replicaCount": args.policy.replicas(workloads.LWS), "resources": workloads.LWS.resources},
        # A published chart has shipped with the tag `main`.
        at("image.manager.tag", f"v{(args.settings.version or versions.LWS.version).removeprefix('v')}"),
        at("imagePullSecrets", args.images.pull_secrets("lws")),
        at("podSecurityContext", SECCOMP),
        at("image.manager.repository", args.images.mirrored("registry.k8s.io/lws/lws")),
        args.settings.values,
    )


class LeaderWorkerSet(Component):
    """Installs the LeaderWorkerSet controller. Give it to KServe if any model has workers.

    lws = LeaderWorkerSet("lws", LeaderWorkerSetArgs(policy=policy))
    """

    release: pulumi.Resource | None = None

    def __init__(
        self, name: str, args: LeaderWorkerSetArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("LeaderWorkerSet", name, opts)
        if args.settings.install:
            self.release = self._release("release", versions.LWS, args, values(args))
            self._budget(workloads.LWS, args.policy.replicas(workloads.LWS))
        self.register_outputs({})
