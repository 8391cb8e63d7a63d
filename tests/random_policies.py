"""Seeded random topology sections. Some are invalid on purpose: only those that load are policies."""

import random

from node_topology import settings
from node_topology.errors import ProblemsError
from node_topology.nodes.published import Layout
from node_topology.policy import TopologyPolicy
from node_topology.workloads import DATABASE, KEYCLOAK, METALLB_SPEAKER, PLATFORM_PROXY, Workload

WORKLOADS = [
    KEYCLOAK,
    DATABASE,
    PLATFORM_PROXY,
    METALLB_SPEAKER,
    Workload("qwen", "inference", {"app": "qwen"}, device_taints=("nvidia.com/gpu",)),
    Workload("anything", "inference"),
]


def _section(rng):
    def pick(good, bad=()):
        return rng.choice(bad if bad and rng.random() < 0.02 else good)

    def some(make, most=2):
        return [make() for _ in range(rng.randint(0, most))]

    def key():
        return pick(
            ["pool", "example.com/rack", "tier", "a.b_c-d"],
            ["workload-class", "a b", "-x", "a/b/c", "", "k" * 64],
        )

    def value():
        return pick(["a", "b", 7, True, "A_b.c"], ["a b", "-1", "v" * 64, "é"])

    def expression(operators=("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")):
        operator = pick(operators, ["Gt", "Is"])
        values = {"In": [value(), value()], "NotIn": [value()], "Gt": [rng.randint(0, 9)], "Lt": ["12"]}
        return {
            "key": key(),
            "operator": operator,
            "values": pick([values.get(operator, [])], [[], ["x"], [1, 2]]),
        }

    def node_term():
        return {"match_expressions": [expression(), *some(expression, 1)]}

    def pod_term():
        return {
            "topology_key": pick(["host", "zone", key()]),
            "match_labels": {key(): value() for _ in range(rng.randint(0, 1))},
            "match_expressions": some(lambda: expression(("In", "NotIn", "Exists")), 1),
            "namespaces": some(lambda: pick(["default"], ["A"]), 1),
        }

    def affinity(term):
        return {
            "required": some(term),
            "preferred": some(lambda: {**term(), "weight": pick([1, 100], [0, 101])}, 1),
        }

    def toleration():
        effect = pick([None, "NoSchedule", "PreferNoSchedule", "NoExecute"])
        match = pick([{}, {"value": value()}, {"operator": "Equal"}], [{"operator": "Exists", "value": "a"}])
        seconds = pick([0, 30] if effect == "NoExecute" else [None], [5, -1])
        return {"key": key(), "effect": effect, "toleration_seconds": seconds, **match}

    def spread():
        mode = pick(["ScheduleAnyway", "DoNotSchedule"])
        domains = pick([None, 2] if mode == "DoNotSchedule" else [None], [0, 3])
        return {
            "topology_key": pick(["host", "zone"]),
            "max_skew": pick([1, 5], [0]),
            "when_unsatisfiable": mode,
            "min_domains": domains,
        }

    def rules(**more):
        every = {
            "tolerations": some(toleration),
            "node_affinity": affinity(node_term),
            "pod_affinity": affinity(pod_term),
            "pod_anti_affinity": affinity(pod_term),
            "spread": some(spread),
            **more,
        }
        return {name: entry for name, entry in every.items() if rng.random() < 0.4}

    def class_rules():
        taint = {"key": key(), "value": value(), "effect": pick(["NoSchedule", "NoExecute"])}
        return rules(labels={key(): value()}, taints=[taint], pod_node_selector={key(): value()})

    overrides = {
        name: rules(enforcement=pick(["soft", "strict"]), node_selector={"disk": value()})
        for name in ("keycloak", "postgresql", "qwen")
    }
    return {
        "enforcement": pick(["soft", "strict", "dedicated"]),
        "platform": class_rules(),
        "inference": class_rules(),
        "overrides": overrides,
        "priority": {"enabled": rng.random() < 0.3},
    }


def policies(count, seed=0):
    rng = random.Random(seed)
    while count:
        config = {
            "topology": _section(rng),
            "high_availability": rng.random() < 0.5,
            "models": [{"name": "qwen", "model": "a/b"}],
        }
        try:
            loaded = settings.load(config)
        except ProblemsError:
            continue
        count -= 1
        yield TopologyPolicy.from_settings(loaded, Layout(rng.random() < 0.5, rng.random() < 0.5))
