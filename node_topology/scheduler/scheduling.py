"""The scheduler's own arithmetic and matching rules, on objects as the API spells them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..kube.objects import condition, is_ready, labels_of, taints_of
from ..kube.quantity import parse
from ..names import Json

_POD_LEVEL = ("cpu", "memory", "hugepages-")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def pod_requests(spec: Json, status: Json | None = None) -> dict[str, int]:
    """What the pod holds on its node, in thousandths, with one of `pods`.

    A limit stands in for a missing request, as the API server's defaulting has it. With `status`, a container
    that is being resized in place counts at the larger of its two sizes.
    """
    granted = _granted(status) if status else {}
    total: dict[str, int] = {}
    for container in spec.get("containers") or ():
        _add(total, _container_requests(container, granted))
    sidecars: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in spec.get("initContainers") or ():
        requests = _container_requests(container, granted)
        if container.get("restartPolicy") == "Always":
            _add(total, requests)
            _add(sidecars, requests)
        else:  # it runs alone, beside the sidecars that started before it
            _add(requests, sidecars)
            _raise_to(peak, requests)
    _raise_to(total, peak)
    if whole := spec.get("resources"):
        for name, amount in _amounts(whole.get("limits")).items():
            if name.startswith("hugepages-") or (name.startswith(_POD_LEVEL) and name not in total):
                total[name] = amount
        total.update({k: v for k, v in _amounts(whole.get("requests")).items() if k.startswith(_POD_LEVEL)})
    _add(total, _amounts(spec.get("overhead")))
    total["pods"] = 1000
    return {name: amount for name, amount in total.items() if amount}


def allocatable(node: Json) -> dict[str, int]:
    status = node.get("status") or {}
    return _amounts(status.get("allocatable") or status.get("capacity"))


def unhealthy_devices(node: Json) -> dict[str, int]:
    """A device plugin counts an unhealthy device in the node's capacity, but not as allocatable."""
    usable, capacity = allocatable(node), (node.get("status") or {}).get("capacity") or {}
    devices = _amounts({name: amount for name, amount in capacity.items() if "/" in name})
    return {name: lost for name, amount in devices.items() if (lost := amount - usable.get(name, 0)) > 0}


def tolerates(tolerations: Iterable[Json] | None, taint: Json) -> bool:
    return any(
        (toleration.get("effect") or taint.get("effect")) == taint.get("effect")
        and (toleration.get("key") or taint.get("key")) == taint.get("key")
        and (
            toleration.get("operator") == "Exists"
            or (toleration.get("value") or "") == (taint.get("value") or "")
        )
        for toleration in tolerations or ()
    )


def blocking_taints(spec: Json, node: Json) -> list[Json]:
    """The taints that keep the pod off the node. `PreferNoSchedule` never does."""
    return [
        taint
        for taint in taints_of(node)
        if taint.get("effect") != "PreferNoSchedule" and not tolerates(spec.get("tolerations"), taint)
    ]


def node_affinity(spec: Json) -> Json:
    return (spec.get("affinity") or {}).get("nodeAffinity") or {}


def selects_node(spec: Json, node: Json) -> bool:
    """Whether the node selector and the required node affinity both allow the node."""
    labels = labels_of(node)
    if any(labels.get(key) != value for key, value in (spec.get("nodeSelector") or {}).items()):
        return False
    required = node_affinity(spec).get("requiredDuringSchedulingIgnoredDuringExecution")
    return not required or any(matches_term(term, node) for term in required.get("nodeSelectorTerms") or ())


def matches_term(term: Json, node: Json) -> bool:
    """One NodeSelectorTerm. An empty one matches no node."""
    expressions, fields = term.get("matchExpressions") or (), term.get("matchFields") or ()
    return (
        bool(expressions or fields)
        and all(_holds(expression, labels_of(node)) for expression in expressions)
        and all(_holds(field, {"metadata.name": node["metadata"]["name"]}) for field in fields)
    )


def selects_labels(label_selector: Json | None, labels: Mapping[str, str]) -> bool:
    """A LabelSelector. An empty one selects everything and a missing one nothing."""
    if label_selector is None:
        return False
    return all(labels.get(k) == v for k, v in (label_selector.get("matchLabels") or {}).items()) and all(
        _holds(expression, labels) for expression in label_selector.get("matchExpressions") or ()
    )


def is_available(node: Json) -> bool:
    """Ready and not cordoned. A node saved without its conditions counts as ready."""
    cordoned = (node.get("spec") or {}).get("unschedulable")
    return not cordoned and (is_ready(node) or not condition(node, "Ready"))


def satisfies(value: str | None, operator: str, values: Sequence[str]) -> bool:
    """Whether a label's value, None where there is no such label, meets one requirement."""
    match operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(values) == 1:
            if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound := str(values[0])):
                return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    return False


def _holds(expression: Json, labels: Mapping[str, str]) -> bool:
    value = labels.get(expression.get("key", ""))
    return satisfies(value, expression.get("operator", ""), expression.get("values") or ())


def _container_requests(container: Json, granted: Mapping[str, Json]) -> dict[str, int]:
    resources = container.get("resources") or {}
    requests = _amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})
    if granted:
        _raise_to(requests, _amounts(granted.get(container.get("name", ""))))
    return requests


def _granted(status: Json) -> dict[str, Json]:
    statuses = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    return {s["name"]: s["resources"].get("requests") for s in statuses if s.get("resources")}


def _amounts(resources: Json | None) -> dict[str, int]:
    return {name: parse(text) for name, text in resources.items() if text is not None} if resources else {}


def _add(total: dict[str, int], more: Mapping[str, int]) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: dict[str, int], floor: Mapping[str, int]) -> None:
    for name, amount in floor.items():
        if amount > total.get(name, 0):
            total[name] = amount
