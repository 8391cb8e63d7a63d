"""Asks the API server, by a dry run, whether it would admit the pod that replaces one that is moved."""

from ..kube.cluster import ApiError, Cluster, ForbiddenError
from ..kube.kinds import ACCESS_REVIEW, POD, QUOTA
from ..kube.objects import labels_of
from ..kube.quantity import parse
from ..names import Json
from .workloads import Controller

_SET_LATER = ("nodeName", "ephemeralContainers")


def refusal(cluster: Cluster, controller: Controller, pod: Json, *, surge: bool) -> str | None:
    """Why no replacement could be made. With `surge`, it has to be admitted while the old pod runs."""
    namespace = pod["metadata"]["namespace"]
    try:
        cluster.dry_run(POD.path(namespace), _replacement(controller, pod))
    except ApiError as error:
        if isinstance(error, ForbiddenError) and not _may_create_pods(cluster, namespace):
            return (
                f"you may not create pods in {namespace}, so no dry run can show that its replacement would "
                "be admitted. Ask for that right"
            )
        # Quota is checked last, and has no status of its own. The old pod's share is freed when it goes.
        if not surge and "exceeded quota" in str(error) and _within_quotas(cluster, namespace):
            return None
        return f"the API server would refuse its replacement: {str(error).rstrip('.')}"
    return None


def _replacement(controller: Controller, pod: Json) -> Json:
    """From the controller's template. An operator has none, so there the pod stands for it."""
    template = controller.spec.get("template") or pod
    spec = {key: value for key, value in template["spec"].items() if key not in _SET_LATER}
    claimed = {claim["metadata"]["name"] for claim in controller.spec.get("volumeClaimTemplates") or ()}
    spec["volumes"] = [
        *(volume for volume in spec.get("volumes") or () if volume["name"] not in claimed),
        *(volume for volume in pod["spec"].get("volumes") or () if volume["name"] in claimed),
    ]
    metadata = {
        "generateName": f"{controller.item['metadata']['name'][:240]}-",
        "labels": labels_of(pod),
        "annotations": template["metadata"].get("annotations") or {},
        "ownerReferences": [
            {**owner, "blockOwnerDeletion": False} for owner in pod["metadata"]["ownerReferences"]
        ],
    }
    return {"apiVersion": POD.api_version, "kind": POD.name, "metadata": metadata, "spec": spec}


def _may_create_pods(cluster: Cluster, namespace: str) -> bool:
    review = {"resourceAttributes": {"namespace": namespace, "verb": "create", "resource": POD.plural}}
    return bool(cluster.create(ACCESS_REVIEW.path(), {"spec": review})["status"]["allowed"])


def _within_quotas(cluster: Cluster, namespace: str) -> bool:
    try:
        quotas = [quota.get("status") or {} for quota in cluster.items(QUOTA.path(namespace))]
    except ApiError:
        return False
    return all(
        parse((quota.get("used") or {}).get(resource, 0)) <= parse(hard)
        for quota in quotas
        for resource, hard in (quota.get("hard") or {}).items()
    )
