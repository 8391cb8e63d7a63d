"""The settings and rules for racks, whole GPU nodes and pools. tests/placement has the real scheduler's part."""

import json
from dataclasses import replace

import pytest

from node_topology import settings, workloads
from node_topology.errors import ProblemsError, UserError
from node_topology.names import FALLBACK_LABEL
from node_topology.nodes import labelling
from node_topology.nodes.published import Kept, Layout, PublishedPolicy
from node_topology.policy import TopologyPolicy
from node_topology.sandbox.shapes import SHAPES, node
from node_topology.serving import model_pods
from tests.reference import PLATFORM_TERMS, PREFERRED, REQUIRED

RACK = "example.com/rack"
POOL = {
    "name": "spot",
    "labels": {"example.com/pool": "spot"},
    "taints": [{"key": "example.com/spot"}],
    "node": {"cpu": 96, "memory": "900Gi", "disk": "2000Gi", "gpus": 8, "gpu_memory": "80Gi"},
    "max_nodes": 4,
}
MODEL = {"name": "large", "model": "owner/large"}


def policy(layout=None, **config):
    return TopologyPolicy.from_settings(settings.load(config), layout)


def placements(topology, **model):
    config = settings.load({"topology": topology, "models": [MODEL | model]})
    rules = TopologyPolicy.from_settings(config)
    return {path: rules.placement(one) for path, (one, _) in model_pods.workloads(config.models[0]).items()}


def apart(spec):
    terms = spec["affinity"].get("podAntiAffinity", {}).get(PREFERRED, ())
    return [term["podAffinityTerm"]["topologyKey"] for term in terms]


@pytest.mark.parametrize(
    ("topology", "model", "key", "words"),
    [
        ({}, {"keep_within": "rack", "workers": 1}, "models[0].keep_within", "topology.rack_label"),
        ({}, {"keep_within": "zone"}, "models[0].keep_within", "one pod"),
        ({"pools": [POOL]}, {"pool": "spott"}, "models[0].pool", "Did you mean spot?"),
        ({"pools": [POOL, POOL]}, {}, "topology.pools[1].name", "Rename"),
        ({"pools": [POOL, POOL | {"name": "b"}]}, {}, "topology.pools[1].labels", "the pool spot"),
        ({"pools": [POOL | {"labels": {}}]}, {}, "topology.pools[0].labels", "every node"),
        ({"pools": [POOL | {"max_nodes": 0}]}, {}, "topology.pools[0].max_nodes", "1"),
        (
            {"pools": [POOL | {"taints": [{"key": "CriticalAddonsOnly"}]}]},
            {},
            "topology.pools[0].taints",
            "off",
        ),
        ({"rack_label": "kubernetes.io/hostname"}, {}, "topology.rack_label", "each rack"),
        ({"rack_label": "not a label"}, {}, "topology.rack_label", "label key"),
    ],
)
def test_bad_input_names_the_key_and_the_fix(topology, model, key, words):
    with pytest.raises(ProblemsError) as caught:
        settings.load({"topology": topology, "models": [MODEL | model]})
    (problem,) = caught.value.problems
    assert problem.key == key
    assert words in f"{problem.found} {problem.fix}"


@pytest.mark.parametrize(("topology", "label"), [({"rack_label": RACK}, RACK), ({}, "rack")])
def test_rack_stands_for_the_label_and_otherwise_for_itself(topology, label):
    rule = [{"topology_key": "rack"}]
    rules = {"spread": rule, "pod_anti_affinity": {"required": rule}}
    spec = policy(topology=topology | {"platform": rules}).placement(workloads.KEYCLOAK)
    assert spec["topologySpreadConstraints"][0]["topologyKey"] == label
    assert spec["affinity"]["podAntiAffinity"][REQUIRED][0]["topologyKey"] == label


@pytest.mark.parametrize("several", [True, False])
def test_platform_replicas_avoid_a_rack_only_if_their_class_has_another(several):
    rules = policy(
        Layout(several_platform_racks=several), high_availability=True, topology={"rack_label": RACK}
    )
    assert (RACK in apart(rules.placement(workloads.KEYCLOAK))) == several


def test_leaders_spread_over_racks_and_their_workers_do_not():
    specs = placements({"rack_label": RACK}, workers=2)
    assert (apart(specs["template"]), apart(specs["worker"])) == (["kubernetes.io/hostname", RACK], [])


def test_packing_and_pools_leave_other_models_as_they_are():
    assert placements({"pack_gpus": True, "pools": [POOL]}) == placements({})


def test_a_pool_gives_its_selector_and_tolerations_and_its_size_changes_no_pod():
    (spec,) = placements({"pools": [POOL]}, pool="spot").values()
    assert spec["nodeSelector"]["example.com/pool"] == "spot"
    assert spec["tolerations"] == [{"key": "example.com/spot", "operator": "Exists"}]
    assert [*placements({"pools": [POOL | {"max_nodes": 9}]}, pool="spot").values()] == [spec]


def test_only_spot_nodes_add_to_the_reference_terms():
    def terms(rules):
        return rules.placement("platform")["affinity"]["nodeAffinity"]

    assert terms(policy(topology={"pools": [POOL]})) == PLATFORM_TERMS
    first, added = terms(policy(topology={"pools": [POOL | {"spot": True}]}))[PREFERRED]
    assert [first] == PLATFORM_TERMS[PREFERRED]
    own = {"key": "example.com/pool", "operator": "NotIn", "values": ["spot"]}
    assert own in added["preference"]["matchExpressions"]


def marked(rules, nodes):
    after = labelling.after(nodes, rules.published(), rules.node_marks(), "both")
    return {one["metadata"]["name"]: one["metadata"]["labels"] for one in after}


def test_the_fallback_takes_spot_nodes_only_when_there_is_no_other_worker():
    rules = policy(topology={"enforcement": "bounded", "pools": [POOL | {"spot": True}]})
    spot = [node("cloud", labels={"karpenter.sh/capacity-type": "spot"}), node("own", labels=POOL["labels"])]

    def members(workers):
        found = marked(rules, [*SHAPES["kubeadm"][:3], *workers])
        return sorted(name for name, labels in found.items() if FALLBACK_LABEL in labels)

    assert (members([*spot, node("lasting")]), members(spot)) == (["lasting"], ["cloud", "own"])


def test_a_pool_at_zero_does_not_leave_the_platform_without_its_class():
    servers = SHAPES["kubeadm"][:3]
    assert "workload-class" not in marked(policy(), servers)["cp-1"]
    assert marked(policy(topology={"pools": [POOL]}), servers)["cp-1"]["workload-class"] == "platform"


def test_the_published_policy_opens_older_records_and_asks_for_an_upgrade_at_a_newer_one():
    rules = policy(Layout(spot_nodes=True), topology={"rack_label": RACK, "pools": [POOL]})
    full = replace(rules, kept={"large": Kept(RACK, False, {"a": "none"}, "digest")}).published()
    assert PublishedPolicy.from_text(full.text()) == full
    nobody = {"nodes": [], "node_selector": {}}
    released = {"enabled": True, "enforcement": "soft", "high_availability": False, "layout": {}}
    released |= {"platform": nobody, "inference": nobody}
    assert PublishedPolicy.from_text(json.dumps(released)) == PublishedPolicy()
    with pytest.raises(UserError, match="newer release"):
        PublishedPolicy.from_text(json.dumps({"version": 4}))
