"""The first and the last step of an `up` and of a `destroy`: all that they do to the cluster."""

import json
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Final, Self

from .. import drift
from ..drift import watched
from ..kube import kinds
from ..kube.cluster import ApiError, Cluster
from ..kube.objects import is_terminating
from ..names import DATABASE_NAMESPACE, PROJECT, Json
from ..records import helm, installation, inventory
from ..records.installation import Record
from ..records.inventory import Inventory, Item
from . import backups, database, removal

# The provider takes over the fields of any manager whose name starts with kubectl, so it can remove them later.
_RESTORING_MANAGER: Final = f"kubectl-{PROJECT}"
_HELD_BY_FINALIZERS: Final = (
    *drift.MODELS,
    kinds.AI_ROUTE,
    kinds.AI_BACKEND,
    kinds.GATEWAY,
    kinds.GATEWAY_CLASS,
)
_SHORT_LIVED: Final = (kinds.JOB, kinds.POD)
_ONE_AT_A_TIME: Final = threading.Lock()


@dataclass(frozen=True)
class HelmWork:
    """Releases, each as `namespace/name`."""

    fold: list[str] = field(default_factory=list)
    """An upgrade broke off."""
    afresh: list[str] = field(default_factory=list)
    """The state has them, and Helm does not."""
    reinstall: list[str] = field(default_factory=list)
    """An install broke off, perhaps with other values."""
    orphaned: list[str] = field(default_factory=list)
    """Neither the config nor the state has them."""


