"""Deletes objects that the state does not hold, and lifts the finalizers of controllers that are gone."""

import re
import time
from collections.abc import Iterable
from typing import Final

from ..errors import listed
from ..kube import kinds
from ..kube.cluster import ApiError, Cluster, ClusterError
from ..kube.objects import is_terminating

_DELETION_SECONDS: Final = 1200  # a namespace waits for its pods, and they for their calls
_FINALIZER_SECONDS: Final = 10
_OPERATORS_FINALIZERS: Final = (
    "inferenceservice.finalizers",
    "serving.kserve.io/",
    "aigateway.envoyproxy.io/",
    "gateway-exists-finalizer.",
    "finalizer.keda.sh",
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
    _wait(cluster, left)


def _wait(cluster: Cluster, left: list[str]) -> None:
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


def wait_for_namespaces(cluster: Cluster, names: Iterable[str]) -> None:
    """One that is being deleted must have gone before it can be created again."""
    paths = [kinds.NAMESPACE.path(name=name) for name in names]
    _wait(cluster, [path for path in paths if (live := cluster.find(path)) and is_terminating(live)])


def lift_finalizers(cluster: Cluster, path: str) -> None:
    """Only those of our operators."""
    try:
        metadata = cluster.get(path, metadata_only=True)["metadata"]
        held = metadata.get("finalizers") or []
        others = [name for name in held if not name.startswith(_OPERATORS_FINALIZERS)]
        if others != held:
            cluster.patch(
                path, {"metadata": {"finalizers": others, "resourceVersion": metadata["resourceVersion"]}}
            )
    except ApiError as error:  # otherwise it has changed or gone meanwhile
        if called := re.search('failed calling webhook "(.+?)"', str(error)):
            raise ClusterError(
                f"The webhook {called[1]} does not answer, and so blocks every delete. Run `pulumi up` to "
                f"bring it back, or `kubectl delete {_configurations(cluster, called[1])}`. Then try again."
            ) from None


def _configurations(cluster: Cluster, webhook: str) -> str:
    plurals = ("mutatingwebhookconfigurations", kinds.VALIDATING_WEBHOOK.plural)
    return " ".join(
        f"{plural}/{one['metadata']['name']}"
        for plural in plurals
        for one in cluster.items(kinds.VALIDATING_WEBHOOK._replace(plural=plural).path())
        if any(entry["name"] == webhook for entry in one.get("webhooks", ()))
    )
