"""LeaderWorkerSet, the controller behind a model that spans nodes."""

from dataclasses import dataclass, field

import pulumi

from node_topology import workloads
from node_topology.catalog import versions
from node_topology.names import Json
from node_topology.settings import Service

from .base import Args, Component
from .values import at, merged, placed


@dataclass(frozen=True, kw_only=True)
class LeaderWorkerSetArgs(Args):
    settings: Service = field(default_factory=Service)


def values(args: LeaderWorkerSetArgs) -> Json:
    return merged(
        placed(args.policy, workloads.LWS, ""),
        {"replicaCount": args.policy.replicas(workloads.LWS), "resources": workloads.LWS.resources},
        at("image.manager.tag", f"v{versions.LWS.version}"),  # a published chart has shipped with `main`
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
            self.release = self._release("release", versions.LWS, args.charts, values(args))
            self._budget(workloads.LWS, args.policy.replicas(workloads.LWS))
        self.register_outputs({})
