"""The Barman Cloud plugin, through which CloudNativePG archives a database to S3."""

from dataclasses import dataclass

import pulumi

from node_topology.catalog.barman_cloud import CHART, CONTROLLER
from node_topology.names import Json

from .support.base import Component, ServiceArgs
from .support.values import at, is_alone, merged, placed, without_ids


@dataclass(frozen=True, kw_only=True)
class BarmanCloudArgs(ServiceArgs):
    """It needs nothing but the policy."""


def values(args: BarmanCloudArgs) -> Json:
    """The operator promotes no replica while the plugin is away, so high availability gives it a second pod."""
    own = args.settings.values
    # Only a leader would answer the operator. Two can both work, since the plugin keeps no state.
    flags = [*(own.get("additionalArgs") or ()), "--leader-elect=false"]
    return merged(
        placed(args.policy, CONTROLLER, ""),
        at("resources", CONTROLLER.resources),
        *(at(f"{image}.registry", args.images.registry) for image in ("image", "sidecarImage")),
        at("imagePullSecrets", args.images.pull_secrets("barman_cloud")),
        without_ids(args.cluster, "containerSecurityContext"),
        at("replicaCount", args.policy.replicas(CONTROLLER)),
        own,
        at("additionalArgs", None if is_alone(args.policy, CONTROLLER, "replicaCount", own) else flags),
    )


class BarmanCloud(Component):
    """Installs the plugin, which needs cert-manager. Give it to CloudNativePG if its settings have a `backup`.

    after_certificates = pulumi.ResourceOptions(depends_on=[certificates])
    plugin = BarmanCloud("plugin", BarmanCloudArgs(policy=policy), after_certificates)
    """

    release: pulumi.Resource | None = None

    def __init__(self, name: str, args: BarmanCloudArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("BarmanCloud", name, opts)
        if args.settings.install:
            self.release = self._release("release", CHART, args, values(args))
            self._budget(CONTROLLER, args.policy.replicas(CONTROLLER))
        self.register_outputs({})
