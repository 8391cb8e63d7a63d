"""Deletes what Pulumi cannot: objects and releases that its state does not know, or whose controller is gone."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Final

from ..errors import listed
from ..kube import kinds
from ..kube.cluster import ApiError, Cluster, ClusterError
from ..kube.kinds import Kind
from ..kube.objects import annotations_of
from ..records import helm
from ..records.inventory import Item

_DELETION_SECONDS: Final = 1200  # a namespace waits for its pods, and they for their calls
_FINALIZER_SECONDS: Final = 10
_OPERATORS_FINALIZERS: Final = (
    "inferenceservice.finalizers",
    "serving.kserve.io/",
    "aigateway.envoyproxy.io/",
    "gateway-exists-finalizer.",
)
DATA: Final = (kinds.CRD, kinds.NAMESPACE, kinds.CLAIM, kinds.VOLUME)
"""What no `up` deletes."""


def delete(cluster: Cluster, paths: Iterable[str]) -> None:
    """Delete the objects, and wait until they have gone.

    Our operators' finalizers guard no data, so one that its operator does not lift in time is lifted here.
    """
    left = list(paths)
    for path in left:
        cluster.delete(path, {"propagationPolicy": "Background"})
    began = time.monotonic()
    while live := {path: found for path in left if (found := cluster.find(path, metadata_only=True))}:
        # A controller that makes the object again has not made the one that was deleted.
        left = [path for path, found in live.items() if "deletionTimestamp" in found["metadata"]]
        if time.monotonic() - began > _DELETION_SECONDS:
            raise ClusterError(
                f"These objects are still being deleted: {listed(left)}. "
                "Look at their finalizers with `kubectl get --raw`, and then run the command again."
            )
        for path in left if time.monotonic() - began > _FINALIZER_SECONDS else ():
            lift_finalizers(cluster, path)
        time.sleep(0.25)


def uninstall(cluster: Cluster, release: str, *, sparing: Collection[Kind] = ()) -> None:
    """Delete a release's objects and then its records, as Helm would but without its hooks."""
    history, manifests = helm.records(cluster, [release]).get(release, []), helm.Manifests(cluster)
    items = {item.key: item for record in history for item, _ in manifests.objects(release, record)}
    doomed = [item for item in items.values() if item.kind not in sparing and _belongs(cluster, item)]
    # Custom resources go first, while their webhooks and CRDs are still there.
    delete(cluster, (item.key for item in doomed if item.kind.custom))
    delete(cluster, (item.key for item in doomed if not item.kind.custom))
    delete(cluster, map(helm.path, history))


def _belongs(cluster: Cluster, item: Item) -> bool:
    notes = annotations_of(cluster.find(item.key, metadata_only=True) or {"metadata": {}})
    owner = "/".join(notes.get(f"meta.helm.sh/release-{key}", "") for key in ("namespace", "name"))
    return owner == item.release and notes.get("helm.sh/resource-policy") != "keep"


def lift_finalizers(cluster: Cluster, path: str) -> None:
    """Only those of our operators."""
    with suppress(ApiError):  # it has changed or gone meanwhile, or its webhook does not answer
        metadata = cluster.get(path, metadata_only=True)["metadata"]
        held = metadata.get("finalizers") or []
        others = [name for name in held if not name.startswith(_OPERATORS_FINALIZERS)]
        if others != held:
            cluster.patch(
                path, {"metadata": {"finalizers": others, "resourceVersion": metadata["resourceVersion"]}}
            )
