"""`node-topology diff`, on the steps of a preview. tests/stack runs it on the real engine."""

from node_topology.diff import Changes, markdown_text
from node_topology.policy import TopologyPolicy
from node_topology.settings import Topology


def step(name, kind, old, new):
    states = {
        f"{age}State": {"type": f"kubernetes:x:{kind}", "inputs": one}
        for age, one in (("old", old), ("new", new))
    }
    return {"op": "update", "urn": f"urn:pulumi:dev::p::kubernetes:x:{kind}::{name}", **states}


def test_only_the_rules_that_differ_are_shown_and_a_new_count_restarts_nothing():
    soft, bounded = (
        {"values": {"controller": TopologyPolicy(topology=Topology(enforcement=mode)).placement("platform")}}
        for mode in ("soft", "bounded")
    )
    steps = [
        step("metallb-release", "Release", soft, bounded),
        step("keycloak-server", "StatefulSet", {"spec": {"replicas": 1}}, {"spec": {"replicas": 2}}),
    ]
    warning = {"severity": "warning", "message": "warning: models[0]: <b>|@all\n  Fix: Wait.\n"}
    assert markdown_text(Changes.of({"steps": steps, "diagnostics": [warning]})).splitlines() == [
        "0 to create, 2 to update, 0 to replace, 0 to delete.",
        *("", "**Warnings**", "", r"- models\[0\]: \<b\>\|\@all Fix: Wait."),
        *("", "**Pods that restart**", "", "- metallb-release", ""),
        "| Resource | Diff | Rules (weight) |",
        "| --- | --- | --- |",
        "| metallb-release | + values.controller.affinity | requires workload-class In platform or fallback Exists |",
    ]
