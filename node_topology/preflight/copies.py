"""`keep_within`: has some domain the room for each copy, and where may the leaders go?"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

from ..errors import Problem
from ..kube.objects import digest, is_terminating, labels_of
from ..names import GROUP_LABEL, HOSTNAME_LABEL, INFERENCE, NO_PLACE, RACK, ZONE_LABEL, Json
from ..nodes.published import Kept
from ..nodes.roles import labelled_class
from ..scheduler import scheduling
from ..scheduler.room import Room
from ..serving import hardware, model_pods
from ..serving.model_pods import Pods
from ..settings import Model
from . import changes, places
from .facts import Facts
from .packing import MAY_NOT_FIT, NO_ROOM, nodes_open_to

RoomWithout = Callable[[Collection[tuple[str, str]]], Room[str]]
"""What is free once the models of these kinds and names have given up their room."""


@dataclass
class Domains:
    kept: dict[str, Kept] = field(default_factory=dict)
    recreate: set[str] = field(default_factory=set)
    """The models whose new pods could not be whole while the old ones run."""
    problems: list[Problem] = field(default_factory=list)


def lack_of_room(facts: Facts, models: list[Model], room: Room[str]) -> dict[str, Problem]:
    """By model. `room` is without the pods of `models`."""
    models = [model for model in models if model.keep_within]
    wanted = {model.name: _copies(facts, model) for model in models}
    found = {}
    for model in models:
        one, word, label = wanted[model.name], _word(model), _label(facts, model)
        key = f"{changes.config_key(facts, model.name)}.keep_within"
        alone = places.arrange([replace(one, running=())], room)
        (fitting,) = alone.copies.values() or [[]]
        if not any(label in labels_of(node) for node in facts.nodes_with_devices):
            text = f"no node has the label {label}, so {model.name}'s pods would stay Pending"
            fix = "Label the nodes. For a pool that has none yet, add the label to its `labels`."
        elif len(fitting) < one.count and any(one.slots(room, domain) for domain in one.domains):
            nearest = max(one.domains, key=lambda domain: one.slots(alone.room, domain))
            text = f"a copy of {model.name} is {len(one.pods)} pods, and no {word} has room for them"
            if fitting:
                text += f" after {len(fitting)} of its {one.count} copies"
            if (slots := one.slots(alone.room, nearest)) < len(one.pods):
                text += f". The nearest is {nearest}, with room for {slots}"
            else:
                text += f". {nearest} has the room, but only on nodes that hold another copy's leader"
            fix = f"Add a node to {nearest} or free one there, ask for fewer pods, or remove keep_within."
        else:
            continue  # where not even one pod fits, the check of each pod says why
        found[model.name] = Problem(key, text, fix, not facts.settings.preflight.check_fit, NO_ROOM)
    if not found and len(wanted) > 1:
        together = places.arrange(list(wanted.values()), room)
        for model in (model for model in models if together.lacking(wanted[model.name])):
            text = (
                f"a copy of {model.name} will stay Pending. No arrangement was found in which one {_word(model)} "
                "has room for it beside the copies of the other models"
            )
            key = f"{changes.config_key(facts, model.name)}.keep_within"
            found[model.name] = Problem(key, text, "Add a node, or ask for fewer pods.", True, MAY_NOT_FIT)
    return found


def domains(facts: Facts, room_without: RoomWithout) -> Domains:
    """The places are chosen again only when a model or the nodes have changed, or a copy lacks a pod."""
    models = {model.name: model for model in facts.settings.running.values() if model.keep_within}
    if not models:
        return Domains()
    wanted = [_copies(facts, model) for model in models.values()]
    real = {node["metadata"]["name"] for node in facts.nodes}
    kept = {
        one.name: Kept(
            _label(facts, models[one.name]),
            one.as_one,
            nodes=digest({node: domain for node, domain in one.domain_of.items() if node in real}),
        )
        for one in wanted
    }
    growing, before = changes.models_with_new_pods(facts), facts.published.kept if facts.published else {}
    whole = all(sum(map(len, one.running)) >= one.count * len(one.pods) for one in wanted)
    if whole and not growing and {name: replace(one, places={}) for name, one in before.items()} == kept:
        return Domains(dict(before))

    own = {(model.kind, model.name) for model in models.values()}
    room = room_without(own)
    arrangement = places.arrange(wanted, room)
    if any(map(arrangement.lacking, wanted)):
        configured = {(model.kind, model.name) for model in facts.settings.running.values()}
        leaving = {key for key, live in facts.live_models.items() if changes.fingerprint(live)} - configured
        room = room_without(own | leaving | {(model.kind, model.name) for model in growing})
        arrangement = places.arrange(wanted, room)

    found = Domains()
    for one in (one for one in wanted if arrangement.displaced[one]):
        if not changes.model_changes(facts, models[one.name]):
            found.problems += _stuck(
                facts, models[one.name], arrangement.displaced[one], full=arrangement.lacking(one) > 0
            )
        elif one.as_one or len(one.running) > 1:  # a lone group stops before its new pods start
            found.recreate.add(one.name)
    if rolling := {one.name for one in wanted if one.name in found.recreate and not one.as_one}:
        # Groups are replaced in turn, which is safe if the new ones need none of the old ones' room.
        beside = [replace(one, running=()) if one.name in rolling else one for one in wanted]
        less = room_without({key for key in own if key[1] not in rolling})
        if not any(map((other := places.arrange(beside, less)).lacking, beside)):
            wanted, room, arrangement = beside, less, other
            found.recreate -= rolling

    for name, values in places.labels(wanted, room, arrangement).items():
        usable = next(one.domain_of for one in wanted if one.name == name)
        # A node that is cordoned or of the other class was not counted, so it must take no leader either.
        reach = hardware.allowed(facts.serving_pods[name][0].spec, facts.future_nodes)
        closed = {node: NO_PLACE for node in (one["metadata"]["name"] for one in reach) if node not in usable}
        values = {node: value for node, value in values.items() if node in real}
        found.kept[name] = replace(kept[name], places=closed | values)
    return found


def beside_its_peers(facts: Facts, model: Model, pods: Pods) -> Pods:
    """In a rollout, the new pods of a model that is one copy can go only to the domain of the old."""
    if not (model.keep_within and model.prefill) or not (running := _copies(facts, model).running):
        return pods
    label = _label(facts, model)
    labels = next((labels_of(node) for node in facts.nodes if node["metadata"]["name"] == running[0][0]), {})
    there = {label: labels.get(label, "")}
    return replace(pods, spec={**pods.spec, "nodeSelector": pods.spec["nodeSelector"] | there})


def _copies(facts: Facts, model: Model) -> places.Copies:
    groups, label = facts.serving_pods[model.name], _label(facts, model)
    count = 1 if model.prefill else model.replicas
    pods = [scheduling.pod_requests(one.spec) for one in groups for _ in range(one.count // count)]
    if model.prefill:
        pods.sort(key=lambda needs: (needs.get("memory", 0), needs.get("cpu", 0)), reverse=True)
    nodes = [n for n in nodes_open_to(groups[0].spec, facts.nodes_with_devices) if label in labels_of(n)]
    if any(labelled_class(node) == INFERENCE for node in facts.nodes_with_devices):
        nodes = [node for node in nodes if labelled_class(node) == INFERENCE]
    domain_of = {node["metadata"]["name"]: labels_of(node)[label] for node in nodes}
    running = [[pod["spec"]["nodeName"] for pod in copy] for copy in _running(facts, model)]
    return places.Copies(model.name, pods, count, domain_of, bool(model.prefill), running)


def _running(facts: Facts, model: Model) -> list[list[Json]]:
    """The pods of each copy that have a node, with the leader first."""
    found: dict[str, list[Json]] = defaultdict(list)
    for one in facts.serving_pods[model.name]:
        for pod in facts.pods:
            ours = pod["metadata"]["namespace"] == one.workload.namespace and not is_terminating(pod)
            if ours and one.workload.labels.items() <= labels_of(pod).items():
                found["" if model.prefill else labels_of(pod).get(GROUP_LABEL, "")].append(pod)
    return [found[group] for group in sorted(found)]


def _stuck(
    facts: Facts, model: Model, displaced: Collection[Collection[str]], *, full: bool
) -> Iterator[Problem]:
    for pods in _running(facts, model):
        nodes = [pod["spec"]["nodeName"] for pod in pods]
        if nodes in displaced and len(pods) < len(_copies(facts, model).pods):
            first = pods if model.prefill else pods[:1]
            names = " ".join(pod["metadata"]["name"] for pod in first)
            text = (
                f"{pods[0]['metadata']['name']} runs on {nodes[0]}, whose {_word(model)} no longer has room for "
                "the rest of its copy"
            )
            fix = (
                f"Once this `up` has labelled the nodes, run `kubectl delete pod -n {model_pods.namespace(model)} "
                f"{names}`, and the copy starts again where there is room."
            )
            fix = f"No other {_word(model)} has the room either. Add a node, or free one." if full else fix
            yield Problem(f"{changes.config_key(facts, model.name)}.keep_within", text, fix, warning=True)


def _label(facts: Facts, model: Model) -> str:
    return facts.settings.topology.label_of(model.keep_within or "")


def _word(model: Model) -> str:
    words = {RACK: "rack", ZONE_LABEL: "zone", HOSTNAME_LABEL: "node"}
    return words.get(model.keep_within or "", f"value of {model.keep_within}")
