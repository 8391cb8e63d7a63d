"""The policy's pod specs on the real API server and scheduler: what counts is where the pods land."""

import dataclasses
import itertools
from collections import Counter

import pytest

from node_topology import settings
from node_topology.kube.objects import condition
from node_topology.nodes import labelling
from node_topology.nodes.published import Layout
from node_topology.policy import TopologyPolicy
from node_topology.sandbox.shapes import SHAPES, node
from node_topology.workloads import Workload
from tests.distributions import ROWS, row_node
from tests.random_policies import WORKLOADS, policies
from tests.reference import CONTROL_PLANE

pytestmark = pytest.mark.sandbox

PODS = "/api/v1/namespaces/default/pods"
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
ZONE = "topology.kubernetes.io/zone"
SERVER = node("cp", cpu=8, labels={CONTROL_PLANE: ""})
WORKERS = [
    node("w1", labels={"disk": "ssd", "gen": "3", ZONE: "a"}),
    node("w2", labels={"disk": "hdd", "gen": "5", ZONE: "a", "new": ""}),
    node("w3", labels={"disk": "hdd", "gen": "4", ZONE: "b"}),
]
_names = (f"p{number}" for number in itertools.count())


class Scene:
    def __init__(self, cluster, eventually):
        self.cluster, self.eventually = cluster, eventually

    def set(self, nodes, **config):
        self.cluster.delete(PODS, {"gracePeriodSeconds": 0})
        self.cluster.delete("/api/v1/nodes")
        for one in nodes:
            self.cluster.create("/api/v1/nodes", one)
        self.policy = TopologyPolicy.from_settings(
            settings.load({"models": [{"name": "m", "model": "a/b"}], **config})
        )
        labelling.apply(self.cluster, self.policy.published(), self.policy.node_marks(), "both")
        self.priorities(self.policy)
        # The scheduler learns of nodes by itself. Once it can bind to each as it is now, it has.
        for one in self.cluster.items("/api/v1/nodes"):
            name = one["metadata"]["name"]
            self.cluster.patch(
                f"/api/v1/nodes/{name}", {"metadata": {"labels": {"seen": (mark := next(_names))}}}
            )
        probe = self.create(
            {"nodeSelector": {"seen": mark}, "tolerations": [{"operator": "Exists"}]}, "0", {}
        )
        self.eventually(lambda: self.cluster.get(probe)["spec"].get("nodeName"))

    def priorities(self, policy):
        for fields in policy.priority_classes().values():
            name = fields.pop("name")
            self.cluster.apply(
                f"{CLASSES}/{name}",
                {
                    "apiVersion": "scheduling.k8s.io/v1",
                    "kind": "PriorityClass",
                    "metadata": {"name": name},
                    **fields,
                },
            )

    def create(self, placement, cpu, labels, query=""):
        name, containers = (
            next(_names),
            [{"name": "c", "image": "x", "resources": {"requests": {"cpu": cpu}}}],
        )
        self.cluster.create(
            PODS + query,
            {"metadata": {"name": name, "labels": labels}, "spec": {**placement, "containers": containers}},
        )
        return f"{PODS}/{name}"

    def land(self, node_class="inference", cpu="100m", labels=None):
        """The node that a new pod gets, or None. With no class, it is somebody else's pod."""
        labels = labels or {"app": node_class or "other"}
        workload = Workload(
            "m" if node_class == "inference" else "keycloak", node_class, labels, scalable=True
        )
        self.last = self.create(self.policy.placement(workload) if node_class else {}, cpu, labels)
        self.eventually(lambda: condition(self.cluster.get(self.last), "PodScheduled"))
        return self.cluster.get(self.last)["spec"].get("nodeName")


@pytest.fixture
def scene(bare_sandbox, eventually):
    with bare_sandbox.cluster() as cluster:
        yield Scene(cluster, eventually)


