"""Is there room: for the platform on its nodes, for each model, and for a model's second copy in a rollout?

Only what this `up` changes is checked. What already runs cannot fail it, and `status` reports on that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...catalog.recognise import identify
from ...errors import Problem, listed
from ...kube import quantity
from ...names import INFERENCE, LLM_NAMESPACE, PREDICTOR_NAMESPACE, Json
from ...scheduler import scheduling
from ...serving import model_pods
from ...serving.model_pods import FINGERPRINT_ANNOTATION, Pods
from ...settings import Model
from .room import Room, largest_first
from .survey import Survey

_AUTOSCALER = " On a cluster that adds nodes on demand, set preflight.check_fit: false."
_NAMESPACES = {"LLMInferenceService": LLM_NAMESPACE, "InferenceService": PREDICTOR_NAMESPACE}


@dataclass
class Rollouts:
    stop_first: set[str] = field(default_factory=set)
    """The models whose old copy stops before the new one starts."""
    retire: list[str] = field(default_factory=list)
    """API paths of removed models whose room is needed now. Pulumi would delete them last."""
    changed: set[str] = field(default_factory=set)
    """The models whose pods are new or will be replaced."""
    problems: list[Problem] = field(default_factory=list)


def platform(survey: Survey) -> Iterator[Problem]:
    if survey.platform_fingerprint == survey.record.fingerprint:
        return
    room = _room(survey, lambda pod: False, with_platform=False)
    left = [(pods, room.take(pods, pods.count, at_home=True)) for pods in largest_first(survey.platform_pods)]
    spilled: list[Pods] = []
    homeless: list[Pods] = []
    for pods, count in left:
        if count:
            (homeless if room.take(pods, count, at_home=False) else spilled).append(pods)
    asked = f"the platform requests {_total(survey.platform_pods)}"
    if homeless:
        reason, fix = room.obstacle(homeless[0].spec)
        found = f"{asked}, and {_names(homeless)} would stay Pending. For the first, {reason}"
        strict = survey.policy.is_strict(homeless[0].workload)
        fix += " With soft enforcement it could spill." if strict else _AUTOSCALER
        yield Problem(
            "topology.platform", found, fix, warning=not (strict or survey.settings.preflight.check_fit)
        )
    if spilled:
        found = f"{asked}, more than the room that it can use on its nodes. {_names(spilled)} will spill onto others"
        yield Problem("topology.platform", found, "Free room there, or add to topology.platform.nodes.", True)


def somewhere_for_models(survey: Survey) -> Iterator[Problem]:
    """With models, their own check says more. Without, the install would succeed and be of no use."""
    if not survey.settings.models:
        spec = survey.policy.placement(INFERENCE)
        usable = (node for node in survey.future_nodes if scheduling.selects_node(spec, node))
        if all(scheduling.blocking_taints(spec, node) for node in usable):
            reason, fix = Room(survey.future_nodes, ()).obstacle(spec)
            doomed = (
                len(survey.nodes) == 1 and not survey.record.finished and survey.settings.preflight.check_fit
            )
            yield Problem("models", f"no CPU model could run here: {reason}", fix + _AUTOSCALER, not doomed)


def rollouts(survey: Survey) -> Rollouts:
    plan, models = Rollouts(), survey.settings.models
    for model in models:
        live = survey.live(model)
        if not live or _fingerprint(live) != model_pods.fingerprint(model, survey.serving_pods[model.name]):
            plan.changed.add(model.name)
        elif "deploymentStrategy" in live["spec"].get("predictor", {}):
            # Keep the last decision: a node's coming or going changes nothing.
            plan.stop_first.add(model.name)
    growing = [m for m in models if m.name in plan.changed or _grows(m, survey.live(m))]
    if not growing:
        return plan

    wanted = {(model.kind, model.name) for model in models}
    removed = [key for key, live in survey.live_models.items() if key not in wanted and _fingerprint(live)]
    freed: list[tuple[str, str]] = [(model.kind, model.name) for model in growing]
    plan.problems = list(_fit(survey, growing, _room(survey, _serves(freed))))
    if removed and plan.problems:
        after_removal = list(_fit(survey, growing, _room(survey, _serves(freed + removed))))
        if len(after_removal) < len(plan.problems):
            plan.retire = [f"{model_pods.COLLECTIONS[kind]}/{name}" for kind, name in removed]
            found = (
                f"{listed(name for _, name in removed)} will be removed first, to make room: expect downtime"
            )
            plan.problems = [*after_removal, Problem("models", found, "None, if that is intended.", True)]
    _choose_stops(survey, plan, _room(survey, _serves(removed if plan.retire else [])))
    return plan


def _fit(survey: Survey, models: list[Model], room: Room) -> Iterator[Problem]:
    index = {model.name: number for number, model in enumerate(survey.settings.models)}
    for pods in largest_first(pods for model in models for pods in survey.serving_pods[model.name]):
        name = pods.workload.component
        key = f"models[{index[name]}]"
        if away := room.take(pods, pods.count, at_home=True):
            if left := room.take(pods, away, at_home=False):
                reason, fix = room.obstacle(pods.spec)
                what = (
                    "fits on no node"
                    if left == pods.count
                    else f"has room for {pods.count - left} of {pods.count} pods"
                )
                yield Problem(
                    key,
                    f"{name} {what}: {reason}",
                    fix + _AUTOSCALER,
                    not survey.settings.preflight.check_fit,
                )
            else:
                found = f"{away} of {name}'s pods will spill off the inference nodes, for lack of room"
                yield Problem(key, found, "Ask for less, or add an inference node.", warning=True)


def _choose_stops(survey: Survey, plan: Rollouts, room: Room) -> None:
    """Rollouts run at once, so each second copy needs room of its own."""
    changed = [(i, model) for i, model in enumerate(survey.settings.models) if model.name in plan.changed]
    for pods in largest_first(
        p for _, m in changed if not survey.live(m) for p in survey.serving_pods[m.name]
    ):
        room.take(pods, pods.count, at_home=True)
    for index, model in changed:
        if not (live := survey.live(model)):
            continue
        # From four replicas, a Deployment stops one old pod without waiting. A group of workers always does.
        surging = [p for p in survey.serving_pods[model.name] if p.workload.kind == "Deployment"]
        surging = [p for p in surging if _replicas(live, p.path) < 4]
        if model.is_llm and _group_sizes(live) != (
            model.workers,
            model.prefill.workers if model.prefill else 0,
        ):
            why = "KServe cannot change the number of workers in place"
        elif model.rollout == "stop-first":
            why = "rollout is stop-first"
        elif model.rollout == "auto" and any(room.take(pods, 1, at_home=True) for pods in surging):
            why = "no node has room for a second copy"
        else:
            continue
        plan.stop_first.add(model.name)
        found = f"{model.name}'s old copy stops before the new one starts, as {why}: expect downtime"
        plan.problems.append(Problem(f"models[{index}]", found, "Choose a quiet time.", warning=True))


def _room(survey: Survey, freed: Callable[[Json], bool], *, with_platform: bool = True) -> Room:
    """The room once the platform has changed, and the `freed` pods have gone."""
    changing = survey.platform_fingerprint != survey.record.fingerprint
    ours = {pods.workload.component for pods in survey.platform_pods} if changing else set()
    staying = (
        p for p in survey.pods if not freed(p) and not ((who := identify(p)) and who.component in ours)
    )
    room = Room(survey.future_nodes, staying)
    for pods in largest_first(survey.platform_pods) if changing and with_platform else ():
        room.take(pods, room.take(pods, pods.count, at_home=True), at_home=False)
    return room


def _serves(models: list[tuple[str, str]]) -> Callable[[Json], bool]:
    homes = {(_NAMESPACES[kind], name) for kind, name in models}
    return lambda pod: bool((who := identify(pod)) and (pod["metadata"]["namespace"], who.component) in homes)


def _fingerprint(live: Json) -> str | None:
    found: str | None = live["metadata"].get("annotations", {}).get(FINGERPRINT_ANNOTATION)
    return found


def _replicas(live: Json, path: str) -> int:
    spec = live["spec"].get("prefill", {}) if path.startswith("prefill.") else live["spec"]
    return int(spec.get("replicas") or spec.get("predictor", {}).get("minReplicas") or 1)


def _grows(model: Model, live: Json | None) -> bool:
    if not live or (model.is_llm and model.autoscale):
        return False
    more_prefill = model.prefill is not None and model.prefill.replicas > _replicas(live, "prefill.")
    return model.replicas > _replicas(live, "") or more_prefill


def _group_sizes(live: Json) -> tuple[int, ...]:
    stages = (live["spec"], live["spec"].get("prefill", {}))
    return tuple(stage.get("parallelism", {}).get("data", 1) - 1 for stage in stages)


def _total(groups: list[Pods]) -> str:
    cpu, memory = (
        quantity.show(key, sum(scheduling.pod_requests(pods.spec)[key] * pods.count for pods in groups))
        for key in ("cpu", "memory")
    )
    return f"{cpu} cpu and {memory} memory"


def _names(groups: list[Pods]) -> str:
    return listed(pods.workload.name for pods in groups)
