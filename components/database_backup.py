"""The objects and the fields of the database that archive it, and that make it from an archive."""

from node_topology.catalog.barman_cloud import PLUGIN
from node_topology.kube.objects import pruned
from node_topology.names import DATABASE, Json
from node_topology.recovery.backups import NAME
from node_topology.settings import Backup, ClusterSettings
from node_topology.settings.cluster import AWS_CREDENTIAL_HOSTS

from .support.values import at


def credentials(backup: Backup, cluster: ClusterSettings) -> dict[str, str]:
    """The data of the store's Secret. AWS's own endpoints need the usual CAs."""
    keys = {"accessKeyId": backup.access_key_id, "secretAccessKey": backup.secret_access_key}
    private = cluster.s3_ca_certificate if (backup.endpoint or "").startswith("https:") else None
    secrets = {name: key.get_secret_value().strip() for name, key in keys.items() if key}
    return pruned({**secrets, "region": backup.region, "ca.crt": private})


def store_spec(backup: Backup, cluster: ClusterSettings) -> Json:
    keys: Json = {key: {"name": NAME, "key": key} for key in credentials(backup, cluster)}
    with_role = not backup.access_key_id
    configuration = {
        "destinationPath": backup.destination,
        "endpointURL": backup.endpoint,
        "endpointCA": keys.pop("ca.crt", None),
        "s3Credentials": {"inheritFromIAMRole": True} if with_role else keys,
        **{part: {"compression": "gzip"} for part in ("wal", "data")},
    }
    env = cluster.proxy_variables("$(KUBERNETES_SERVICE_HOST)", *(AWS_CREDENTIAL_HOSTS if with_role else ()))
    if with_role and backup.region:  # the plugin reads the region in s3Credentials only together with keys
        env["AWS_DEFAULT_REGION"] = backup.region
    if backup.endpoint:  # many other stores refuse the checksums that AWS's client sends by default
        env |= dict.fromkeys(
            ("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION"), "when_required"
        )
    sidecar = {
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "resources": {"requests": {"cpu": "20m", "memory": "128Mi"}},
    }
    return {
        "configuration": pruned(configuration),
        "retentionPolicy": backup.retention,
        "instanceSidecarConfiguration": pruned(sidecar),
    }


def schedule_spec(backup: Backup) -> Json:
    return {
        "schedule": backup.schedule,
        "cluster": {"name": DATABASE},
        "method": "plugin",
        "pluginConfiguration": {"name": PLUGIN},
        "backupOwnerReference": "self",
    }


def cluster_fields(backup: Backup, archive: str, owner: Json) -> Json:
    """`owner` names the database, its owner and the Secret whose password the owner is given."""

    def plugin(name: str) -> Json:
        return {"name": PLUGIN, "parameters": {"barmanObjectName": NAME, "serverName": name}}

    fields: Json = {"plugins": [{**plugin(archive), "isWALArchiver": True}]}
    if backup.role_arn:
        fields |= at(
            "serviceAccountTemplate.metadata.annotations", {"eks.amazonaws.com/role-arn": backup.role_arn}
        )
    if source := backup.restore_from:
        recovery = {**owner, "source": "archive", **at("recoveryTarget.targetTime", backup.restore_time)}
        fields |= {
            "bootstrap": {"recovery": recovery},
            "externalClusters": [{"name": "archive", "plugin": plugin(source)}],
        }
    return fields
