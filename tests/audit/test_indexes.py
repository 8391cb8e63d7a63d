"""The indexes that make the audit fast must agree with the plain rules."""

import random

import pytest

from benchmarks.clusters import random_scenario
from node_topology.audit import Snapshot
from node_topology.audit.filters import Attempt
from node_topology.audit.nodes import members
from node_topology.audit.scores import Ballot
from node_topology.audit.world import World
from node_topology.scheduler import scheduling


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
    world = World(Snapshot.from_objects([*scenario.nodes, *pods]))
    return world, {pod["metadata"]["name"]: pod["spec"] for pod in pods}


@pytest.mark.parametrize("seed", range(0, 60, 20))
def test_node_sets_match_the_plain_rules(seed):
    for world, specs in map(populated, range(seed, seed + 20)):
        for pod in world.reported:
            allowed = world.nodes.allowed(pod.node_rules)
            for number, name in enumerate(world.nodes.names):
                node, spec = world.snapshot.nodes[name], specs[pod.name]
                assert bool(allowed.selected >> number & 1) == scheduling.selects_node(spec, node)
                assert bool(allowed.tolerated >> number & 1) != bool(scheduling.blocking_taints(spec, node))


def test_room_follows_moves():
    rng = random.Random(0)
    for world, _ in map(populated, range(10)):
        for pod in world.reported:
            world.move(pod, rng.randrange(len(world.nodes.names)))
            amount = rng.randrange(20_000)
            expected = [node for node, free in world.room.free.items() if free["cpu"] >= amount]
            assert list(members(world.room.having("cpu", amount))) == expected


def test_a_foregone_vote_is_always_won():
    foregone = 0
    for world, _ in map(populated, range(150)):
        for pod in world.reported:
            attempt = Attempt(world, pod)
            feasible = attempt.feasible()
            if feasible & world.home(pod) and (ballot := Ballot(attempt, feasible)).is_foregone():
                foregone += 1
                assert ballot.count().rival is None, pod.name
    assert foregone > 200
