"""The little of claims, volumes and storage classes that ties a pod to nodes."""

from dataclasses import dataclass
from typing import Self

from ..kube.objects import annotations_of, labels_of
from ..kube.quantity import parse
from ..names import ZONE_LABEL, Json
from .rules import Requirement, Selector, label_selector, node_terms

_PLACE_LABELS = (ZONE_LABEL, "topology.kubernetes.io/region")


@dataclass(frozen=True, slots=True)
class Claim:
    volume: str | None
    storage_class: str
    size: int
    selected_node: str | None
    modes: tuple[str, ...]

    @property
    def shareable(self) -> bool:
        """Whether pods on two nodes can mount it at once."""
        return any(mode.endswith("Many") for mode in self.modes)

    @classmethod
    def of(cls, item: Json) -> Self:
        spec, annotations = item.get("spec") or {}, annotations_of(item)
        return cls(
            str(spec.get("volumeName") or "") or None,
            str(spec.get("storageClassName") or ""),
            parse(((spec.get("resources") or {}).get("requests") or {}).get("storage") or 0),
            str(annotations.get("volume.kubernetes.io/selected-node") or "") or None,
            tuple(map(str, spec.get("accessModes") or ())),
        )


@dataclass(frozen=True, slots=True)
class Volume:
    """`nodes` is None where any node can mount it. `places` are its zone and region, from older labels."""

    nodes: tuple[Selector, ...] | None
    places: Selector
    storage_class: str
    size: int
    claimed: bool
    driver: str

    @classmethod
    def of(cls, item: Json) -> Self:
        spec, labels = item.get("spec") or {}, labels_of(item)
        required = (spec.get("nodeAffinity") or {}).get("required")
        return cls(
            node_terms(required) if required else None,
            tuple(Requirement(k, "In", tuple(labels[k].split("__"))) for k in _PLACE_LABELS if k in labels),
            str(spec.get("storageClassName") or ""),
            parse((spec.get("capacity") or {}).get("storage") or 0),
            bool(spec.get("claimRef")),
            str((spec.get("csi") or {}).get("driver") or ""),
        )


@dataclass(frozen=True, slots=True)
class StorageClass:
    waits_for_pod: bool
    driver: str
    """Its provisioner, or empty if its volumes are made by hand."""
    nodes: tuple[Selector, ...] | None

    @classmethod
    def of(cls, item: Json) -> Self:
        provisioner = str(item.get("provisioner"))
        terms = tuple(
            label_selector({"matchExpressions": topology.get("matchLabelExpressions")})
            for topology in item.get("allowedTopologies") or ()
        )
        return cls(
            item.get("volumeBindingMode") == "WaitForFirstConsumer",
            "" if provisioner == "kubernetes.io/no-provisioner" else provisioner,
            terms or None,
        )


def volume_limits(csi_node: Json) -> dict[str, int]:
    """By driver, how many volumes the node can have attached."""
    counts = (
        (each["name"], (each.get("allocatable") or {}).get("count"))
        for each in csi_node["spec"].get("drivers") or ()
    )
    return {str(driver): int(count) for driver, count in counts if count is not None}
