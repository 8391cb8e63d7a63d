"""The resolved policy, published in a ConfigMap so that `status` needs no stack."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Final, Self

from ..errors import UserError
from ..kube.cluster import Cluster
from ..kube.kinds import CONFIG_MAP
from ..names import Enforcement, Json
from .roles import Classes, NodeChoice, classify

VERSION: Final = 3
"""The first two releases wrote none."""
NAMESPACE: Final = "kube-system"
NAME: Final = "node-topology-policy"
PATH: Final = CONFIG_MAP.path(NAMESPACE, NAME)
OWNER_ANNOTATION: Final = "node-topology/stack"
"""`project/stack` of the program that labels the nodes, unless that is the platform's."""


@dataclass(frozen=True)
class Layout:
    """What the rules need to know about the nodes.

    It is decided at install and when the config changes, and read back in between, so that a node's coming
    or going restarts nothing.
    """

    platform_outside_control_plane: bool = False
    several_platform_nodes: bool = True
    several_platform_zones: bool = False
    platform_open_to_models: bool = False
    """Some platform node has no taint that keeps models off it."""
    database_outside: bool = False
    """An instance of the database is on a node that `bounded` would not allow, and its volume may be too."""
    several_platform_racks: bool = False
    spot_nodes: bool = False
    """Some node has a cloud's spot label."""


@dataclass(frozen=True)
class Pool:
    """Nodes that an autoscaler adds and removes."""

    name: str
    labels: Mapping[str, str]
    max_nodes: int
    spot: bool = False

    def has(self, node_labels: Mapping[str, str]) -> bool:
        return all(node_labels.get(key) == value for key, value in self.labels.items())


@dataclass(frozen=True)
class Kept:
    """A model whose copies each stay within one value of the node label `label`."""

    label: str
    as_one: bool = False
    """All its serving pods are one copy, since any prefill pod serves any decode pod."""
    places: Mapping[str, str] = field(default_factory=dict)
    """By node, the value of the model's place label. A node in a domain with room to spare has none."""
    nodes: str = ""
    """A digest of the nodes for which the places were chosen."""


@dataclass(frozen=True)
class PublishedPolicy:
    """With no arguments, the defaults: what `status` assumes where nothing is published."""

    enabled: bool = True
    enforcement: Enforcement = "soft"
    platform: NodeChoice = field(default_factory=NodeChoice)
    inference: NodeChoice = field(default_factory=NodeChoice)
    high_availability: bool = False
    layout: Layout = field(default_factory=Layout)
    rack_label: str | None = None
    pools: tuple[Pool, ...] = ()
    kept: Mapping[str, Kept] = field(default_factory=dict)
    """By the model's name."""

    def classify(self, nodes: Iterable[Json]) -> Classes:
        return classify(nodes, self.platform, self.inference, pools=bool(self.pools))

    def shares_layout_with(self, other: Self) -> bool:
        """Whether the two differ in nothing from which a layout follows."""
        alike = replace(self, layout=other.layout, pools=other.pools, kept=other.kept) == other
        return alike and bool(self.pools) == bool(other.pools)

    def text(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, sort_keys=True)

    def config_map(self, owner: str | None = None) -> Json:
        notes = {"annotations": {OWNER_ANNOTATION: owner}} if owner else {}
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": NAME, "namespace": NAMESPACE, **notes},
            "data": {"policy.json": self.text()},
        }

    @classmethod
    def from_config_map(cls, config_map: Json) -> Self:
        return cls.from_text((config_map.get("data") or {}).get("policy.json", ""))

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            data = json.loads(text)
            if data.get("version", 0) > VERSION:
                raise UserError(
                    f"The ConfigMap {NAMESPACE}/{NAME} was written by a newer release. Upgrade pulumi-node-topology."
                )
            platform, inference = (
                NodeChoice(tuple(data[name]["nodes"]), data[name]["node_selector"])
                for name in ("platform", "inference")
            )
            layout = Layout(
                **{name: data["layout"].get(name, usual) for name, usual in asdict(Layout()).items()}
            )
            return cls(
                data["enabled"],
                data["enforcement"],
                platform,
                inference,
                data["high_availability"],
                layout,
                data.get("rack_label"),
                tuple(
                    Pool(one["name"], dict(one["labels"]), one["max_nodes"], one["spot"])
                    for one in data.get("pools", ())
                ),
                {
                    name: Kept(one["label"], one["as_one"], dict(one["places"]), one["nodes"])
                    for name, one in data.get("kept", {}).items()
                },
            )
        except (KeyError, TypeError, ValueError, AttributeError):
            raise UserError(
                f"The ConfigMap {NAMESPACE}/{NAME} is damaged. Delete it, and `pulumi up` will write it again."
            ) from None

    @classmethod
    def read(cls, cluster: Cluster) -> Self | None:
        config_map = cluster.find(PATH)
        return cls.from_config_map(config_map) if config_map else None
