"""What `pulumi destroy` needs besides Pulumi's own deletes. It does not run the program, so checkpoints do this."""

import threading
from dataclasses import replace
from typing import Final

from .. import drift
from ..drift import fields
from ..errors import UserError
from ..kube import kinds
from ..kube.cluster import Cluster
from ..records import helm, installation, inventory
from ..records.installation import Record
from ..records.inventory import Inventory
from ..records.state import State
from . import removal
from .changes import Changes

_HELD_BY_FINALIZERS: Final = (
    *("InferenceService", "LLMInferenceService", "ScaledObject"),
    *("AIGatewayRoute", "AIServiceBackend", "Gateway", "GatewayClass"),
)
_ONE_AT_A_TIME: Final = threading.Lock()


def prepare(cluster: Cluster, stack: str) -> None:
    """A `destroy --target` comes here too. A controller that is running puts its finalizer back at once."""
    with _ONE_AT_A_TIME:
        state = State.read(stack)
        records = helm.records(cluster, state.releases)
        if gone := [one["urn"] for release, one in state.releases.items() if release not in records]:
            raise UserError(
                f"Helm no longer has a release that the state holds. Run `{helm.refresh_command(gone)}`, "
                "and then `pulumi destroy` again."
            )
        _delete_leftovers(cluster, state)
        every = [*(item for item, _ in state.objects.values()), *Inventory.read(cluster).items.values()]
        for key in {item.key for item in every if item.kind.name in _HELD_BY_FINALIZERS}:
            removal.lift_finalizers(cluster, key)


def finish(cluster: Cluster) -> None:
    """Pulumi has deleted all that it knew. What a finished `up` listed and is still there, it was told to retain."""
    _delete_leftovers(cluster, State())
    known, record, manifests = Inventory.read(cluster), Record.read(cluster), helm.Manifests(cluster)
    retained = set()
    for release, history in helm.records(cluster, record.releases).items():
        if release in known.releases and helm.status(history[-1]) == "deployed":
            retained.add(release.partition("/")[0])
        else:
            Changes(delete=[*manifests.left(release, history), *map(helm.item, history)]).make(cluster)
    own = [item for item in known.items.values() if not item.release]
    found = drift.inspect(cluster, own)
    retained |= {item.namespace for item in own if item.key not in found.missing}
    removal.delete(cluster, installation.removable_namespaces(cluster, retained))
    cluster.delete(inventory.PATH)
    cluster.delete(installation.PATH)


def _delete_leftovers(cluster: Cluster, state: State) -> None:
    """What a killed `up` created. The first checkpoint's input `objects` names them in the preview."""
    known = Inventory.read(cluster)
    new = (one for key, one in known.attempted.items() if key not in known.items and not state.holds(one))
    ours = [one for one in new if fields.is_ours(cluster.find(one.key, metadata_only=True))]
    removal.delete(cluster, [one.key for one in ours if one.kind != kinds.CLAIM])
    if known.attempted:
        replace(known, attempted={}).write(cluster)
