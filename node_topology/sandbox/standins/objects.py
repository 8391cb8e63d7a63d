"""Small readers and builders of Kubernetes objects that the stand-ins share."""

import time
from collections.abc import Mapping
from typing import Any

from ...kube.objects import labels_of
from ...names import Json

PLACEMENT = ("affinity", "tolerations", "nodeSelector", "topologySpreadConstraints", "priorityClassName")


def pick(item: Json | None, *keys: str) -> Json:
    return {key: item[key] for key in keys if item and item.get(key) not in (None, {}, [], "")}


def labelled(item: Json, labels: Mapping[str, str]) -> bool:
    return labels.items() <= labels_of(item).items()


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def condition(
    item: Json, condition_type: str, true: bool, why_not: str = "Pending", message: str = ""
) -> Json:
    """A condition on the item's current generation."""
    return {
        "type": condition_type,
        "status": str(true),
        "reason": condition_type if true else why_not,
        "message": "" if true else message,
        "lastTransitionTime": now(),
        "observedGeneration": item["metadata"].get("generation", 1),
    }


def rolled_out(workload: Json) -> bool:
    """Whether every pod of a Deployment or StatefulSet is of its current generation, and ready."""
    status, wanted = workload.get("status") or {}, workload["spec"].get("replicas", 1)
    counts = (status.get(count, 0) for count in ("replicas", "updatedReplicas", "readyReplicas"))
    current = status.get("observedGeneration", 0) >= workload["metadata"]["generation"]
    return current and all(count == wanted for count in counts)


def deployment(name: str, selector: Json, template: Json, **spec: Any) -> Json:
    """A Deployment that carries its pods' labels. A field that is None is left to others."""
    given = {key: value for key, value in spec.items() if value is not None}
    return {
        "metadata": {"name": name, "labels": template["metadata"]["labels"]},
        "spec": {"selector": {"matchLabels": selector}, "template": template, **given},
    }


def service(name: str, selector: Json, port: int, target_port: int | None = None) -> Json:
    ports = [{"name": "main", "port": port, "targetPort": target_port or port}]
    return {"metadata": {"name": name}, "spec": {"selector": selector, "ports": ports}}
