"""The CloudNativePG operator, and the PostgreSQL cluster that holds Keycloak's data."""

from dataclasses import dataclass, field

import pulumi

from node_topology import names, workloads
from node_topology.catalog import versions
from node_topology.kube.objects import pruned
from node_topology.names import Json
from node_topology.recovery import backups
from node_topology.settings import PostgreSQLSettings
from node_topology.settings.schedule import in_words

from . import database_backup
from .barman_cloud import BarmanCloud
from .providers import Password
from .support.base import READY, Component, ServiceArgs, waiting_for
from .support.values import at, merged, placed, rolled, without_ids

OWNER = "keycloak"
_OWNER_SECRET = f"{names.DATABASE}-owner"
_BACKUP = f"{names.DATABASE_NAMESPACE}/{backups.NAME}"


@dataclass(frozen=True, kw_only=True)
class CloudNativePGArgs(ServiceArgs):
    settings: PostgreSQLSettings = field(default_factory=PostgreSQLSettings)
    instances: int | None = None
    """Unset, what the settings or the policy say."""
    password_in_use: str | None = field(default=None, repr=False)
    """The password of a database that exists already, for a state that does not have it."""
    plugin: BarmanCloud | None = None
    """For `settings.backup`. Without it, the cluster must have the plugin."""
    archive: str = names.DATABASE
    """The folder below the backup's destination. It must be empty when a database first writes to it."""


def values(args: CloudNativePGArgs) -> Json:
    operator = workloads.CLOUDNATIVE_PG
    return merged(
        placed(args.policy, operator, ""),
        at("resources", operator.resources),
        rolled(args.policy, operator, "replicaCount", "updateStrategy", args.settings.values),
        at("image.repository", args.images.mirrored("ghcr.io/cloudnative-pg/cloudnative-pg")),
        at("imagePullSecrets", args.images.pull_secrets("postgresql")),
        # Five minutes. The chart's 30 seconds kill an operator that starts on a busy node.
        at("webhook.startupProbe", {"periodSeconds": 5, "failureThreshold": 60}),
        without_ids(args.cluster, "containerSecurityContext"),
        args.settings.values,
    )


def cluster_spec(args: CloudNativePGArgs) -> Json:
    settings, workload = args.settings, workloads.database(args.settings)
    instances = args.instances or settings.instances or args.policy.replicas(workload)
    placement = args.policy.placement(workload)
    affinity = placement.pop("affinity", {})
    owner = {"database": OWNER, "owner": OWNER, "secret": {"name": _OWNER_SECRET}}
    spec = {
        "instances": instances,
        "imageName": args.images.of(versions.POSTGRESQL_IMAGE),
        "primaryUpdateMethod": "switchover",
        # Keycloak never closes its pool, so a restart would refuse logins for the default three minutes.
        "smartShutdownTimeout": 5,
        "enablePDB": instances > 1,  # with no replica to switch over to, the budget would block every drain
        "storage": pruned({"size": settings.storage, "storageClass": settings.storage_class}),
        "resources": workload.resources,
        "bootstrap": {"initdb": owner},
        # This is the operator's own type, not a pod's affinity.
        "affinity": pruned(
            {
                "nodeAffinity": affinity.get("nodeAffinity"),
                "additionalPodAffinity": affinity.get("podAffinity"),
                "additionalPodAntiAffinity": affinity.get("podAntiAffinity"),
                "nodeSelector": placement.pop("nodeSelector"),
                "tolerations": placement.pop("tolerations"),
            }
        ),
    }
    if instances > 1 and settings.install:  # somebody's own operator may be older than the field
        # A commit waits for a replica while one is ready, so a failover loses no user who was stored.
        spec["postgresql"] = {"synchronous": {"method": "any", "number": 1, "dataDurability": "preferred"}}
    if settings.backup:
        spec |= database_backup.cluster_fields(settings.backup, args.archive, owner)
    if settings.backup and instances > 1:
        # With a plugin, a primary that is evicted during its switchover can hang. A drain would wait for 30 minutes.
        spec["stopDelay"] = 120
    return spec | placement | at("imagePullSecrets", args.images.pull_secrets("postgresql"))


class CloudNativePG(Component):
    """Installs the operator and one database, which is protected from `destroy` unless the settings say not.

    unprotected = PostgreSQLSettings(protect=False)
    database = CloudNativePG("database", CloudNativePGArgs(policy=policy, settings=unprotected))
    """

    cluster: pulumi.Resource
    password: pulumi.Output[str]
    host = f"{names.DATABASE}-rw.{names.DATABASE_NAMESPACE}.svc"
    port = 5432
    database = user = OWNER

    def __init__(
        self, name: str, args: CloudNativePGArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("CloudNativePG", name, opts)
        protect, release = args.settings.protect, None
        if args.settings.install:
            release = self._release("release", versions.CLOUDNATIVE_PG, args, values(args), protect=protect)
            self._budget(workloads.CLOUDNATIVE_PG, args.policy.replicas(workloads.CLOUDNATIVE_PG))
        options = waiting_for((), parent=self, protect=protect)
        self.password = Password(f"{name}-password", options, in_use=args.password_in_use).value
        credentials: dict[str, pulumi.Input[str]] = {"username": OWNER, "password": self.password}
        secret = self._secret(
            "owner",
            f"{names.DATABASE_NAMESPACE}/{_OWNER_SECRET}",
            credentials,
            "kubernetes.io/basic-auth",
            protect=protect,
        )
        self.archive = args.archive if args.settings.backup else None
        store = self._store(args)
        self.cluster = self._object(
            "cluster",
            "postgresql.cnpg.io/v1:Cluster",
            f"{names.DATABASE_NAMESPACE}/{names.DATABASE}",
            {"spec": cluster_spec(args)},
            wait=READY,
            after=[
                release,
                secret,
                store,
                self._pull_secret(args.images, names.DATABASE_NAMESPACE, "postgresql"),
            ],
            protect=protect,
        )
        if backup := args.settings.backup:
            if pulumi.runtime.is_dry_run():
                pulumi.log.info(
                    f"A full backup of the database runs {in_words(backup.schedule)} (UTC).", self
                )
            self._object(
                "schedule",
                "postgresql.cnpg.io/v1:ScheduledBackup",
                _BACKUP,
                {"spec": database_backup.schedule_spec(backup)},
                annotations={backups.GAP_ANNOTATION: str(backup.longest_gap)},
                after=[self.cluster],
            )
        self.register_outputs(
            {"host": self.host, "database": self.database, "user": self.user, "password": self.password}
        )

    def _store(self, args: CloudNativePGArgs) -> pulumi.Resource | None:
        if not (backup := args.settings.backup):
            return None
        after = [
            args.plugin and args.plugin.release,
            self._secret("store-credentials", _BACKUP, database_backup.credentials(backup, args.cluster)),
        ]
        body = {"spec": database_backup.store_spec(backup, args.cluster)}
        return self._object("store", "barmancloud.cnpg.io/v1:ObjectStore", _BACKUP, body, after=after)
