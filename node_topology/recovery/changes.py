"""The writes that no Kubernetes resource of the stack expresses. The preview names each, and a checkpoint makes it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from .. import helm_cli
from ..errors import UserError
from ..kube.cluster import ApiError, Cluster
from ..names import Json
from ..records.inventory import Item
from . import removal


@dataclass
class Changes:
    """In the order in which they are made."""

    patch: list[tuple[Item, Json, str]] = field(default_factory=list)
    """Each object with its merge patch, and what that does."""
    lift_finalizers: list[Item] = field(default_factory=list)
    roll_back: dict[str, tuple[int, list[Item]]] = field(default_factory=dict)
    """By release: the revision, and the objects that only later ones have."""
    delete: list[Item] = field(default_factory=list)

    def sentences(self) -> Iterator[str]:
        yield from (f"{item.title}: `pulumi up` {what}." for item, _, what in self.patch)
        for item in self.lift_finalizers:
            yield f"{item.title}: `pulumi up` removes its finalizer, so that it can be created again."
        for release, (revision, added) in self.roll_back.items():
            yield f"Helm release {release}: `pulumi up` rolls it back to revision {revision} first."
            yield from (f"{item.title}: `pulumi up` deletes it with that rollback." for item in added)
        yield from (
            f"{item.title}: `pulumi up` deletes it. The state does not hold it." for item in self.delete
        )

    def make(self, cluster: Cluster) -> None:
        for item, patch, _ in self.patch:
            with suppress(ApiError):  # its webhook may be down. The next preview then names it again.
                cluster.patch(item.key, patch)
        for item in self.lift_finalizers:
            removal.lift_finalizers(cluster, item.key)
        for release, (revision, _) in self.roll_back.items():
            _roll_back(cluster, release, revision)
        # Custom resources go before their webhooks.
        removal.delete(cluster, [item.key for item in self.delete if item.kind.custom])
        removal.delete(cluster, [item.key for item in self.delete if not item.kind.custom])

    def text(self) -> str:
        return json.dumps(vars(self), default=Item.as_json, sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> Self:
        def item(data: Json) -> Item | Mapping[str, object]:
            return Item.from_json(data) if isinstance(data.get("kind"), list) else data

        return cls(**json.loads(text, object_hook=item))


def _roll_back(cluster: Cluster, release: str, revision: int) -> None:
    namespace, _, name = release.partition("/")
    words = ["rollback", name, str(revision), f"--namespace={namespace}", "--no-hooks"]
    try:
        helm_cli.output(*words, *(flag.replace("--context", "--kube-context", 1) for flag in cluster.flags))
    except UserError as error:
        raise UserError(
            f"`helm {' '.join(words)}` failed: {error}. Run it by hand, then `pulumi up`."
        ) from None
