"""Spells the settings' placement vocabulary the way the Kubernetes API does. It decides nothing."""

import itertools
from collections.abc import Iterable, Sequence

from ..catalog.entry import Workload
from ..kube.objects import pruned
from ..names import Json
from ..settings.rules import Expression, PodTerm, Spread, Toleration

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def expression(key: str, operator: str, *values: str) -> Json:
    return pruned({"key": key, "operator": operator, "values": list(values)})


def expressions(entries: Iterable[Expression]) -> list[Json]:
    return [expression(entry.key, entry.operator, *entry.values) for entry in entries]


def preference(weight: int, conditions: list[Json]) -> Json:
    return {"weight": weight, "preference": {"matchExpressions": conditions}}


def all_of(alternatives: Sequence[list[list[Json]]]) -> Json:
    """A node selector that holds when one term of every list does.

    Kubernetes ORs its terms, so appending one list to another would widen both. Their product narrows.
    """
    if not alternatives:
        return {}
    combinations = itertools.product(*alternatives)
    return {"nodeSelectorTerms": [{"matchExpressions": list(itertools.chain(*one))} for one in combinations]}


def toleration(entry: Toleration) -> Json:
    return pruned(
        {
            "key": entry.key,
            "operator": entry.operator or ("Equal" if entry.value else "Exists"),
            "value": entry.value,
            "effect": entry.effect,
            "tolerationSeconds": entry.toleration_seconds,
        }
    )


def own_pods(workload: Workload) -> Json:
    """Selects the workload's pods; of a Deployment, only those of the same revision.

    Otherwise the old pods of a rollout would push the new ones off their nodes.
    """
    revision = ["pod-template-hash"] if workload.kind == "Deployment" else []
    return pruned({"labelSelector": {"matchLabels": dict(workload.labels)}, "matchLabelKeys": revision})


def pod_term(entry: PodTerm, workload: Workload) -> Json | None:
    """None where the term is about the workload's own pods and their labels are unknown."""
    selector = pruned(
        {"matchLabels": dict(entry.match_labels), "matchExpressions": expressions(entry.match_expressions)}
    )
    if not selector and not workload.labels:
        return None
    pods = {"labelSelector": selector} if selector else own_pods(workload)
    return pruned({**pods, "topologyKey": entry.topology_key, "namespaces": list(entry.namespaces)})


def spread(entry: Spread, workload: Workload) -> Json:
    return pruned(
        {
            "maxSkew": entry.max_skew,
            "topologyKey": entry.topology_key,
            "whenUnsatisfiable": entry.when_unsatisfiable,
            "minDomains": entry.min_domains,
            # Nodes that the pod cannot use would count as empty for ever, and block it.
            "nodeTaintsPolicy": "Honor",
            **own_pods(workload),
        }
    )
