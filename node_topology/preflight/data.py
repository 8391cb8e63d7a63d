"""Checks that protect stored data: volumes and the imported realm."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field

from .. import drift, names
from ..catalog import monitoring, rate_limit
from ..errors import Problem, listed
from ..kube import quantity
from ..kube.kinds import CLAIM, SECRET, STORAGE_CLASS
from ..kube.objects import annotations_of, digest
from ..names import Json
from ..records.inventory import Inventory, Item
from ..recovery import database
from ..serving.model_pods import namespace
from . import restore
from .facts import Facts
from .volumes import is_shared, storage_class

BY_HAND_ANNOTATION = "node-topology/changed-by-hand"
"""On Keycloak's Secret, so that it is written together with the change that it stands for."""


@dataclass
class Stored:
    """What the running install holds, which a new or damaged state must not replace."""

    passwords: dict[str, str] = field(default_factory=dict, repr=False)
    changed_by_hand: bool = False
    """Whether `keycloak.changed_by_hand` has let a change through since it was turned on."""
    clients_follow: bool = False
    """Whether Keycloak's clients need the Job that updates them, or have had it."""
    archive: str = names.DATABASE
    """Where the database's backups go, below their destination."""
    restart: list[Item] = field(default_factory=list)
    """What an empty start or a restore replaces."""
    problems: list[Problem] = field(default_factory=list)


def stored(facts: Facts, *, adopting: bool) -> Stored:
    inventory = facts.inventory
    found = Stored(passwords=_other_passwords(facts) if adopting else {})
    if not facts.settings.keycloak.install:
        return found
    claims = database.claims(facts.cluster, facts.database)
    found.problems += _volumes(facts, claims)
    claims = [] if restore.never_finished(facts.database, claims) else claims
    backup, ours = facts.settings.postgresql.backup, "keycloak" in facts.record.services
    if backup and backup.restore_from:
        found.problems += restore.problems(facts, inventory, backup.restore_from, has_data=bool(claims))
        found.clients_follow = True  # the archive has the clients' secrets of its time
        found.restart = [drift.KEYCLOAK, drift.CLIENTS_JOB, drift.DATABASE] if ours and not claims else []
    elif "keycloak" in facts.record.finished:
        _check_for_loss(facts, inventory, claims, found)
    elif ours and restore.never_finished(facts.database, claims):
        found.restart = [drift.DATABASE]
    if backup:
        found.archive = restore.archive(facts, new_database=drift.DATABASE in found.restart)
    if not ours:
        return found

    secret = facts.cluster.find(SECRET.path(names.KEYCLOAK_NAMESPACE, names.KEYCLOAK_SECRET))
    found.passwords |= {
        key: base64.b64decode(text).decode() for key, text in (secret or {}).get("data", {}).items()
    }
    known = (inventory.items, inventory.attempted, facts.state.objects)
    found.clients_follow |= any(drift.CLIENTS_JOB.key in keys for keys in known)
    if secret and claims:
        _check_realm(facts, BY_HAND_ANNOTATION in annotations_of(secret), found)
    elif adopting and claims and not secret and facts.record.finished:
        missing = f"the Secret {names.KEYCLOAK_NAMESPACE}/{names.KEYCLOAK_SECRET} is gone, and with it the passwords"
        fix = "Create it again with the keys admin_password, client_secret and database_password."
        found.problems.append(Problem("keycloak", missing, fix))
    return found


def _other_passwords(facts: Facts) -> dict[str, str]:
    """Running pods hold these, so a new state must not make new ones."""
    places = {
        "rate_limit": (rate_limit.STORE.namespace, rate_limit.STORE.name, "password"),
        "monitoring": (monitoring.CHART.namespace, monitoring.GRAFANA_SECRET, "admin-password"),
    }
    return {
        service: base64.b64decode(secret["data"][key]).decode()
        for service, (where, name, key) in places.items()
        if (secret := facts.cluster.find(SECRET.path(where, name)))
    }


