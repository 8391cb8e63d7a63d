"""The real cluster's objects, rebuilt from the fields that scheduling reads. Nothing else is carried over."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..kube.objects import annotations_of, controller_of, dig, key_of, labels_of
from ..names import HOSTNAME_LABEL, ZONE_LABEL, Json
from ..sandbox.standins.kubelet import HOLD_ANNOTATION
from ..sandbox.standins.objects import pick
from ..sandbox.standins.volumes import DEFAULT_ANNOTATION, PROVISIONER, TOPOLOGY_PARAMETER
from ..scheduler.scheduling import pod_requests

COPY_ANNOTATION = "node-topology/copy"
STATIC = "kubernetes.io/no-provisioner"
_RULES = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")
_SCHEDULING = (*_RULES, "nodeName", "priorityClassName", "schedulerName", "schedulingGates")
_ZONAL = ("ebs.csi.", "pd.csi.storage.gke.io", "disk.csi.azure.com")


def owner_field(pod: Json, field: str) -> str | None:
    """The `kind` or `uid` of the pod's controller."""
    return (controller_of(pod) or {}).get(field)


def claims_of(pod: Json) -> list[str]:
    volumes = pod["spec"].get("volumes") or ()
    return [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]


def cut_down(pod: Json) -> Json:
    """Still a Pod that the audit can judge, with no environment, command or annotation."""
    spec, status = pod["spec"], pod.get("status") or {}
    kept = pick(spec, *_SCHEDULING, "overhead", "resources", "hostNetwork")
    kept["volumes"] = [
        {"name": f"claim-{index}", "persistentVolumeClaim": {"claimName": name}}
        for index, name in enumerate(claims_of(pod))
    ]
    for kind in ("containers", "initContainers"):
        kept[kind] = [
            pick(each, "name", "image", "resources", "ports", "restartPolicy") for each in spec.get(kind, ())
        ]
    return {
        "kind": "Pod",
        "metadata": pick(pod["metadata"], "namespace", "name", "uid", "labels", "ownerReferences"),
        "spec": kept,
        "status": {
            "phase": status.get("phase"),
            "conditions": [pick(each, "type", "status", "reason") for each in status.get("conditions", ())],
            "containerStatuses": [
                pick(each, "name", "resources") for each in status.get("containerStatuses", ())
            ],
        },
    }


def pod(original: Json, owner: Json) -> Json:
    """A pod that takes the same room and follows the same rules. `owner` keeps controllers from adopting it."""
    spec = {**pick(original["spec"], *_SCHEDULING, "volumes"), "containers": _containers([original])}
    return {"metadata": _metadata(*key_of(original), labels_of(original), owner), "spec": _merged_once(spec)}


def placeholder(node: str, pods: list[Json], owner: Json) -> Json:
    """One pod that takes the room of many."""
    spec = {"nodeName": node, "priorityClassName": "system-node-critical", "containers": _containers(pods)}
    return {"metadata": _metadata("kube-system", f"placeholder-{node}"[:253], {}, owner), "spec": spec}


def namespace(original: Json) -> Json:
    labels = {key: value for key, value in labels_of(original).items() if not key.startswith("pod-security.")}
    return {"metadata": {"name": original["metadata"]["name"], "labels": labels}}


def priority_class(original: Json) -> Json:
    return {
        "metadata": pick(original["metadata"], "name"),
        **pick(original, "value", "globalDefault", "preemptionPolicy"),
    }


def storage_class(original: Json, volumes: Iterable[Json]) -> Json:
    """Served by the sandbox, with new volumes tied down the way that the class's volumes are."""
    name, notes = original["metadata"]["name"], annotations_of(original)
    default = any(key.endswith("/is-default-class") and value == "true" for key, value in notes.items())
    example = next((each for each in volumes if each["spec"].get("storageClassName") == name), None)
    return {
        "metadata": {"name": name, "annotations": {DEFAULT_ANNOTATION: str(default).lower()}},
        "provisioner": STATIC if original["provisioner"] == STATIC else PROVISIONER,
        "parameters": {TOPOLOGY_PARAMETER: ",".join(_topology(original, example))},
        "volumeBindingMode": "WaitForFirstConsumer",
        **pick(original, "allowedTopologies", "allowVolumeExpansion"),
    }


def volume(original: Json) -> Json:
    spec, name = original["spec"], original["metadata"]["name"]
    kept = pick(spec, "accessModes", "capacity", "nodeAffinity", "storageClassName", "volumeMode")
    claim = {"claimRef": pick(spec.get("claimRef"), "namespace", "name")}
    return {
        "metadata": pick(original["metadata"], "name", "labels"),
        "spec": {**kept, **pick(claim, "claimRef"), "hostPath": {"path": f"/volumes/{name}"}},
    }


def claim(original: Json) -> Json:
    kept = pick(original["spec"], "accessModes", "resources", "selector", "volumeMode", "volumeName")
    kept["storageClassName"] = original["spec"].get("storageClassName", "")
    return {"metadata": pick(original["metadata"], "namespace", "name"), "spec": kept}


def _topology(storage: Json, example: Json | None) -> list[str]:
    if example:
        terms = dig(example, "spec", "nodeAffinity", "required", "nodeSelectorTerms") or ()
        return sorted({each["key"] for term in terms for each in term.get("matchExpressions", ())})
    if (given := dig(storage, "parameters", TOPOLOGY_PARAMETER)) is not None:
        return [given]
    if storage["provisioner"].startswith(_ZONAL):
        return [ZONE_LABEL]
    return [HOSTNAME_LABEL] if storage.get("volumeBindingMode") == "WaitForFirstConsumer" else []


def _metadata(namespace: str, name: str, labels: Json, owner: Json) -> Json:
    notes = {COPY_ANNOTATION: "true", HOLD_ANNOTATION: "true"}
    return {
        "namespace": namespace,
        "name": name,
        "labels": labels,
        "annotations": notes,
        "ownerReferences": [owner],
    }


def _containers(pods: list[Json]) -> list[Json]:
    total: Counter[str] = Counter()
    ports, idle = {}, 0
    for each in pods:
        total.update(pod_requests(each["spec"], each["status"]))
        idle += sum(not container.get("resources") for container in each["spec"]["containers"])
        for container in each["spec"]["containers"]:
            for port in (port for port in container.get("ports", ()) if port.get("hostPort")):
                held = pick(port, "hostPort", "hostIP", "protocol")
                ports[str(held)] = {**held, "containerPort": port["hostPort"]}
    requests = {
        "cpu": "0",
        "memory": "0",
        **{name: f"{amount}m" for name, amount in total.items() if name != "pods"},
    }
    limits = {
        name: amount for name, amount in requests.items() if "/" in name or name.startswith("hugepages-")
    }
    main: Json = {
        "name": "all",
        "resources": {"requests": requests, "limits": limits},
        "ports": list(ports.values()),
    }
    # The scheduler's scores assume a little for each container that requests nothing.
    return [{**each, "image": "copy"} for each in (main, *({"name": f"idle-{n}"} for n in range(idle)))]


def _merged_once(value: Any) -> Any:
    """The API server merges `matchLabelKeys` into a term's selector, and refuses to do so twice."""
    if isinstance(value, list):
        return [_merged_once(each) for each in value]
    if not isinstance(value, dict):
        return value
    merged = {each["key"] for each in dig(value, "labelSelector", "matchExpressions") or ()}
    return {
        key: [name for name in each if name not in merged]
        if key.endswith("atchLabelKeys")
        else _merged_once(each)
        for key, each in value.items()
    }
