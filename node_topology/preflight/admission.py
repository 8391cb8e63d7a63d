"""Would a namespace's LimitRange or ResourceQuota refuse the new pods?

A controller only retries a pod that the API server refuses, so `up` would wait for it in vain. The API server is
asked by a dry run, with a pod that has our pod's resources and nothing else to object to.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from ..catalog.recognise import identify
from ..errors import Problem, listed
from ..kube import quantity
from ..kube.cluster import ApiError
from ..kube.kinds import LIMIT_RANGE, POD, QUOTA
from ..names import INFERENCE, PROJECT, Json
from ..scheduler.scheduling import pod_requests
from ..serving.containers import RESTRICTED
from ..serving.model_pods import Pods
from . import access, changes
from .facts import Facts

# The API server's own words for these refusals. A policy engine's objection to the trial pod is not one of them.
_REFUSAL = re.compile(
    r"(?:failed quota|(?:max|min)imum \S+ usage per|\S+ max limit to request ratio|\[?spec\.\S+\.resources\.).*"
)


def trial_pod(spec: Json, security: Json = RESTRICTED) -> Json:
    """For a dry run: a pod with the resources of `spec`."""

    def containers(key: str) -> list[Json]:
        return [
            {
                "name": one.get("name", "main"),
                "image": "registry.k8s.io/pause:3.10",
                "securityContext": security,
                **{field: one[field] for field in ("resources", "restartPolicy") if field in one},
            }
            for one in spec.get(key, ())
        ]

    parts = {key: containers(key) for key in ("containers", "initContainers")}
    return {"metadata": {"generateName": f"{PROJECT}-preflight-"}, "spec": parts}


def limits_and_quotas(facts: Facts) -> Iterator[Problem]:
    by_namespace: dict[str, list[Pods]] = defaultdict(list)
    for pods in changes.new_pods(facts):
        by_namespace[pods.workload.namespace].append(pods)
    for namespace, groups in by_namespace.items():
        ranges, quotas = (list(facts.cluster.items(kind.path(namespace))) for kind in (LIMIT_RANGE, QUOTA))
        if (ranges or quotas) and access.allowed(facts.cluster, "create", POD, namespace):
            rules = [f"LimitRange {one['metadata']['name']}" for one in ranges]
            rules += [f"ResourceQuota {one['metadata']['name']}" for one in quotas]
            for pods in groups:
                yield from _one_pod(facts, pods, listed(rules))
        for quota in quotas:
            if not (quota["spec"].get("scopes") or quota["spec"].get("scopeSelector")):
                yield from _all_pods(facts, groups, quota)


def _one_pod(facts: Facts, pods: Pods, rules: str) -> Iterator[Problem]:
    workload = pods.workload
    if not (reason := _refusal(facts, workload.namespace, pods.spec)):
        return
    # A model's resources are all ours. A chart or a preset may add limits that we do not see.
    certain = workload.node_class == INFERENCE
    if not certain:
        limited = {"resources": {**workload.resources, "limits": workload.resources["requests"]}}
        certain = bool(_refusal(facts, workload.namespace, {"containers": [limited]}))
    found = (
        f"the namespace {workload.namespace} would refuse the pods of {workload.name or workload.component}"
        f"{'' if certain else ', unless they get limits of their own'}. The API server says: {reason}"
    )
    fix = f"Loosen or remove the rule that refuses them ({rules}), or change the pods' resources."
    yield Problem(changes.config_key(facts, workload.component), found, fix, not certain, "not-admitted")


def _refusal(facts: Facts, namespace: str, spec: Json) -> str | None:
    try:
        facts.cluster.dry_run(POD.path(namespace), trial_pod(spec))
    except ApiError as error:
        return found[0] if (found := _REFUSAL.search(str(error))) else None
    return None


def _all_pods(facts: Facts, groups: list[Pods], quota: Json) -> Iterator[Problem]:
    """A dry run tries one pod beside those that it will replace, so the sum is worked out here."""
    namespace, replaced = groups[0].workload.namespace, {pods.workload.component for pods in groups}
    staying = [
        (pod["spec"], 1)
        for pod in facts.pods
        if pod["metadata"]["namespace"] == namespace and not _goes(facts, pod, replaced)
    ]
    new, old = _usage([(pods.spec, pods.count) for pods in groups]), _usage(staying)
    for name, text in (quota["spec"].get("hard") or {}).items():
        resource = name.removeprefix("requests.").removeprefix("count/")
        if new[resource] and new[resource] + old[resource] > quantity.parse(text):
            total = quantity.show(resource.removeprefix("limits."), new[resource] + old[resource])
            found = (
                f"the ResourceQuota {namespace}/{quota['metadata']['name']} allows {name} of {text}, but with "
                f"the pods of {listed(sorted(replaced))} the namespace needs at least {total}"
            )
            key = changes.config_key(facts, groups[-1].workload.component)
            yield Problem(key, found, "Raise the quota, or request less.", code="not-admitted")


def _goes(facts: Facts, pod: Json, replaced: set[str]) -> bool:
    who, staying = identify(pod), [model.name for model in facts.settings.running.values()]
    return who is not None and (who.component in replaced or who.model not in (None, *staying))


def _usage(specs: list[tuple[Json, int]]) -> Counter[str]:
    """Requests under the resource's name, and the main containers' limits under `limits.` and the name."""
    total: Counter[str] = Counter()
    for spec, count in specs:
        total.update({name: amount * count for name, amount in pod_requests(spec).items()})
        for container in spec["containers"]:
            limits = container.get("resources", {}).get("limits", {})
            total.update({f"limits.{name}": quantity.parse(text) * count for name, text in limits.items()})
    return total