@dataclass(frozen=True)
class Work:
    """What the program hands to both steps of an `up`."""

    objects: list[Item] = field(default_factory=list)
    releases: list[str] = field(default_factory=list)
    marks: Mapping[str, str] = field(default_factory=dict)
    restore: Mapping[str, Json] = field(default_factory=dict)
    """Merge patches, by API path."""
    helm: HelmWork = field(default_factory=HelmWork)
    adopting: bool = False

    def text(self) -> str:
        objects = [item.as_json() for item in self.objects]
        return json.dumps(vars(self) | {"objects": objects, "helm": vars(self.helm)}, sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> Self:
        data = json.loads(text)
        return cls(
            **data | {"objects": list(map(Item.from_json, data["objects"])), "helm": HelmWork(**data["helm"])}
        )


def begin(
    cluster: Cluster, work: Work, clear: list[str], namespaces: Mapping[str, Mapping[str, str]]
) -> None:
    before = Inventory.read(cluster)
    attempted = dict(before.attempted)
    for item in work.objects:
        known, tried = before.items.get(item.key), attempted.get(item.key)
        marked = work.marks.get(item.key) != before.repairs.get(item.key)
        if tried or marked or not known or known.asked != item.asked:
            attempted[item.key] = item
    replace(
        before,
        unfinished=True,
        attempted=attempted,
        repairs={**before.repairs, **work.marks},
        adopting=work.adopting,
        runs=before.runs + 1,
    ).write(cluster)

    for path, patch in work.restore.items():
        with suppress(ApiError):  # its webhook may be down, and Pulumi or Helm writes the object next anyway
            cluster.patch(f"{path}?fieldManager={_RESTORING_MANAGER}", patch)
    _ensure_namespaces(cluster, {**{_namespace(release): {} for release in work.helm.afresh}, **namespaces})
    records = helm.records(cluster, [*work.helm.fold, *work.helm.afresh])
    for release in work.helm.fold:
        helm.Manifests(cluster).fold(release, records[release])
    for release in work.helm.reinstall:
        removal.uninstall(cluster, release, sparing=(*removal.DATA, kinds.SECRET))
    removal.delete(cluster, clear)
    for release in work.helm.afresh:
        helm.start_afresh(cluster, release, records.get(release, ()))


def finish(cluster: Cluster, work: Work, stored: Callable[[], Collection[tuple[str, str]] | None]) -> None:
    """Delete what a killed `up` left, and write down what is there.

    `stored` gives the kind and id of all that the state holds, which only Pulumi deletes.
    """
    before, record = Inventory.read(cluster), Record.read(cluster)
    wanted = {item.identity for item in work.objects}
    dropped = [
        item
        for item in _own(before)
        if item.identity not in wanted
        and item.key not in before.items
        and item.namespace != DATABASE_NAMESPACE
        and item.kind not in removal.DATA
    ]
    if dropped and (in_state := stored()) is not None:
        _delete(cluster, [item for item in dropped if (item.kind.name, item.id) not in in_state])
    for release in work.helm.orphaned:
        removal.uninstall(cluster, release, sparing=removal.DATA)

    others = [one for one in {*record.releases, *before.leaving} if one not in work.releases]
    newest = {
        release: history[-1] for release, history in helm.records(cluster, [*work.releases, *others]).items()
    }
    uids = {release: one["metadata"]["uid"] for release, one in newest.items()}
    items = [_known(before, item) or item for item in work.objects]
    manifests = helm.Manifests(cluster)
    for release in work.releases:
        if release in uids and uids[release] != before.releases.get(release):
            items += [item for item, _ in manifests.objects(release, newest[release]) if is_lasting(item)]
        else:
            items += [item for item in before.items.values() if item.release == release]
    with ThreadPoolExecutor(8) as pool:
        items = list(pool.map(lambda item: _as_found(cluster, item), items))
    live = cluster.find(drift.DATABASE.key)
    Inventory(
        items={item.key: item for item in items},
        releases={release: uids.get(release, "") for release in work.releases},
        database=database.identity(live, database.claims(cluster, live)) or before.database,
        archive=backups.archive_of(live) or before.archive,
        leaving={
            one: uids[one]
            for one in others
            if one in uids and before.leaving.get(one, uids[one]) == uids[one]
        },
        repairs=work.marks,
        runs=before.runs + 1,
    ).write(cluster)


def is_lasting(item: Item) -> bool:
    return item.kind not in _SHORT_LIVED


def prepare_destroy(cluster: Cluster, stored: Callable[[], Collection[tuple[str, str]] | None]) -> None:
    """Remove what would make Pulumi's own deletes hang or fail.

    A `destroy --target` comes here too, so only what the state does not know is deleted: `stored` gives the
    kind and id of all that it does. A controller that is running puts its finalizer back at once.
    """
    with _ONE_AT_A_TIME:
        known, record = Inventory.read(cluster), Record.read(cluster)
        _drop_dead_webhooks(cluster, known)
        held = [item for item in _own(known) if item.kind in _HELD_BY_FINALIZERS]
        in_state = stored() or ()
        new = [item for item in held if item.key not in known.items]
        _delete(cluster, [item for item in new if (item.kind.name, item.id) not in in_state])
        # What has left the config is in the state alone, until an `up` succeeds.
        of_state = (
            kind.path(*full_name.rpartition("/")[::2])
            for name, full_name in in_state
            for kind in _HELD_BY_FINALIZERS
            if kind.name == name
        )
        for path in {*of_state, *(item.key for item in held)}:
            removal.lift_finalizers(cluster, path)
        records = helm.records(cluster, record.releases)
        for release in (one for one in record.releases if one not in records):
            _ensure_namespaces(cluster, {_namespace(release): {}})
            helm.start_afresh(cluster, release, ())


def finish_destroy(cluster: Cluster) -> None:
    """Pulumi has deleted all that it knew. What is left was made by an `up` that was killed."""
    known, record = Inventory.read(cluster), Record.read(cluster)
    _delete(cluster, [item for key, item in known.attempted.items() if key not in known.items])
    for release, history in helm.records(cluster, record.releases).items():
        if release not in known.releases or helm.status(history[-1]) != "deployed":
            removal.uninstall(cluster, release)
    removal.delete(cluster, installation.removable_namespaces(cluster))
    cluster.delete(inventory.PATH)
    cluster.delete(installation.PATH)


def _own(known: Inventory) -> list[Item]:
    return [item for item in {**known.items, **known.attempted}.values() if not item.release]


def _known(before: Inventory, item: Item) -> Item | None:
    """What this run did not write keeps its old entry, so that a change by hand during the run is still drift."""
    return None if item.key in before.attempted else before.items.get(item.key)


def _as_found(cluster: Cluster, item: Item) -> Item:
    if item.version or (item.release and not watched.is_watched(item)):
        return item
    live = cluster.find(item.key, metadata_only=not watched.is_watched(item))
    return watched.as_found(item, live) if live else item


def _delete(cluster: Cluster, items: Iterable[Item]) -> None:
    removal.delete(
        cluster, [one.key for one in items if drift.is_ours(cluster.find(one.key, metadata_only=True))]
    )


def _namespace(release: str) -> str:
    return release.partition("/")[0]


def _ensure_namespaces(cluster: Cluster, wanted: Mapping[str, Mapping[str, str]]) -> None:
    paths = [kinds.NAMESPACE.path(name=name) for name in wanted]
    removal.delete(cluster, [path for path in paths if (live := cluster.find(path)) and is_terminating(live)])
    installation.create_namespaces(cluster, wanted)


def _drop_dead_webhooks(cluster: Cluster, known: Inventory) -> None:
    """A webhook with no pod behind it refuses every change, also that of a finalizer."""
    deployments = [item for item in known.items.values() if item.release and item.kind == kinds.DEPLOYMENT]
    dead = {
        item.release
        for item in deployments
        if not (cluster.find(item.key) or {}).get("status", {}).get("availableReplicas")
    }
    for item in known.items.values():
        if item.release in dead and item.kind.name.endswith("WebhookConfiguration"):
            cluster.delete(item.key)
