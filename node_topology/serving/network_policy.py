"""Who may connect to a model's pods. They ask for no token themselves."""

from collections.abc import Iterable

from ..names import Json
from ..settings import Model
from ..workloads import Workload
from . import model_pods


def spec(model: Model, callers: Iterable[Workload]) -> Json:
    """The model's own pods are its servers, its workers and its router. What they connect to is left open."""
    own = {"matchLabels": model_pods.selector(model)}
    others = [
        {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": caller.namespace}},
            "podSelector": {"matchLabels": dict(caller.labels)},
        }
        for caller in callers
    ]
    return {
        "podSelector": own,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": own}, *others]}],
    }
