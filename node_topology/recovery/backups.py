"""Whether the database's backups work, and the backup with which an `up` proves that they do."""

import time
from typing import Final

from .. import names
from ..catalog.barman_cloud import PLUGIN, SIDECAR
from ..catalog.entry import containers_of
from ..drift.fault import Fault, FaultName
from ..errors import UserError
from ..kube.cluster import Cluster, ForbiddenError
from ..kube.kinds import BACKUP, DATABASE, OBJECT_STORE, POD, SCHEDULED_BACKUP
from ..kube.objects import annotations_of, condition, is_ready, is_terminating
from ..names import DATABASE_NAMESPACE, Json
from ..readiness.delays import age

NAME: Final = f"{names.DATABASE}-backup"
"""Of the ObjectStore, its Secret and the ScheduledBackup."""
GAP_ANNOTATION: Final = "node-topology/longest-gap"
"""On the ScheduledBackup: the seconds after which the last backup is too old."""
STORE_PATH: Final = OBJECT_STORE.path(DATABASE_NAMESPACE, NAME)
_SCHEDULE_PATH: Final = SCHEDULED_BACKUP.path(DATABASE_NAMESPACE, NAME)
_DATABASE_PATH: Final = DATABASE.path(DATABASE_NAMESPACE, names.DATABASE)
_SECONDS: Final = 1800
_ARCHIVE_SECONDS: Final = 120  # PostgreSQL tries again every minute, so a mended archive works within this
_FIX: Final = (
    f"Check the bucket and the keys in postgresql.backup, and read `kubectl logs -n {DATABASE_NAMESPACE} "
    f"-l cnpg.io/cluster={names.DATABASE} -c {SIDECAR}`. Then run `pulumi up`, which takes a backup."
)


def archive_of(database: Json | None) -> str | None:
    """The archive that a Cluster writes to."""
    return _server_name(database["spec"].get("plugins", ())) if database else None


def restored_from(database: Json | None) -> str | None:
    sources = database["spec"].get("externalClusters", ()) if database else ()
    return _server_name([one.get("plugin", {}) for one in sources])


def window(store: Json | None, archive: str | None) -> Json:
    """What an ObjectStore's status says of the backups in one archive."""
    status = (store or {}).get("status") or {}
    return dict((status.get("serverRecoveryWindow") or {}).get(archive, {}))


def faults(cluster: Cluster) -> list[Fault]:
    """Empty where backups are off, or we have no right to read them."""
    try:
        schedule = cluster.find(_SCHEDULE_PATH)
        database = schedule and cluster.find(_DATABASE_PATH)
        if not (schedule and database and archive_of(database)):
            return []
        known = window(cluster.find(STORE_PATH), archive_of(database))
    except ForbiddenError:
        return []
    good, bad = known.get("lastSuccessfulBackupTime"), known.get("lastFailedBackupTime")
    if why := _cannot_archive(database):
        return [_fault("failing", why)]
    if bad and bad > (good or ""):
        last = f"The last good one is from {good}." if good else "None has succeeded."
        return [_fault("failing", f"The backup at {bad} failed. {last}")]
    if not good:
        return [_fault("overdue", "No backup has been taken yet, so the database cannot be restored.")]
    if age(good) > int(annotations_of(schedule).get(GAP_ANNOTATION, 26 * 3600)):
        return [
            _fault(
                "overdue",
                f"The last backup is from {good}, and the schedule should have taken another since.",
            )
        ]
    return []


def prove(cluster: Cluster) -> None:
    """Take a backup unless a recent one has succeeded.

    The schedule's own `immediate` would not do: it runs before an instance has restarted with its sidecar.
    """
    if not faults(cluster):
        return
    deadline = time.monotonic() + _SECONDS
    while not _has_sidecars(cluster):
        if time.monotonic() > deadline:
            raise UserError(
                "The database's pods have not restarted with the backup sidecar. Run `node-topology status`."
            )
        time.sleep(1)
    path, archived = _start(cluster), time.monotonic()
    while (status := cluster.get(path).get("status") or {}).get("phase") != "completed":
        # A backup ends only once its changes are archived, and PostgreSQL tries that for ever.
        if not (stuck := _cannot_archive(cluster.get(_DATABASE_PATH))):
            archived = time.monotonic()
        failed = status.get("phase") in ("failed", "walArchivingFailing")
        if failed or time.monotonic() > min(deadline, archived + _ARCHIVE_SECONDS):
            why = str(status.get("error") or stuck or f"it is {status.get('phase', 'not started')}")
            raise UserError(f"The backup of the database failed: {why.strip().rstrip('.')}. {_FIX}")
        time.sleep(1)


def _start(cluster: Cluster) -> str:
    """A Backup like the schedule's own. Returns its path."""
    schedule = cluster.get(_SCHEDULE_PATH)
    owner = {
        "apiVersion": schedule["apiVersion"],
        "kind": schedule["kind"],
        "name": NAME,
        "uid": schedule["metadata"]["uid"],
    }
    body = {
        "apiVersion": BACKUP.api_version,
        "kind": BACKUP.name,
        "metadata": {"generateName": f"{NAME}-", "ownerReferences": [owner]},
        "spec": {key: schedule["spec"][key] for key in ("cluster", "method", "pluginConfiguration")},
    }
    made = cluster.create(BACKUP.path(DATABASE_NAMESPACE), body)
    return BACKUP.path(DATABASE_NAMESPACE, made["metadata"]["name"])


def _cannot_archive(database: Json) -> str | None:
    archiving = condition(database, "ContinuousArchiving") or {}
    failing = archiving.get("status") == "False"
    return f"The database cannot archive its changes: {archiving.get('message')}." if failing else None


def _has_sidecars(cluster: Cluster) -> bool:
    labels = f"cnpg.io/cluster={names.DATABASE},cnpg.io/podRole=instance"
    pods = list(cluster.items(POD.path(DATABASE_NAMESPACE), labels=labels))
    return (
        is_ready(cluster.get(_DATABASE_PATH))
        and bool(pods)
        and all(
            is_ready(pod)
            and not is_terminating(pod)
            and any(one["name"] == SIDECAR for one in containers_of(pod))
            for pod in pods
        )
    )


def _server_name(plugins: list[Json]) -> str | None:
    given = (one.get("parameters", {}) for one in plugins if one.get("name") == PLUGIN)
    return next((one.get("serverName") for one in given if one.get("barmanObjectName") == NAME), None)


def _fault(fault: FaultName, detail: str) -> Fault:
    return Fault(fault, SCHEDULED_BACKUP.name, DATABASE_NAMESPACE, NAME, "postgresql", detail, _FIX)
