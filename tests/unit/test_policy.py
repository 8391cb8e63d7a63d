import copy
import dataclasses
import itertools
import json

import pytest

from node_topology import settings, workloads
from node_topology.errors import ProblemsError
from node_topology.nodes.published import Layout
from node_topology.policy import TopologyPolicy
from node_topology.sandbox.shapes import node
from node_topology.scheduler import scheduling
from tests.random_policies import WORKLOADS, policies
from tests.reference import INFERENCE_TERMS, PLATFORM_TERMS, PREFERRED, REQUIRED, ROLE_TOLERATIONS

LINUX = {"kubernetes.io/os": "linux"}
DEDICATED = {"key": "workload-class", "operator": "Equal", "value": "inference", "effect": "NoSchedule"}


def policy(layout=None, **config):
    return TopologyPolicy.from_settings(settings.load(config), layout)


def test_the_defaults_are_exactly_the_reference():
    assert TopologyPolicy().placement("platform") == {
        "nodeSelector": LINUX,
        "tolerations": ROLE_TOLERATIONS,
        "affinity": {"nodeAffinity": PLATFORM_TERMS},
    }
    assert TopologyPolicy().placement("inference") == {
        "nodeSelector": LINUX,
        "affinity": {"nodeAffinity": INFERENCE_TERMS},
    }
    assert TopologyPolicy().node_marks() == {
        "platform": {"labels": {"workload-class": "platform"}, "taints": []},
        "inference": {"labels": {"workload-class": "inference"}, "taints": []},
    }


def test_off_keeps_tolerations_and_linux_only():
    off = policy(node_topology_enabled=False, topology={"enforcement": "dedicated"})
    assert off.placement("platform") == {"nodeSelector": LINUX, "tolerations": ROLE_TOLERATIONS}
    assert off.placement("inference") == {"nodeSelector": LINUX}
    assert off.node_marks() == {}


def test_it_is_frozen_and_a_caller_cannot_change_it_through_a_result():
    shared = policy(topology={"enforcement": "dedicated"})
    before = copy.deepcopy(shared.placement("inference"))
    spoilt = shared.placement("inference")
    spoilt["tolerations"][0].clear()
    spoilt["affinity"]["nodeAffinity"][PREFERRED].clear()
    assert shared.placement("inference") == before
    with pytest.raises(dataclasses.FrozenInstanceError):
        shared.enabled = False


def test_a_platform_node_without_the_role_label_gets_none_of_the_90_points():
    terms = policy(Layout(platform_outside_control_plane=True)).placement("inference")["affinity"][
        "nodeAffinity"
    ]
    assert terms[PREFERRED][1]["preference"]["matchExpressions"][1] == {
        "key": "workload-class",
        "operator": "NotIn",
        "values": ["platform"],
    }


def test_strict_spares_the_database_unless_an_override_asks():
    def required(one, workload):
        return REQUIRED in one.placement(workload)["affinity"]["nodeAffinity"]

    strict = policy(topology={"enforcement": "strict"})
    assert required(strict, workloads.KEYCLOAK) and not required(strict, workloads.DATABASE)
    assert required(
        policy(topology={"overrides": {"postgresql": {"enforcement": "strict"}}}), workloads.DATABASE
    )


@pytest.mark.parametrize(
    ("workload", "tolerates"),
    [
        ("inference", True),
        (workloads.METALLB_SPEAKER, True),
        (workloads.DATABASE, True),
        (workloads.KEYCLOAK, False),
    ],
)
def test_who_tolerates_the_dedicated_taint(workload, tolerates):
    found = policy(topology={"enforcement": "dedicated"}).placement(workload)["tolerations"]
    assert (DEDICATED in found) is tolerates


def test_a_field_that_a_chart_lacks_warns_for_the_class_and_fails_for_an_override():
    spread = {"spread": [{"topology_key": "zone"}]}
    for_class = policy(topology={"platform": spread})
    assert [(p.key, p.warning) for p in for_class.problems(workloads.METALLB)] == [
        ("topology.platform.spread", True)
    ]
    assert "topologySpreadConstraints" not in for_class.placement(workloads.METALLB)
    assert "topologySpreadConstraints" in for_class.placement(workloads.KEYCLOAK)
    with pytest.raises(ProblemsError, match=r"topology\.overrides\.metallb\.spread"):
        policy(topology={"overrides": {"metallb": spread}}).placement(workloads.METALLB)


def test_selectors_that_contradict_are_refused():
    topology = {
        "platform": {"pod_node_selector": {"disk": "a"}},
        "overrides": {"keycloak": {"node_selector": {"disk": "b"}}},
    }
    with pytest.raises(ProblemsError, match="disk must be both a and b"):
        policy(topology=topology).placement(workloads.KEYCLOAK)


def test_with_the_flag_off_no_policy_leaves_a_trace():
    for one, workload in itertools.product(policies(100), WORKLOADS):
        placement = dataclasses.replace(one, enabled=False).placement(workload)
        assert "workload-class" not in json.dumps(placement)
        assert "nodeAffinity" not in placement.get("affinity", {})


def test_in_any_policy_daemon_sets_are_free_and_models_stay_behind_role_taints():
    roles = {entry["key"] for entry in ROLE_TOLERATIONS}
    for one in policies(100, seed=1):
        assert "affinity" not in one.placement(workloads.METALLB_SPEAKER)
        assert not roles & {entry["key"] for entry in one.placement("inference").get("tolerations", ())}


def test_no_required_term_of_a_user_widens_strict():
    labels = [{"pool": a, "tier": b, "a.b_c-d": "7"} for a in ("a", "b", "7") for b in ("a", "true", "3")]
    outsiders = [node("n", labels={**some, "workload-class": "inference"}) for some in labels]
    strict = [one for one in policies(100, seed=2) if one.is_strict(workloads.KEYCLOAK)]
    assert len(strict) > 30
    for one in strict:
        spec = {"affinity": one.placement(workloads.KEYCLOAK)["affinity"]}
        assert not any(scheduling.selects_node(spec, outsider) for outsider in outsiders)


def test_replicas_that_the_config_asks_for_prefer_different_nodes_without_high_availability():
    loaded = settings.load({"keycloak": {"replicas": 3}})
    (keycloak,) = (one for one in workloads.platform(loaded) if one.component == "keycloak")
    assert policy().replicas(keycloak) == 3
    (term,) = policy().placement(keycloak)["affinity"]["podAntiAffinity"][PREFERRED]
    assert term["podAffinityTerm"] == {
        "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "keycloak"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    assert "podAntiAffinity" not in policy().placement(workloads.KEYCLOAK)["affinity"]


def test_a_topology_in_the_place_of_the_flag_is_refused():
    with pytest.raises(TypeError, match=r"`enabled` must be a bool, not a Topology.*topology=Topology"):
        TopologyPolicy(settings.Topology(enforcement="strict"))
    assert not TopologyPolicy(False, settings.Topology()).enabled