def _check_for_loss(facts: Facts, inventory: Inventory, claims: list[Json], found: Stored) -> None:
    now = database.identity(facts.database, claims)
    if now and (not inventory.database or set(now) & set(inventory.database)):
        return
    # The word names this loss, so that a key which was left in the config cannot allow the next one.
    word = f"lost-{digest(inventory.database)[:8]}"
    if facts.settings.postgresql.start_empty == word:
        found.restart = [drift.KEYCLOAK, drift.CLIENTS_JOB, *([] if claims else [drift.DATABASE])]
        outcome = "goes on with the volumes that it has now" if claims else "starts empty"
        fix = "Remove the key afterwards. To load a dump, see docs/recovery.md."
        found.problems.append(Problem("postgresql.start_empty", f"Keycloak's database {outcome}", fix, True))
        return
    what = "has other volumes than at the last `up`" if claims else "has lost its volumes"
    back = "restore the volume or load a dump, as docs/recovery.md describes"
    if inventory.archive and not claims:
        back = f"run `pulumi config set --path postgresql.backup.restore_from {inventory.archive}`"
    fix = (
        f"To get the data back, {back}. To go on without "
        f"it, run `pulumi config set --path postgresql.start_empty {word}`. Keycloak then has only the stack's own "
        "realm, client and admin."
    )
    lost = f"the database {names.DATABASE_NAMESPACE}/{names.DATABASE} {what}, so Keycloak's users and keys may be gone"
    found.problems.append(Problem("postgresql", lost, fix))


def _volumes(facts: Facts, claims: list[Json]) -> Iterator[Problem]:
    wanted, live = facts.settings.postgresql, facts.database
    if not live:
        if not wanted.storage_class and not _default_class(facts):
            there = listed(one["metadata"]["name"] for one in facts.cluster.items(STORAGE_CLASS.path()))
            fix = f"Set it to one of {there}." if there else "Install a storage provisioner first."
            yield Problem(
                "postgresql.storage_class", "is unset, and the cluster has no default StorageClass", fix
            )
        return
    storage, running = live["spec"]["storage"], live["spec"]["instances"]
    if quantity.parse(wanted.storage) < quantity.parse(storage["size"]):
        found = f'"{wanted.storage}" is less than the volumes\' {storage["size"]}, and they cannot shrink'
        yield Problem("postgresql.storage", found, f"Write {storage['size']} or more.")
    if facts.database_instances < running:
        found = f"is {facts.database_instances} and {running} are running, so a replica and its volume will be deleted"
        yield Problem("postgresql.instances", found, f"To keep them all, set it to {running}.", warning=True)
    in_use = sorted({claim["spec"].get("storageClassName") or "" for claim in claims})
    changes = in_use and wanted.storage_class != storage.get("storageClass")
    if changes and (wanted.storage_class or _default_class(facts)) not in in_use:
        found = f"has changed, but the database's volumes are of the class {listed(in_use)} and cannot move"
        fix = f"Set it to {in_use[0]}. To change the class, dump the database and load it as docs/recovery.md says."
        yield Problem("postgresql.storage_class", found, fix)


def _default_class(facts: Facts) -> str | None:
    chosen = storage_class(facts, None)
    return str(chosen["metadata"]["name"]) if chosen else None


def _check_realm(facts: Facts, used: bool, found: Stored) -> None:
    keycloak = facts.settings.keycloak
    secret = keycloak.client_secret and keycloak.client_secret.get_secret_value()
    asked = {"realm": keycloak.realm, "client_id": keycloak.client_id, "client_secret": secret}
    changed = [key for key, value in asked.items() if value and found.passwords.get(key, value) != value]
    found.changed_by_hand = keycloak.changed_by_hand and (used or bool(changed))
    if keycloak.changed_by_hand and not used:
        return
    found.clients_follow |= bool(changed)
    if "realm" not in changed:
        return
    text = "has changed, but Keycloak imports its realm only once and would keep the old one"
    fix = "Change it back. Or make the change in Keycloak first, then set keycloak.changed_by_hand: true."
    if keycloak.changed_by_hand:
        text += ". keycloak.changed_by_hand is still on from an earlier change, and does not cover this one"
        fix = (
            "Change it back, set keycloak.changed_by_hand: false and run `pulumi up`. Then make the change in "
            "Keycloak, and set both keys again."
        )
    found.problems.append(Problem("keycloak.realm", text, fix))


def model_claims(facts: Facts) -> Iterator[Problem]:
    for index, model in facts.settings.running.items():
        if not model.claim:
            continue
        key, name = f"models[{index}].model", f"{namespace(model)}/{model.claim}"
        claim = facts.cluster.find(CLAIM.path(namespace(model), model.claim))
        if not claim:
            fix = "Create that claim, and put the model's files in it."
            yield Problem(key, f"there is no PersistentVolumeClaim {name}", fix)
        elif (model.has_router or model.multi_node) and not is_shared(claim):
            found = f"{name} mounts on one node only, but the router or the workers need it on others"
            fix = "Use a ReadOnlyMany or ReadWriteMany claim, or run the model with no router and no workers."
            yield Problem(key, found, fix)
