"""Would the Pod Security level of a namespace, or the cluster's default level, refuse the new pods?"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from .. import catalog
from ..catalog.entry import SecurityLevel
from ..errors import Problem, listed
from ..kube.cluster import ApiError
from ..kube.kinds import NAMESPACE, POD
from ..kube.objects import labels_of
from ..serving.model_pods import Pods
from . import access, changes
from .admission import trial_pod
from .facts import Facts

_ENFORCE = "pod-security.kubernetes.io/enforce"
_LEVELS = get_args(SecurityLevel)


def levels(facts: Facts) -> Iterator[Problem]:
    needs: dict[str, dict[str, SecurityLevel]] = defaultdict(dict)
    for entry in catalog.SERVICES.values():
        if entry.installed(facts.settings) and entry.key not in facts.record.finished:
            for one in entry.workloads:
                needs[one.namespace][one.name] = one.security_level
    for model in changes.models_with_new_pods(facts):
        groups = facts.serving_pods[model.name]
        # KServe adds the containers of an oci:// source without the settings that `restricted` asks for.
        least: SecurityLevel = "baseline" if model.source_image else "restricted"
        needs[groups[0].workload.namespace][model.name] = max(
            least, *map(_level_of, groups), key=_LEVELS.index
        )

    for namespace, by_name in needs.items():
        needed = max(by_name.values(), key=_LEVELS.index)
        if needed == "restricted":
            continue
        existing = facts.cluster.find(NAMESPACE.path(name=namespace), metadata_only=True)
        labels = labels_of(existing) if existing else catalog.namespaces(facts.settings).get(namespace, {})
        enforced = labels.get(_ENFORCE) or _default_level(facts, namespace if existing else "default")
        if refused := [
            name for name, level in by_name.items() if _LEVELS.index(level) > _LEVELS.index(enforced)
        ]:
            source = (
                "enforces" if _ENFORCE in labels else "has no label of its own, and the cluster's default is"
            )
            found = (
                f"the namespace {namespace} {source} the Pod Security level {enforced}, "
                f"which refuses the pods of {listed(refused)}"
            )
            create = "" if existing else f"`kubectl create namespace {namespace}` and "
            fix = f"Run {create}`kubectl label --overwrite namespace {namespace} {_ENFORCE}={needed}`."
            if needed == "baseline":
                fix += " A model with an `image` or a pvc:// source can set run_as_user instead."
            yield Problem("cluster", found, fix, code="pod-security")


def _level_of(pods: Pods) -> SecurityLevel:
    sources = {key for volume in pods.spec.get("volumes", ()) for key in volume}
    # KServe's multi-node presets add capabilities such as IPC_LOCK.
    if pods.workload.kind == "StatefulSet" or "hostPath" in sources:
        return "privileged"
    (server,) = pods.spec["containers"]  # a predictor with none runs as its image's user, which may be root
    as_root = pods.path == "predictor" and "securityContext" not in server
    return "baseline" if as_root or "nfs" in sources else "restricted"


def _default_level(facts: Facts, namespace: str) -> str:
    """It is in the API server's own config, so only its answer to a pod in a namespace with no label shows it."""
    labels = labels_of(facts.cluster.get(NAMESPACE.path(name=namespace), metadata_only=True))
    if _ENFORCE not in labels and access.allowed(facts.cluster, "create", POD, namespace):
        pod = trial_pod({"containers": [{}]}, {"capabilities": {"add": ["IPC_LOCK"]}})
        try:
            facts.cluster.dry_run(POD.path(namespace), pod)
        except ApiError as error:
            if found := re.search(r'violates PodSecurity "(baseline|restricted):', str(error)):
                return found[1]
    return "privileged"
