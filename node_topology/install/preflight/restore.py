"""Which archive the database writes to, and whether it may be made from another."""

import time
from collections.abc import Iterator

from ... import names
from ...errors import Problem
from ...kube.objects import annotations_of
from ...names import Json
from .. import backups
from ..inventory import Inventory
from .survey import Survey

_KEY = "postgresql.backup.restore_from"


def archive(survey: Survey, *, new_database: bool) -> str:
    """A new database or destination gets a name of its own, so that no archive is ever written over."""
    backup, current = survey.settings.postgresql.backup, backups.archive_of(survey.database)
    if backup and current and not new_database:
        store = survey.cluster.find(backups.STORE_PATH)
        there = store["spec"]["configuration"] if store else None
        if not there or (there["destinationPath"], there.get("endpointURL")) == (
            backup.destination,
            backup.endpoint,
        ):
            return current
    return f"{names.DATABASE}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"


def never_finished(database: Json | None, claims: list[Json]) -> bool:
    """Whether it is a restore that has not filled any volume, which holds nothing that the archive does not."""
    filled = any(annotations_of(claim).get("cnpg.io/pvcStatus") != "initializing" for claim in claims)
    return bool(backups.restored_from(database)) and not filled


def problems(survey: Survey, inventory: Inventory, source: str, *, has_data: bool) -> Iterator[Problem]:
    settings = survey.settings
    if has_data:
        if source != backups.restored_from(survey.database):
            found = f"is set, but the database {names.DATABASE} has data, which a restore would replace"
            fix = "Remove the key. To go back to that archive, first delete the database as docs/operating.md says."
            yield Problem(_KEY, found, fix)
        return
    if settings.postgresql.start_empty:
        yield Problem("postgresql.start_empty", f"contradicts {_KEY}", "Remove one of the two.")
    if "keycloak" not in survey.record.services and not settings.keycloak.admin_password:
        found = "is missing. The restored Keycloak has the old stack's admin password, which this stack needs"
        fix = "Set it with `--secret` to the old stack's output keycloak_admin_password."
        yield Problem("keycloak.admin_password", found, fix)
    if inventory.archive not in ("", source):
        found = f"is {source}, but the lost database wrote to the archive {inventory.archive}, which is newer"
        yield Problem(_KEY, found, f"To get its latest data, write {inventory.archive}.", warning=True)
