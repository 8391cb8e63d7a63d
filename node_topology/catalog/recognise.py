"""Which component a pod belongs to, by the labels that the upstream charts and operators give it.

Release names are not used, so a platform installed by other means is recognised too.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..kube.objects import controller_of
from ..names import DOWNLOAD_LABEL, INFERENCE, PLATFORM, PREDICTOR_LABEL, Json, NodeClass
from . import MODEL_ROUTER, SERVICES
from .entry import COMPONENT_LABEL, NAME_LABEL, PodMatch


@dataclass(frozen=True)
class Identity:
    """`component` is one of `names.COMPONENTS` or, for its serving pods, a model's name."""

    component: str
    node_class: NodeClass
    model: str | None = None


def identify(pod: Json) -> Identity | None:
    """None for a pod that is not the platform's, and for any DaemonSet's."""
    labels = pod["metadata"].get("labels")
    if not labels or (controller_of(pod) or {}).get("kind") == "DaemonSet":
        return None
    if model := labels.get(PREDICTOR_LABEL) or labels.get(DOWNLOAD_LABEL):
        return Identity(model, INFERENCE, model)
    if labels.get("app.kubernetes.io/part-of") == "llminferenceservice" and (model := labels.get(NAME_LABEL)):
        if labels.get(COMPONENT_LABEL, "").startswith("llminferenceservice-router"):
            return Identity(MODEL_ROUTER, PLATFORM, model)
        return Identity(model, INFERENCE, model)
    for match in _candidates(labels):
        inside = not match.namespaces or pod["metadata"].get("namespace") in match.namespaces
        if inside and (not match.confirm or match.confirm(pod)):
            return Identity(match.component, PLATFORM)
    return None


def _candidates(labels: Mapping[str, str]) -> list[PodMatch]:
    """The matches for the most telling of the pod's labels."""
    for label, by_value in _MATCHES.items():
        value = labels.get(label) or (labels.get("app") if label == NAME_LABEL else None)
        if value and (found := by_value.get(value) or by_value.get(None)):
            return found
    return []


def _index() -> dict[str, dict[str | None, list[PodMatch]]]:
    """By label and value. An operator's own label comes first and the name last, as pods may inherit names."""
    matches = [match for entry in SERVICES.values() for match in entry.matches]
    index: dict[str, dict[str | None, list[PodMatch]]] = {}
    for match in sorted(matches, key=lambda match: (bool(match.values), match.label == NAME_LABEL)):
        for value in match.values or (None,):
            index.setdefault(match.label, {}).setdefault(value, []).append(match)
    return index


_MATCHES = _index()
