"""The first and the last step of an `up`: they keep the inventory."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .. import drift
from ..drift import fields
from ..kube.cluster import Cluster
from ..records import helm
from ..records.inventory import Inventory, Item
from . import backups, database


def begin(cluster: Cluster, creates: Collection[Item], last_run: int, *, adopting: bool) -> int:
    """Returns the number of this run."""
    before = Inventory.read(cluster)
    run, attempted = max(before.runs, last_run) + 1, {item.key: item for item in creates}
    replace(before, unfinished=True, attempted=attempted, adopting=adopting, runs=run).write(cluster)
    return run


def finish(
    cluster: Cluster,
    objects: Collection[Item],
    releases: Collection[str],
    leaving: Collection[str],
    run: int | None,
) -> None:
    """`run` is None after an `up --target`, which finishes no earlier run.

    What this run did not write keeps its old entry, so that a change by hand since then is still drift.
    """
    before, manifests = Inventory.read(cluster), helm.Manifests(cluster)
    newest = {name: history[-1] for name, history in helm.records(cluster, [*releases, *leaving]).items()}
    uids = {release: record["metadata"]["uid"] for release, record in newest.items()}

    items = []
    for item in objects:
        known = before.items.get(item.key)
        items.append(replace(item, fields=known.fields) if known and known.written == item.written else item)
    for release in (one for one in releases if one in uids):
        if uids[release] == before.releases.get(release):
            items += [item for item in before.items.values() if item.release == release]
        else:
            items += manifests.lasting(release, newest[release])

    def as_found(item: Item) -> Item:
        # Helm does not put a custom resource's fields back, so only its existence is compared.
        unknown = item.fields is None and not (item.release and item.kind.custom)
        live = cluster.find(item.key, metadata_only=True) if unknown else None
        return fields.as_found(item, live) if live else item

    with ThreadPoolExecutor(8) as pool:
        items = list(pool.map(as_found, items))
    live = cluster.find(drift.DATABASE.key)
    replace(
        before if run is None else Inventory(runs=max(before.runs, run), finished_run=run),
        items={item.key: item for item in items},
        releases={release: uids.get(release, "") for release in releases},
        database=database.identity(live, database.claims(cluster, live)) or before.database,
        archive=backups.archive_of(live) or before.archive,
        leaving={release: uids[release] for release in leaving if release in uids},
    ).write(cluster)
