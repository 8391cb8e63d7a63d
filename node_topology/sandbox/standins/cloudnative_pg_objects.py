"""The objects that CloudNativePG makes for a Cluster."""

from ...kube.objects import dig, digest
from ...names import HOSTNAME_LABEL, Json
from .objects import pick, service

OPERATOR_LABELS = {"app.kubernetes.io/name": "cloudnative-pg"}
ROLE = "cnpg.io/instanceRole"
CLAIM_STATE = "cnpg.io/pvcStatus"
_CLUSTER, _POD_ROLE, _SPEC = "cnpg.io/cluster", "cnpg.io/podRole", "cnpg.io/podSpec"


def serial(instance: str) -> int:
    return int(instance.rpartition("-")[2])


def claim(cluster: Json, number: int) -> Json:
    name, storage = f"{cluster['metadata']['name']}-{number}", cluster["spec"].get("storage") or {}
    return {
        "metadata": {
            "name": name,
            "labels": _labels(cluster, name),
            "annotations": {CLAIM_STATE: "initializing"},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": storage.get("size", "1Gi")}},
            "storageClassName": storage.get("storageClass"),
        },
    }


def job(cluster: Json, instance: str, *, first: bool) -> Json:
    role = "initdb" if first else "join"
    labels = {**_labels(cluster, instance), "cnpg.io/jobRole": role}
    spec = {**_pod_spec(cluster, instance, role), **_priority(cluster), "restartPolicy": "Never"}
    return {
        "metadata": {"name": f"{instance}-{role}", "labels": labels},
        "spec": {"template": {"metadata": {"labels": labels}, "spec": spec}},
    }


def pod(cluster: Json, instance: str, *, primary: bool) -> Json:
    role, spec = "primary" if primary else "replica", _pod_spec(cluster, instance, "postgres")
    labels = {**_labels(cluster, instance), _POD_ROLE: "instance", ROLE: role, "role": role}
    return {
        "metadata": {"name": instance, "labels": labels, "annotations": {_SPEC: digest(spec)}},
        "spec": {**spec, **_priority(cluster)},
    }


def outdated(cluster: Json, instance: Json) -> bool:
    """A change of priority alone restarts nothing."""
    spec = _pod_spec(cluster, instance["metadata"]["name"], "postgres")
    return bool(dig(instance, "metadata", "annotations", _SPEC) != digest(spec))


def services(cluster: Json) -> list[Json]:
    name = cluster["metadata"]["name"]
    roles = {"rw": {ROLE: "primary"}, "ro": {ROLE: "replica"}, "r": {_POD_ROLE: "instance"}}
    return [service(f"{name}-{suffix}", {_CLUSTER: name, **role}, 5432) for suffix, role in roles.items()]


def budgets(cluster: Json) -> list[Json]:
    name, spec = cluster["metadata"]["name"], cluster["spec"]
    floors = {"primary": (f"{name}-primary", 1), "replica": (name, spec.get("instances", 1) - 2)}
    return [
        {
            "metadata": {"name": budget},
            "spec": {"minAvailable": floor, "selector": {"matchLabels": {_CLUSTER: name, ROLE: role}}},
        }
        for role, (budget, floor) in floors.items()
        if floor > 0 and spec.get("enablePDB", True)
    ]


def _labels(cluster: Json, instance: str) -> Json:
    return {
        **(dig(cluster, "spec", "inheritedMetadata", "labels") or {}),
        _CLUSTER: cluster["metadata"]["name"],
        "cnpg.io/instanceName": instance,
        "app.kubernetes.io/name": "postgresql",
        "app.kubernetes.io/instance": cluster["metadata"]["name"],
        "app.kubernetes.io/component": "database",
        "app.kubernetes.io/managed-by": "cloudnative-pg",
    }


def _priority(cluster: Json) -> Json:
    return pick(cluster["spec"], "priorityClassName")


def _pod_spec(cluster: Json, instance: str, container: str) -> Json:
    spec = cluster["spec"]
    image = spec.get("imageName", "postgresql")
    sidecar = {
        "name": "plugin-barman-cloud",
        "image": "plugin-barman-cloud-sidecar",
        "restartPolicy": "Always",
    }
    return {
        **({"initContainers": [sidecar]} if spec.get("plugins") and container == "postgres" else {}),
        **pick(spec.get("affinity"), "nodeSelector", "tolerations"),
        **pick(spec, "topologySpreadConstraints"),
        **pick({"affinity": _affinity(cluster)}, "affinity"),
        "containers": [{"name": container, "image": image, **pick(spec, "resources")}],
        "volumes": [{"name": "pgdata", "persistentVolumeClaim": {"claimName": instance}}],
    }


def _affinity(cluster: Json) -> Json:
    given = cluster["spec"].get("affinity") or {}
    apart = dict(given.get("additionalPodAntiAffinity") or {})
    if given.get("enablePodAntiAffinity", True):
        own = {_CLUSTER: cluster["metadata"]["name"], _POD_ROLE: "instance"}
        expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in own.items()]
        term: Json = {
            "labelSelector": {"matchExpressions": expressions},
            "topologyKey": given.get("topologyKey") or HOSTNAME_LABEL,
        }
        strength = given.get("podAntiAffinityType") or "preferred"
        key = f"{strength}DuringSchedulingIgnoredDuringExecution"
        term = term if strength == "required" else {"weight": 100, "podAffinityTerm": term}
        apart[key] = [term, *apart.get(key, ())]
    parts = {**given, "podAffinity": given.get("additionalPodAffinity"), "podAntiAffinity": apart}
    return pick(parts, "nodeAffinity", "podAffinity", "podAntiAffinity")