def term(operator, key, *values):
    return {"match_expressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row[2] == "platform"])
def test_platform_pods_reach_each_distributions_nodes_and_models_do_not(scene, name):
    scene.set([row_node(name), node("worker", cpu=128), row_node("windows")])
    assert (scene.land("platform"), scene.land("inference")) == (name, "worker")


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ({"node_selector": {"disk": "ssd"}}, "w1"),
        ({"node_affinity": {"required": [term("In", "gen", 4, 9)]}}, "w3"),
        ({"node_affinity": {"required": [term("NotIn", "gen", 3, 4)]}}, "w2"),
        ({"node_affinity": {"required": [term("Exists", "new")]}}, "w2"),
        (
            {"node_affinity": {"required": [term("DoesNotExist", "new")]}, "node_selector": {"disk": "hdd"}},
            "w3",
        ),
        ({"node_affinity": {"required": [term("Gt", "gen", 4)]}}, "w2"),
        ({"node_affinity": {"required": [term("Lt", "gen", 4)]}}, "w1"),
        ({"node_affinity": {"preferred": [term("In", "gen", 4)]}}, "w3"),
        ({"node_affinity": {"required": [term("Exists", CONTROL_PLANE)]}}, "cp"),
        ({"node_affinity": {"required": [term("Exists", CONTROL_PLANE)]}, "enforcement": "strict"}, None),
    ],
)
def test_node_terms(scene, override, expected):
    scene.set([SERVER, *WORKERS], topology={"overrides": {"m": override}})
    assert {scene.land() for _ in range(2)} == {expected}


def test_required_terms_of_the_class_and_the_override_narrow_each_other(scene):
    either = {"node_affinity": {"required": [term("In", "gen", 3), term("In", "gen", 4)]}}
    hdd = {"node_affinity": {"required": [term("In", "disk", "hdd")]}}
    scene.set([SERVER, *WORKERS], topology={"inference": either, "overrides": {"m": hdd}})
    assert {scene.land() for _ in range(4)} == {"w3"}


@pytest.mark.parametrize(
    ("mode", "overflow", "other"), [("soft", "w", "w"), ("strict", None, "w"), ("dedicated", None, None)]
)
def test_enforcement_decides_what_happens_when_the_platform_node_is_full(scene, mode, overflow, other):
    scene.set([SERVER, node("w")], topology={"enforcement": mode})
    assert (scene.land("platform", "7"), scene.land("platform", "7")) == ("cp", overflow)
    assert (scene.land(None, "7"), scene.land("inference", "7")) == (other, "w")


def test_bounded_places_every_pod_of_a_large_cluster_and_spills_onto_the_fallback_nodes(scene):
    scene.set([SERVER, *(node(f"w{number}") for number in range(300))], topology={"enforcement": "bounded"})
    assert {scene.land("platform") for _ in range(20)} == {"cp"}
    fallback = {
        one["metadata"]["name"]
        for one in scene.cluster.items("/api/v1/nodes", labels="node-topology/fallback")
    }
    assert {scene.land("platform", "7") for _ in range(20)} <= fallback and len(fallback) == 12


@pytest.mark.parametrize("effect", ["NoSchedule", "PreferNoSchedule", "NoExecute"])
def test_a_toleration_opens_a_tainted_platform_node(scene, effect):
    nodes = [node("cp", labels={CONTROL_PLANE: ""}, taints=[f"odd=1:{effect}"]), node("w")]
    scene.set(nodes)
    assert scene.land("platform") == "w"
    seconds = {"toleration_seconds": 60} if effect == "NoExecute" else {}
    scene.set(
        nodes,
        topology={"platform": {"tolerations": [{"key": "odd", "value": 1, "effect": effect, **seconds}]}},
    )
    assert scene.land("platform") == "cp"


def test_a_classs_extra_labels_and_taints(scene):
    rules = {
        "nodes": ["w1"],
        "labels": {"tier": "ai"},
        "taints": [{"key": "ai"}],
        "pod_node_selector": {"tier": "ai"},
    }
    scene.set([SERVER, WORKERS[0]], topology={"inference": rules})
    assert (scene.land("inference"), scene.land(None)) == ("w1", "cp")


