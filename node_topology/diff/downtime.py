"""Which steps of a preview restart pods, and which of them make calls fail."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Final

from ..catalog.versions import METALLB
from ..kube.objects import dig, replicas_of
from ..names import (
    AI_GATEWAY_NAMESPACE,
    DATABASE_NAMESPACE,
    GATEWAY_NAMESPACE,
    KEYCLOAK_NAMESPACE,
    POOL_ANNOTATION,
)
from ..serving.model_pods import COLLECTIONS, FINGERPRINT_ANNOTATION, STOP_FIRST_ANNOTATION
from .models import ModelKey, ModelSummary, key
from .placement import FIELDS
from .steps import Resource, Step

_ROUTER: Final = ("spec", "router", "scheduler", "template")
_SERVICE: Final = ("spec", "provider", "kubernetes", "envoyService")
_FINGERPRINT: Final = ("metadata", "annotations", FINGERPRINT_ANNOTATION)
_ISSUER: Final = ("spec", "jwt", "providers", 0, "issuer")
# By a resource's kind, the inputs whose change replaces its pods. Not every value of a release does.
_POD_INPUTS: Final[dict[str, tuple[tuple[str, ...], ...]]] = {
    "Release": (("values",), ("version",)),
    "StatefulSet": (("spec", "template"),),
    "Deployment": (("spec", "template"),),
    "Cluster": tuple(
        ("spec", key) for key in (*FIELDS, "imageName", "resources", "plugins", "env", "stopDelay")
    ),
    "EnvoyProxy": (
        *(
            ("spec", "provider", "kubernetes", "envoyDeployment", key)
            for key in ("pod", "container", "patch")
        ),
        ("spec", "bootstrap"),
        ("spec", "shutdown"),
    ),
    "InferenceService": (("metadata", "annotations"),),
    "LLMInferenceService": (_FINGERPRINT, _ROUTER),
}
_NO_TOKENS: Final = "Until it is back, nobody can get a token."

Models = Mapping[ModelKey, ModelSummary]


def restarts(step: Step) -> bool:
    if step.operation == "same" or not (step.old and step.new):
        return False
    paths = _POD_INPUTS.get(step.new.kind, ())
    return any(step.operation == "replace" or step.old.at(*path) != step.new.at(*path) for path in paths)


def lost_names(
    old_models: Models, new_models: Models, old_routes: Collection[str], new_routes: Collection[str]
) -> Iterator[str]:
    """The names that callers can no longer send, in sentences."""
    reasons = {}
    for name, model in sorted(old_models.items()):
        why = f"is now served as {new_models[name].served_name}" if name in new_models else "is removed"
        reasons[model.served_name] = f"the model {model.name} {why}"
        reasons |= dict.fromkeys(model.adapters, f"that adapter of the model {model.name} is removed")
    reasons |= dict.fromkeys(sorted(old_routes), "that route is removed")
    served = {name for model in new_models.values() for name in (model.served_name, *model.adapters)}
    for lost in (one for one in reasons if one not in served and one not in new_routes):
        yield f'Calls to "{lost}" will fail from now on, because {reasons[lost]}.'


def downtime(steps: Sequence[Step], old_models: Models, new_models: Models) -> Iterator[str]:
    """Every other reason for which calls will fail, in sentences."""
    for step in steps:
        if not (step.old and step.new):
            continue
        old, new = step.old, step.new
        if new.kind in COLLECTIONS and key(old) == key(new):
            replicas = min(models[key(new)].replicas for models in (old_models, new_models))
            if reason := _model_is_down(step.operation, old, new, replicas):
                yield f"The model {key(new)[1]} is down until its new pods are ready, because {reason}."
        elif new.kind == "SecurityPolicy" and old.at(*_ISSUER) != new.at(*_ISSUER):
            yield f"Tokens from {old.at(*_ISSUER)} will be refused. Callers must get theirs from {new.at(*_ISSUER)}."
        elif not restarts(step):
            continue
        elif (new.kind, key(new)[0]) == ("StatefulSet", KEYCLOAK_NAMESPACE) and _has_one_pod(old, new):
            yield f"Keycloak's only pod restarts. {_NO_TOKENS}"
        elif (new.kind, key(new)[0]) == ("Cluster", DATABASE_NAMESPACE) and _has_one_pod(old, new):
            yield f"The only instance of Keycloak's database restarts. {_NO_TOKENS}"
    if cause := _address_moves(steps):
        yield f"Calls in flight can fail, because MetalLB may move a gateway's address when {cause}"


def _has_one_pod(old: Resource, new: Resource) -> bool:
    """Before or after, since the other pods are removed before the one that stays restarts."""
    return 1 in (replicas_of(old.inputs), replicas_of(new.inputs))


def _address_moves(steps: Sequence[Step]) -> str | None:
    """With `Local`, MetalLB announces from a node that has a proxy. Both controllers put a container into its pod."""
    kept = [(step, step.old, step.new) for step in steps if step.old and step.new]

    def changes(namespace: str, *path: str) -> bool:
        return any(
            (old.kind, old.at("namespace")) == ("Release", namespace) and old.at(*path) != new.at(*path)
            for _, old, new in kept
        )

    upgraded = changes(GATEWAY_NAMESPACE, "version") or changes(AI_GATEWAY_NAMESPACE, "version")
    for step, old, new in kept:
        if not old.at(*_SERVICE, "annotations", POOL_ANNOTATION):
            continue
        was, will_be = (one.at(*_SERVICE, "externalTrafficPolicy") or "Local" for one in (old, new))
        if changes(METALLB.namespace, "version") or changes(METALLB.namespace, "values", "speaker"):
            return "its speakers restart."
        if was != will_be:
            return "its traffic policy changes."
        if was == "Local" and (upgraded or restarts(step)):
            fix = "To avoid that, set gateways.external_traffic_policy: Cluster in an earlier `up`."
            return f"its proxy is replaced. {fix}"
    return None


def _model_is_down(operation: str, old: Resource, new: Resource, replicas: int) -> str | None:
    if operation == "replace":
        return "Pulumi deletes it and creates it again"
    stops_first = new.at("metadata", "annotations", STOP_FIRST_ANNOTATION) or new.at(
        "spec", "predictor", "deploymentStrategy"
    )
    stages = [(new.at("spec"), replicas), (new.at("spec", "prefill"), old.at("spec", "prefill", "replicas"))]
    # A LeaderWorkerSet always stops a group of pods before it starts the new one.
    alone = any(count == 1 and (stops_first or dig(stage, "worker")) for stage, count in stages if stage)
    if alone and old.at(*_FINGERPRINT) != new.at(*_FINGERPRINT):
        return "its only replica stops before the new one starts"
    if old.at(*_ROUTER) and new.at(*_ROUTER) and old.at(*_ROUTER) != new.at(*_ROUTER):
        return "KServe stops all of its routers at once"
    return None
