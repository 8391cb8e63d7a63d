"""What the stack has put into the cluster, kept in a ConfigMap so that `status` needs neither stack nor Secrets.

An `up` writes down what it is about to make before it makes it, and at its end what it left there. After a kill,
the difference is all that Pulumi's state may be wrong about.
"""

import base64
import gzip
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Final, Self

from ..errors import UserError
from ..kube.cluster import Cluster
from ..kube.kinds import CONFIG_MAP, Kind
from ..names import Json
from .installation import NAMESPACE

NAME: Final = "node-topology-inventory"
PATH: Final = CONFIG_MAP.path(NAMESPACE, NAME)
_FILE: Final = "inventory.json.gz"


@dataclass(frozen=True)
class Item:
    """One object. Its `key` is its API path."""

    kind: Kind
    namespace: str
    name: str
    component: str
    release: str = ""
    """`namespace/name` of the Helm release that holds it, unless it is a Pulumi resource of its own."""
    asked: str = ""
    """A digest of what the program asked for."""
    version: str = ""
    """Its UID and generation as the stack left it."""
    watched: Mapping[str, Any] | None = None
    """The fields that nobody else may change, by JSON pointer. None if they are not known."""
    replicas: int = 0

    @property
    def key(self) -> str:
        return self.kind.path(self.namespace, self.name)

    @property
    def identity(self) -> tuple[str, ...]:
        """The same under every version of its API."""
        return self.kind.group, self.kind.name, self.namespace, self.name

    @property
    def id(self) -> str:
        """As Pulumi's state has it."""
        return f"{self.namespace}/{self.name}".lstrip("/")

    @property
    def title(self) -> str:
        return f"{self.kind.name} {self.id}"

    def as_json(self) -> Json:
        return {**{key: value for key, value in asdict(self).items() if value != ""}, "kind": list(self.kind)}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        return cls(**{"namespace": "", **fields, "kind": Kind(*fields["kind"])})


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
    """By key: the objects that such runs set out to create or change."""
    leaving: Mapping[str, str] = field(default_factory=dict)
    """Like `releases`, for those that the config has dropped and Pulumi has still to uninstall."""
    repairs: Mapping[str, str] = field(default_factory=dict)
    """By key or release: the mark of its last repair. Pulumi writes a resource again when its mark changes."""
    adopting: bool = False
    """A stack with a new state has begun to take the install over."""
    runs: int = 0
    """How many runs have written it. Zero where the cluster has no inventory."""

    @classmethod
    def read(cls, cluster: Cluster) -> Self:
        """Empty where there is none."""
        if not (config_map := cluster.find(PATH)):
            return cls()
        try:
            data = json.loads(gzip.decompress(base64.b64decode(config_map["binaryData"][_FILE])))
            for key in ("items", "attempted"):
                data[key] = {item.key: item for item in map(Item.from_json, data[key])}
            return cls(**{**data, "database": tuple(data["database"])})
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
            "binaryData": {_FILE: base64.b64encode(packed).decode()},
        }
        cluster.apply(PATH, {"apiVersion": "v1", "kind": "ConfigMap", **body})