def test_pod_affinity_and_anti_affinity(scene):
    near = {"pod_affinity": {"required": [{"match_labels": {"app": "cache"}}]}}
    scene.set([SERVER, *WORKERS], topology={"inference": near})
    scene.create({"nodeName": "w3"}, "30", {"app": "cache"})
    scene.land(None)
    assert {scene.land() for _ in range(3)} == {"w3"}
    scene.set(
        [SERVER, *WORKERS],
        topology={"enforcement": "strict", "inference": {"pod_anti_affinity": {"required": [{}]}}},
    )
    assert Counter(scene.land() for _ in range(4)) == {"w1": 1, "w2": 1, "w3": 1, None: 1}


@pytest.mark.parametrize(("key", "on_w3"), [("host", 2), ("zone", 3)])
def test_spread_ignores_nodes_that_the_pods_cannot_use(scene, key, on_w3):
    spread = {"topology_key": key, "max_skew": 1, "when_unsatisfiable": "DoNotSchedule"}
    scene.set([*SHAPES["kubeadm"][:1], *WORKERS], topology={"inference": {"spread": [spread]}})
    landed = Counter(scene.land() for _ in range(6))
    assert None not in landed and landed["w3"] == on_w3


@pytest.mark.parametrize("preempt", [False, True])
def test_the_platform_preempts_only_when_asked(scene, preempt):
    scene.set([node("only", cpu=8)], topology={"priority": {"enabled": True, "preempt": preempt}})
    assert scene.land("inference", "7") == "only"
    model = scene.last
    scene.land("platform", "7")
    if preempt:
        scene.eventually(lambda: scene.cluster.get(scene.last)["spec"].get("nodeName"))
        assert not scene.cluster.find(model)
    else:
        assert "preemptionPolicy=Never" in condition(scene.cluster.get(scene.last), "PodScheduled")["message"]
        assert scene.cluster.find(model)


def test_high_availability_does_not_outvote_a_single_platform_node(scene):
    scene.set([SERVER, *WORKERS], high_availability=True)
    layout = dataclasses.replace(scene.policy.layout, several_platform_nodes=False)
    scene.policy = dataclasses.replace(scene.policy, layout=layout)
    assert [scene.land("platform") for _ in range(2)] == ["cp", "cp"]


def test_replicas_take_different_zones_and_stay_on_their_class(scene):
    servers = [
        node(f"cp-{zone}{n}", cpu=cpu, labels={CONTROL_PLANE: "", ZONE: zone})
        for zone, cpu in (("a", 64), ("b", 2))
        for n in (1, 2)
    ]
    scene.set([*servers, node("w", labels={ZONE: "c"})], high_availability=True)
    scene.policy = dataclasses.replace(scene.policy, layout=Layout(several_platform_zones=True))
    assert [scene.land("platform", "1")[:4] for _ in range(2)] == ["cp-a", "cp-b"]


def test_a_models_replicas_take_different_nodes(scene):
    scene.set([*SHAPES["kubeadm"][:1], node("large", cpu=256), node("small", cpu=8)], high_availability=True)
    assert [scene.land(cpu="4") for _ in range(3)] == ["large", "small", "large"]


def test_the_api_server_accepts_whatever_a_valid_policy_gives(scene):
    scene.set([SERVER, *WORKERS])
    strict, accepted = "?dryRun=All&fieldValidation=Strict", 0
    for policy in policies(100):
        scene.priorities(policy)
        for marks in policy.node_marks().values():
            body = {"metadata": {"name": "n", "labels": marks["labels"]}, "spec": {"taints": marks["taints"]}}
            scene.cluster.create("/api/v1/nodes" + strict, body)
        for enabled, workload in itertools.product((True, False), WORKLOADS):
            placement = dataclasses.replace(policy, enabled=enabled).placement(workload)
            accepted += bool(
                scene.create(placement, "1", {**workload.labels, "pod-template-hash": "x"}, strict)
            )
    assert accepted == 1200
