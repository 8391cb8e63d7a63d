"""The indexes that make the audit fast must agree with the plain rules."""

import random

import pytest

from benchmarks.clusters import random_scenario
from node_topology.audit import Snapshot
from node_topology.scheduler import scheduling
from node_topology.scheduler.cache import SchedulerCache
from node_topology.scheduler.filters import SchedulingCycle
from node_topology.scheduler.nodes import members
from node_topology.scheduler.scores import Scoring


def populated(seed):
    """A scenario's pods, strewn over its nodes, with each one's spec."""
    rng, scenario, pods = random.Random(seed), random_scenario(seed), []
    for item in scenario.objects:
        if template := item["spec"].get("template"):
            name = item["metadata"]["name"]
            owner = {"kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
            for number in range(item["spec"]["replicas"]):
                metadata = {**template["metadata"], "name": f"{name}-{number}", "ownerReferences": [owner]}
                spec = {**template["spec"], "nodeName": rng.choice(scenario.nodes)["metadata"]["name"]}
                pods.append({"kind": "Pod", "metadata": metadata, "spec": spec})
    cache = SchedulerCache(Snapshot.from_objects([*scenario.nodes, *pods]))
    return cache, {pod["metadata"]["name"]: pod["spec"] for pod in pods}


@pytest.mark.parametrize("seed", range(0, 60, 20))
def test_node_sets_match_the_plain_rules(seed):
    for cache, specs in map(populated, range(seed, seed + 20)):
        for pod in cache.reported:
            allowed = cache.nodes.allowed(pod.node_rules)
            for number, name in enumerate(cache.nodes.names):
                node, spec = cache.snapshot.nodes[name], specs[pod.name]
                assert bool(allowed.selected >> number & 1) == scheduling.selects_node(spec, node)
                assert bool(allowed.tolerated >> number & 1) != bool(scheduling.blocking_taints(spec, node))


def test_room_follows_moves():
    rng = random.Random(0)
    for cache, _ in map(populated, range(10)):
        for pod in cache.reported:
            cache.move(pod, rng.randrange(len(cache.nodes.names)))
            amount = rng.randrange(20_000)
            expected = [node for node, free in cache.room.free.items() if free["cpu"] >= amount]
            assert list(members(cache.room.having("cpu", amount))) == expected


def test_the_shortcut_agrees_with_the_full_scores():
    foregone = 0
    for cache, _ in map(populated, range(150)):
        for pod in cache.reported:
            cycle = SchedulingCycle(cache, pod)
            feasible = cycle.feasible()
            if (
                feasible & cache.preferred_nodes(pod)
                and (scoring := Scoring(cycle, feasible)).preference_always_wins()
            ):
                foregone += 1
                assert scoring.rank().winner is None, pod.name
    assert foregone > 200
