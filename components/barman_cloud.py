"""The Barman Cloud plugin, through which CloudNativePG archives a database to S3."""

from dataclasses import dataclass

import pulumi

from node_topology.catalog.barman_cloud import CHART, CONTROLLER
from node_topology.names import Json

from .support.base import Component, ServiceArgs
from .support.values import at, merged, placed, without_ids


@dataclass(frozen=True, kw_only=True)
class BarmanCloudArgs(ServiceArgs):
    """It needs nothing but the policy."""


def values(args: BarmanCloudArgs) -> Json:
    return merged(
        placed(args.policy, CONTROLLER, ""),
        at("resources", CONTROLLER.resources),
        *(at(f"{image}.registry", args.images.registry) for image in ("image", "sidecarImage")),
        at("imagePullSecrets", args.images.pull_secrets("barman_cloud")),
        without_ids(args.cluster, "containerSecurityContext"),
        args.settings.values,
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
        self.register_outputs({})
