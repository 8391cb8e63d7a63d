"""What the stack has put into the cluster, kept in a ConfigMap so that `status` needs neither stack nor Secrets.

An `up` writes down what it is about to create before it does, and at its end what it left there.
"""

import base64
import gzip
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Final, Self

from ..errors import UserError
from ..kube.cluster import Cluster
from ..kube.kinds import CONFIG_MAP, Kind
from ..names import Json
from .installation import NAMESPACE, VERSION, check_version

NAME: Final = "node-topology-inventory"
PATH: Final = CONFIG_MAP.path(NAMESPACE, NAME)
_FILE: Final = "inventory.json.gz"


@dataclass(frozen=True)
class Item:
    """One object. Its `key` is its API path."""

    kind: Kind
    namespace: str
    name: str
    component: str = ""
    release: str = ""
    """`namespace/name` of the Helm release that holds it, unless it is a Pulumi resource of its own."""
    written: str = ""
    """When Pulumi last changed it."""
    fields: tuple[str, ...] | None = None
    """Those that the stack set. None if they are not known."""
    ignored: tuple[str, ...] = ()
    """The fields that others may change, as Pulumi's `ignore_changes` spells them."""

    @classmethod
    def of(cls, body: Json, component: str = "") -> Self:
        """From an object or a resource's inputs."""
        stem, metadata = body["kind"].lower(), body["metadata"]
        if stem.endswith("y") and not stem.endswith(("ay", "ey")):
            plural = f"{stem[:-1]}ies"
        else:
            plural = f"{stem}es" if stem.endswith("s") else f"{stem}s"
        kind = Kind(body["apiVersion"], body["kind"], plural)
        return cls(kind, metadata.get("namespace", ""), metadata["name"], component)

    @property
    def key(self) -> str:
        return self.kind.path(self.namespace, self.name)

    @property
    def identity(self) -> tuple[str, ...]:
        """The same under every version of its API."""
        return self.kind.group, self.kind.name, self.namespace, self.name

    @property
    def title(self) -> str:
        return f"{self.kind.name} {'/'.join(filter(None, (self.namespace, self.name)))}"

    def as_json(self) -> Json:
        return {key: value for key, value in vars(self).items() if value or key == "namespace"}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return cls(**{"namespace": "", **_known(cls, data), "kind": Kind(*data["kind"])})


@dataclass(frozen=True)
class Inventory:
    items: Mapping[str, Item] = field(default_factory=dict)
    """By key: what the last `up` that finished left."""
    releases: Mapping[str, str] = field(default_factory=dict)
    """The UID of each release's newest Helm record at that time, by `namespace/name`."""
    database: tuple[str, ...] = ()
    """What identified the database's data at that time."""
    archive: str = ""
    """The archive that the database last wrote its backups to."""
    unfinished: bool = False
    """An `up` has begun since."""
    attempted: Mapping[str, Item] = field(default_factory=dict)
    """By key: the objects that this `up` set out to create."""
    leaving: Mapping[str, str] = field(default_factory=dict)
    """Like `releases`, for those that the config has dropped and Pulumi has still to uninstall."""
    adopting: bool = False
    """A stack with a new or an older state has begun to take the install over."""
    runs: int = 0
    """The number of the last `up` that began. The state has it too."""
    finished_run: int = 0
    """The number of the last that finished. A state with a lower one is older than the cluster."""

    @classmethod
    def read(cls, cluster: Cluster) -> Self:
        """Empty where there is none."""
        if not (config_map := cluster.find(PATH)):
            return cls()
        check_version(config_map)
        try:
            data = json.loads(gzip.decompress(base64.b64decode(config_map["binaryData"][_FILE])))
            for key in ("items", "attempted"):
                data[key] = {item.key: item for item in map(Item.from_json, data[key])}
            return cls(**_known(cls, data))
        except (KeyError, TypeError, ValueError, OSError, EOFError):
            raise UserError(
                f"The ConfigMap {NAMESPACE}/{NAME} is damaged. Delete it, and `pulumi up` will write it again."
            ) from None

    def write(self, cluster: Cluster) -> None:
        lists = {
            key: [item.as_json() for item in getattr(self, key).values()] for key in ("items", "attempted")
        }
        packed = gzip.compress(json.dumps(vars(self) | lists, sort_keys=True).encode(), mtime=0)
        body = {
            "metadata": {"name": NAME, "namespace": NAMESPACE},
            "data": {"version": str(VERSION)},
            "binaryData": {_FILE: base64.b64encode(packed).decode()},
        }
        cluster.apply(PATH, {"apiVersion": "v1", "kind": "ConfigMap", **body})


def _known(model: Any, data: Json) -> Json:
    """Version 2 had more keys."""
    found = {one.name: data[one.name] for one in fields(model) if one.name in data}
    return {key: tuple(value) if isinstance(value, list) else value for key, value in found.items()}
