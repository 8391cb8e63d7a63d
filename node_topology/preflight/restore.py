"""Which archive the database writes to, and whether a restore from an archive can succeed."""

import re
import time
from collections.abc import Iterator

from .. import names
from ..errors import Problem
from ..kube.objects import annotations_of
from ..names import Json
from ..records.inventory import Inventory
from ..recovery import backups
from ..settings import Backup
from .facts import Facts

_KEY = "postgresql.backup.restore_from"
_TIME_KEY = "postgresql.backup.restore_time"
_DELETE = f"kubectl -n {names.DATABASE_NAMESPACE} delete cluster {names.DATABASE} --cascade=foreground"


def archive(facts: Facts, *, new_database: bool) -> str:
    """A new database or destination gets a name of its own, so that no archive is ever written over."""
    backup, current = facts.settings.postgresql.backup, backups.archive_of(facts.database)
    if backup and current and not new_database:
        store = facts.cluster.find(backups.STORE_PATH)
        if not store or _same_destination(store, backup):
            return current
    return f"{names.DATABASE}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"


def never_finished(database: Json | None, claims: list[Json]) -> bool:
    """Whether it is a restore that has not filled any volume, which holds nothing that the archive does not."""
    filled = any(annotations_of(claim).get("cnpg.io/pvcStatus") != "initializing" for claim in claims)
    return bool(backups.restored_from(database)) and not filled


def problems(facts: Facts, inventory: Inventory, source: str, *, has_data: bool) -> Iterator[Problem]:
    settings, backup = facts.settings, facts.settings.postgresql.backup
    assert backup
    if has_data and _is_restored(facts.database, backup):
        return
    window = _window(facts, backup, source)
    if too_early := _too_early(backup, source, window):
        yield too_early
        return
    last = window.get("lastSuccessfulBackupTime", "")
    if has_data:
        found = f"is set, but the database {names.DATABASE} has data, which a restore would replace"
        yield Problem(
            _KEY, found, f"To keep that data, remove the key. {_way_to_restore(backup, source, last)}"
        )
        return
    if backup.restore_time and backup.restore_time > last:
        known = (
            f"is after the archive's last full backup, of {last}"
            if last
            else "cannot be checked on this cluster"
        )
        found = (
            f"{known}. PostgreSQL fails the restore unless the archive holds a transaction after that time"
        )
        fix = (
            "If the restore fails, remove this key and run `pulumi up` again, which restores the latest data."
        )
        yield Problem(_TIME_KEY, found, fix, warning=True)
    if settings.postgresql.start_empty:
        yield Problem("postgresql.start_empty", f"contradicts {_KEY}", "Remove one of the two.")
    if "keycloak" not in facts.record.services and not settings.keycloak.admin_password:
        found = "is missing. The restored Keycloak has the old stack's admin password, which this stack needs"
        fix = "Set it with `--secret` to the old stack's output keycloak_admin_password."
        yield Problem("keycloak.admin_password", found, fix)
    if inventory.archive not in ("", source):
        found = f"is {source}, but the lost database wrote to the archive {inventory.archive}, which is newer"
        yield Problem(_KEY, found, f"To get its latest data, write {inventory.archive}.", warning=True)


def _same_destination(store: Json, backup: Backup) -> bool:
    there = store["spec"]["configuration"]
    return (there["destinationPath"], there.get("endpointURL")) == (backup.destination, backup.endpoint)


def _is_restored(database: Json | None, backup: Backup) -> bool:
    """Whether the keys are only left over from the restore that made this database."""
    if not database or backups.restored_from(database) != backup.restore_from:
        return False
    target = database["spec"].get("bootstrap", {}).get("recovery", {}).get("recoveryTarget", {})
    return backup.restore_time in (None, target.get("targetTime"))


def _window(facts: Facts, backup: Backup, source: str) -> Json:
    """The Barman plugin's record of an archive's backups. Only the cluster that wrote the archive has one."""
    store = facts.cluster.find(backups.STORE_PATH)
    return backups.window(store, source) if store and _same_destination(store, backup) else {}


def _too_early(backup: Backup, source: str, window: Json) -> Problem | None:
    """Without the plugin's record, an archive's name still says when it was started."""
    named = re.fullmatch(rf"{names.DATABASE}-(\d{{4}})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)", source)
    first = window.get("firstRecoverabilityPoint") or (named and named.expand(r"\1-\2-\3T\4:\5:\6Z"))
    if not (first and backup.restore_time and backup.restore_time < first):
        return None
    found = f"is {backup.restore_time}, but the archive {source} holds nothing from before {first}"
    return Problem(_TIME_KEY, found, "Write a later time, or name an older archive in restore_from.")


def _way_to_restore(backup: Backup, source: str, last: str) -> str:
    """Names the command that deletes the database only when a backup is known to replace it."""
    if not last:
        return (
            f"Do not delete the database: this cluster knows of no full backup in the archive {source}. "
            "Check the name against the output backup_archive, or try the restore on another cluster first."
        )
    if backup.restore_time and backup.restore_time > last:
        return (
            f"Do not delete the database yet: the archive's last full backup, of {last}, is older than "
            "restore_time. Take a backup as docs/operating.md shows, and preview again."
        )
    return (
        f"The archive can be restored, and its last full backup is of {last}. "
        f"To replace the data, delete the database with `{_DELETE}`, and run `pulumi up`."
    )
