"""Is there room: for the platform on its nodes, for each model, and for a model's second copy in a rollout?

Lack of room is an error only where it is certain. Where another arrangement might fit, it is a warning.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ..catalog.recognise import identify
from ..errors import Problem, listed
from ..kube import quantity
from ..kube.objects import annotations_of, is_terminating
from ..names import INFERENCE, LLM_NAMESPACE, PREDICTOR_NAMESPACE, Json
from ..scheduler import scheduling
from ..serving import model_pods
from ..serving.model_pods import Pods
from ..settings import Model
from . import changes, copies
from .facts import Facts
from .packing import MAY_NOT_FIT, NO_ROOM, Packing

_AUTOSCALER = (
    " If the cluster adds nodes on demand, list them in topology.pools or set preflight.check_fit: false."
)
_NAMESPACES = {"LLMInferenceService": LLM_NAMESPACE, "InferenceService": PREDICTOR_NAMESPACE}

_ModelKeys = Collection[tuple[str, str]]
"""Models by kind and name."""


@dataclass
class Rollouts:
    stop_first: set[str] = field(default_factory=set)
    """The models in which an old replica stops before each new one starts."""
    recreate: set[str] = field(default_factory=set)
    """The models that are deleted and created again."""
    retire: list[Json] = field(default_factory=list)
    """The removed models whose room is needed now. Their pods are stopped, and Pulumi deletes them last."""
    changed: set[str] = field(default_factory=set)
    """The models whose pods are new or will be replaced."""
    problems: list[Problem] = field(default_factory=list)
    domains: copies.Domains = field(default_factory=copies.Domains)


def platform(facts: Facts) -> Iterator[Problem]:
    if not changes.platform_changes(facts):
        return
    packing = Packing(facts.nodes_with_devices, _staying(facts, ()))
    spilled, pending = _place_platform(facts, packing)
    asked = f"the platform's pods request {_total(facts.platform_pods)}"
    if pending:
        doomed = _certainly_pending(facts, [], ())
        pending.sort(key=lambda pods: pods not in doomed)
        first, certain = pending[0], pending[0] in doomed
        reason, fix = packing.obstacle(first.spec)
        found = (
            f"{asked}, and {_names(pending)} {'would' if certain else 'may'} stay Pending. "
            f"For {first.workload.name}, {reason}"
        )
        strict = facts.policy.is_strict(first.workload)
        fix += " With topology.enforcement: soft, it could run on other nodes." if strict else _AUTOSCALER
        refused = certain and (strict or facts.settings.preflight.check_fit)
        yield Problem("topology.platform", found, fix, not refused, NO_ROOM if certain else MAY_NOT_FIT)
    if spilled:
        found = (
            f"{asked}, and the platform nodes lack the room. {_names(spilled)} will spill onto other nodes"
        )
        fix = "Free some room on the platform nodes, or add a node to topology.platform.nodes."
        yield Problem("topology.platform", found, fix, warning=True, code="spills")


def somewhere_for_models(facts: Facts) -> Iterator[Problem]:
    """With models, their own check says more. Without, the install would succeed and be of no use."""
    if not (facts.settings.running or facts.settings.topology.pools):
        spec = facts.policy.placement(INFERENCE)
        usable = (node for node in facts.future_nodes if scheduling.selects_node(spec, node))
        if all(scheduling.blocking_taints(spec, node) for node in usable):
            reason, fix = Packing(facts.future_nodes, ()).obstacle(spec)
            doomed = (
                len(facts.nodes) == 1 and not facts.record.finished and facts.settings.preflight.check_fit
            )
            found = f"a model without GPUs could not run on this cluster, because {reason}"
            yield Problem("models", found, fix + _AUTOSCALER, not doomed, NO_ROOM)


def rollouts(facts: Facts) -> Rollouts:
    plan, models = Rollouts(), facts.settings.running.values()
    plan.domains = copies.domains(facts, lambda freed: _after_platform(facts, freed).room)
    for model in models:
        if changes.model_changes(facts, model):
            plan.changed.add(model.name)
        elif _stops_first(facts.live(model) or {}):
            # Keep the last decision: a node's coming or going changes nothing.
            plan.stop_first.add(model.name)
    if not (growing := changes.models_with_new_pods(facts)):
        return plan

    wanted = {(model.kind, model.name) for model in models}
    removed = [k for k, live in facts.live_models.items() if k not in wanted and changes.is_own(facts, live)]
    freed: list[tuple[str, str]] = [(model.kind, model.name) for model in growing]
    plan.problems = list(_fit(facts, growing, freed))
    if removed and plan.problems:
        after_removal = list(_fit(facts, growing, freed + removed))
        if _severity(after_removal) < _severity(plan.problems):
            plan.retire = [facts.live_models[key] for key in removed]
            found = (
                f"the pods of {listed(name for _, name in removed)} will be stopped first, before the new models "
                "are ready, because they need the room"
            )
            fix = "Run `pulumi up` when those models can have some downtime."
            plan.problems = [*after_removal, Problem("models", found, fix, warning=True, code="downtime")]
    _choose_stops(facts, plan, _after_platform(facts, removed if plan.retire else []))
    return plan


def _fit(facts: Facts, models: list[Model], freed: _ModelKeys) -> Iterator[Problem]:
    packing = _after_platform(facts, freed)
    split = copies.lack_of_room(facts, models, packing.room)
    yield from split.values()
    groups = [pods for model in models if model.name not in split for pods in facts.serving_pods[model.name]]
    doomed: list[Pods] | None = None
    for pods in packing.hardest_first(groups):
        name, key = pods.workload.component, changes.config_key(facts, pods.workload.component)
        if not (outside := packing.place(pods, pods.count, in_class=True)):
            continue
        if not (left := packing.place(pods, outside, in_class=False)):
            found = f"{outside} of {name}'s pods will spill onto other nodes, as the inference nodes lack the room"
            yield Problem(key, found, "Request less, or add an inference node.", warning=True, code="spills")
            continue
        doomed = _certainly_pending(facts, groups, freed) if doomed is None else doomed
        reason, fix = packing.obstacle(pods.spec)
        if pods in doomed:
            some = f"has room for only {pods.count - left} of its {pods.count} pods"
            found = f"{name} {'fits on no node' if left == pods.count else some}: {reason}"
            yield Problem(key, found, fix + _AUTOSCALER, not facts.settings.preflight.check_fit, NO_ROOM)
        else:
            found = f"{name} may stay Pending, depending on where the other pods go. In the arrangement tried, {reason}"
            yield Problem(key, found, fix, warning=True, code=MAY_NOT_FIT)


def _choose_stops(facts: Facts, plan: Rollouts, packing: Packing) -> None:
    """Rollouts run at once, so each second copy needs room of its own."""
    changed = [model for model in facts.settings.running.values() if model.name in plan.changed]
    new = (pods for model in changed if not facts.live(model) for pods in facts.serving_pods[model.name])
    for pods in packing.hardest_first(new):
        packing.place(pods, pods.count, in_class=True)
    for model in changed:
        if not (live := facts.live(model)):
            continue
        # From four replicas, a Deployment stops one old pod without waiting. A group of workers always does.
        surging = [p for p in facts.serving_pods[model.name] if p.workload.kind == "Deployment"]
        surging = [p for p in surging if changes.live_replicas(live, p.path) < 4]
        surging = [copies.beside_its_peers(facts, model, pods) for pods in surging]
        if why := _immutable_change(model, live):
            plan.recreate.add(model.name)
        elif model.name in plan.domains.recreate:
            why = "keep_within moves its pods to where they can be together"
            plan.recreate.add(model.name)
        elif model.rollout == "stop-first":
            why = "its rollout is stop-first"
        elif model.rollout == "auto" and any(packing.place(pods, 1, in_class=True) for pods in surging):
            why = "no node has room for a second copy"
        else:
            continue
        if model.name not in plan.recreate:
            plan.stop_first.add(model.name)
            groups = facts.serving_pods[model.name]
            if all(min(pods.count, changes.live_replicas(live, pods.path)) > 1 for pods in groups):
                continue  # another replica serves meanwhile
        found = f"{model.name}'s old copy stops before the new one starts, because {why}"
        fix = "Run `pulumi up` when the model can have some downtime."
        plan.problems.append(Problem(changes.config_key(facts, model.name), found, fix, True, "downtime"))


def _immutable_change(model: Model, live: Json) -> str | None:
    """Why the model must be created again, if it must."""
    if not model.is_llm:
        return None
    if _live_workers(live) != (model.workers, model.prefill.workers if model.prefill else 0):
        return "KServe cannot change the number of workers in place"
    if ("prefill" in live["spec"]) != bool(model.prefill):
        return "KServe cannot add or remove prefill in place"
    if live["spec"].get("labels", {}) != model.pod.labels:
        return "KServe puts pod.labels into a Deployment's selector, which cannot change"
    return None


def _stops_first(live: Json) -> bool:
    marked = model_pods.STOP_FIRST_ANNOTATION in annotations_of(live)
    return marked or "deploymentStrategy" in live["spec"].get("predictor", {})


def _staying(facts: Facts, freed: _ModelKeys) -> Iterator[Json]:
    """The pods that keep their room: all but the `freed` models', and the platform's if it changes."""
    models = {(_NAMESPACES[kind], name) for kind, name in freed}
    ours = {pods.workload.component for pods in facts.platform_pods if changes.platform_changes(facts)}
    for pod in facts.pods:
        who = identify(pod)
        if not who or not (who.component in ours or (pod["metadata"]["namespace"], who.component) in models):
            yield pod


def _after_platform(facts: Facts, freed: _ModelKeys) -> Packing:
    packing = Packing(facts.nodes_with_devices, _staying(facts, freed))
    if changes.platform_changes(facts):
        _place_platform(facts, packing)
    return packing


def _place_platform(facts: Facts, packing: Packing) -> tuple[list[Pods], list[Pods]]:
    """Those that spill onto other nodes, and those that find no room at all."""
    groups = packing.hardest_first(facts.platform_pods)
    spilled: list[Pods] = []
    pending: list[Pods] = []
    for pods, left in [(pods, packing.place(pods, pods.count, in_class=True)) for pods in groups]:
        if left:
            (pending if packing.place(pods, left, in_class=False) else spilled).append(pods)
    return spilled, pending


def _certainly_pending(facts: Facts, models: list[Pods], freed: _ModelKeys) -> list[Pods]:
    """Pods that are stopping, or that ours may preempt, do not stand in the way for certain."""
    priority = facts.settings.topology.priority
    ours = priority.inference if models else priority.platform
    lasting = (
        pod
        for pod in _staying(facts, freed)
        if not is_terminating(pod)
        and not (priority.enabled and priority.preempt and pod["spec"].get("priority", 0) < ours)
    )
    new_platform = facts.platform_pods if changes.platform_changes(facts) else []
    return Packing(facts.nodes_with_devices, lasting).cannot_all_fit([*new_platform, *models])


def _severity(problems: list[Problem]) -> tuple[int, int, int]:
    codes = [problem.code for problem in problems]
    return codes.count(NO_ROOM), codes.count(MAY_NOT_FIT), len(codes)


def _live_workers(live: Json) -> tuple[int, ...]:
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
