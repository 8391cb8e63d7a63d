"""`rebalance` and `status` as commands, on the real scheduler and controllers."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from benchmarks.clusters import Scenario
from benchmarks.placement_accuracy import run
from benchmarks.stage import COLLECTIONS, NODES, PODS, Stage, is_ready
from node_topology.audit import pod_faults, summarise
from node_topology.errors import UserError
from node_topology.kube.cluster import ApiError
from node_topology.kube.kinds import NAMESPACE, QUOTA
from node_topology.names import PREDICTOR_LABEL
from node_topology.nodes import published
from node_topology.policy import TopologyPolicy
from node_topology.rebalance import Goal, free_node, rebalance, run as loop
from node_topology.rebalance.freeing import FREEING_LABEL
from node_topology.rebalance.safety import MISSED_ANNOTATION
from node_topology.sandbox.standins.kubelet import HOLD_ANNOTATION
from node_topology.settings import Topology
from node_topology.workloads import Workload
from tests.audit.build import PREFERRED, REQUIRED, control_plane, siblings, spec, worker

pytestmark = pytest.mark.sandbox

COMMAND = (sys.executable, "-m", "node_topology")


@pytest.fixture(scope="module")
def stage(bare_sandbox):
    with bare_sandbox.cluster() as cluster:
        yield Stage(cluster)


@pytest.fixture
def strays(stage):
    """Makes the objects while the platform nodes are cordoned."""
    with ExitStack() as stack:

        def play(*objects, nodes=None, away=None):
            nodes = nodes or [control_plane(), worker(), worker("w2")]
            names = [node["metadata"]["name"] for node in nodes]
            away = [name for name in names if name.startswith("cp")] if away is None else away
            stack.enter_context(stage.playing(Scenario(nodes, away, list(objects), {}, [])))

        yield play


@pytest.fixture
def command(bare_sandbox):
    def run_it(*arguments):
        result = bare_sandbox.run(*COMMAND, *arguments, check=False)
        assert "Traceback" not in result.stderr
        return result.returncode, json.loads(
            result.stdout
        ) if "json" in arguments else result.stdout + result.stderr

    return run_it


def workload(name, replicas, *, kind="Deployment", labels=None, top=None, node_class="platform", **more):
    template = {"metadata": {"labels": {"app": name, **(labels or {})}}, "spec": spec(node_class, **more)}
    body = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template,
        **(top or {}),
    }
    return {"kind": kind, "metadata": {"name": name}, "spec": body}


def budget(name, app, available):
    body = {"selector": {"matchLabels": {"app": app}}, "minAvailable": available}
    return {"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": body}


def refusal(cluster, pod):
    try:
        cluster.dry_run(PODS, pod)
    except ApiError as error:
        return str(error)
    return ""


def places(stage):
    return {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in stage.settled()}


def reasons(document):
    return {left["component"]: left["reason"] for left in document["left"]}


def test_plan_then_move_then_nothing(stage, strays, command):
    strays(
        workload("pair", 2),
        workload("lone", 1),
        workload("set", 2, kind="StatefulSet"),
        budget("pair", "pair", 1),
        budget("lone", "lone", 1),
    )
    before = places(stage)
    summary, warnings = summarise(stage.cluster)
    assert summary.splitlines()[0] == "0 of 5 pods placed, 5 strays."
    assert [("(movable)" in warning) for warning in warnings] == [True] * 5

    code, plan = command("rebalance", "--output", "json")
    methods = sorted((move["component"], move["method"], move["to"]) for move in plan["moves"])
    assert methods == [
        ("lone", "rollout", "cp"),
        *[("pair", "evict", "cp")] * 2,
        *[("set", "evict", "cp")] * 2,
    ]
    assert (code, places(stage)) == (1, before)

    code, text = command("rebalance", "--yes")
    assert (code, text.splitlines()[-1]) == (0, "Moved 5 pods. 5 of 5 pods placed.")
    after = places(stage)
    assert set(after.values()) == {"cp"}

    code, again = command("rebalance", "--yes", "--output", "json")
    assert (code, again["moves"], places(stage)) == (0, [], after)
    code, text = command("status")
    assert (code, "\x1b" in text) == (0, False)


def test_what_must_not_move_is_left_with_its_reason(stage, strays, command):
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "by-node",
        "resources": {"requests": {"storage": "1"}},
    }
    claims = {
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "podManagementPolicy": "Parallel",
    }
    strays(
        {"kind": "Pod", "metadata": {"name": "bare", "labels": {"app": "bare"}}, "spec": spec()},
        workload("single-set", 1, kind="StatefulSet"),
        workload("recreate", 1, top={"strategy": {"type": "Recreate"}}),
        workload("no-surge", 1, top={"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}),
        workload("database", 2, labels={"cnpg.io/instanceRole": "primary"}),
        workload("guarded", 2),
        budget("guarded", "guarded", 2),
        workload("twice", 2),
        budget("one", "twice", 0),
        budget("two", "twice", 0),
        workload("local", 2, kind="StatefulSet", top=claims),
        workload("host", 2, volumes=[{"name": "data", "hostPath": {"path": "/data"}}]),
        workload("large", 2, cpu=5),
        nodes=[control_plane(), worker(cpu=64)],
    )
    before = places(stage)
    code, done = command("rebalance", "--yes", "--output", "json")
    assert (code, done["moves"], places(stage)) == (1, [], before)
    expected = {
        "bare": "no controller",
        "single-set": "last ready replica",
        "recreate": "last ready replica",
        "no-surge": "last ready replica",
        "database": "primary",
        "guarded": "budget guarded allows no eviction",
        "twice": "both cover it",
        "local": "volume-bound",
        "host": "mounts /data",
        "large": "no-room",
    }
    assert {name: part for name, part in expected.items() if part in reasons(done)[name]} == expected


def test_the_plan_counts_its_own_moves(strays, command):
    rather_apart = {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": siblings("shy")}]}}
    strays(
        workload("apart", 2, cpu="100m", affinity={"podAntiAffinity": {REQUIRED: [siblings("apart")]}}),
        workload("big", 3, cpu="1500m"),
        workload("shy", 2, cpu="100m", affinity=rather_apart),
    )
    _, plan = command("rebalance", "--output", "json")
    _, done = command("rebalance", "--yes", "--output", "json")
    for document in (plan, done):
        assert [move["component"] for move in document["moves"]] == ["apart", "big", "big", "shy"]
        causes = {name: reason.partition(":")[0] for name, reason in reasons(document).items()}
        assert causes == {"apart": "kept-apart", "big": "no-room", "shy": "kept-apart"}
    assert {move["result"] for move in done["moves"]} == {"moved"}


def test_after_a_label_changes_one_move_makes_room_for_another(stage, strays):
    nodes = [worker("a", cpu=4), worker("b", cpu=8), control_plane("c", cpu=4)]
    strays(
        workload("gateway", 1, cpu=3),
        workload("model", 1, cpu=3, node_class="inference"),
        nodes=nodes,
        away=["b"],
    )
    for name, node_class in (("a", "platform"), ("c", "inference")):
        stage.cluster.patch(f"{NODES}/{name}", {"metadata": {"labels": {"workload-class": node_class}}})
    outcome = rebalance(stage.cluster)
    assert [(move.pod.labels["app"], move.to) for move in outcome.moves] == [("model", "b"), ("gateway", "a")]


def hold_new_pods(stage, name):
    """Changes what a ReplicaSet makes from now on. It has no Deployment, so nothing rolls."""
    patch = {"spec": {"template": {"metadata": {"annotations": {HOLD_ANNOTATION: "true"}}}}}
    stage.cluster.patch(f"{COLLECTIONS['ReplicaSet']}/{name}", patch)


def test_a_replacement_that_is_never_ready_stops_the_run(stage, strays, command):
    strays(workload("a", 2, kind="ReplicaSet"), workload("b", 2))
    hold_new_pods(stage, "a")
    code, done = command("rebalance", "--yes", "--timeout", "1", "--output", "json")
    assert (code, [move["result"] for move in done["moves"]]) == (1, ["unfinished"])
    assert "the run stopped" in reasons(done)["b"]
    assert "not every replica" in reasons(done)["a"]
    assert sum(map(is_ready, stage.pods())) == 3
    assert [(fault["fault"], fault["component"]) for fault in done["faults"]] == [("not-running", "a")]


def test_a_pod_whose_replacement_would_be_refused_stays(stage, strays, request, eventually):
    strays(workload("pair", 2), workload("lone", 1), workload("set", 2, kind="StatefulSet"))
    before, namespace = places(stage), NAMESPACE.path(name="default")

    def enforce(level):
        stage.cluster.patch(
            namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}
        )

    request.addfinalizer(lambda: enforce(None))
    enforce("restricted")
    eventually(lambda: not loop.preview(stage.cluster).moves)
    outcome = rebalance(stage.cluster)
    assert (outcome.moves, places(stage)) == ([], before)
    assert ["violates PodSecurity" in left.reason for left in outcome.left] == [True] * 5

    for kind, name in (("Deployment", "pair"), ("StatefulSet", "set")):
        stage.cluster.patch(f"{COLLECTIONS[kind]}/{name}", {"spec": {"replicas": 3}})

    def refused():
        return [(f.fault, f.name) for f in pod_faults(stage.cluster) if "violates PodSecurity" in f.detail]

    eventually(lambda: refused() == [("not-created", "pair"), ("not-created", "set")])


def test_a_full_quota_allows_an_eviction_but_no_second_copy(stage, strays, request, eventually):
    strays(workload("pair", 2), workload("lone", 1))
    quota = QUOTA.path("default", "full")
    request.addfinalizer(lambda: stage.cluster.delete(quota))

    def plan(pods):
        body = {
            "apiVersion": "v1",
            "kind": QUOTA.name,
            "metadata": {"name": "full"},
            "spec": {"hard": {"pods": pods}},
        }
        stage.cluster.apply(quota, body)
        status = {
            "hard": {"pods": pods},
            "used": {"pods": "3"},
        }  # the sandbox has no controller to count them
        stage.cluster.patch(f"{quota}/status", {"status": status})
        trial = {"metadata": {"name": "trial"}, "spec": spec()}
        eventually(lambda: f"limited: pods={pods}" in refusal(stage.cluster, trial))
        outcome = loop.preview(stage.cluster)
        assert all("exceeded quota" in left.reason for left in outcome.left)
        return [move.pod.labels["app"] for move in outcome.moves]

    assert (plan("3"), plan("2")) == (["pair", "pair"], [])


def test_stopping_half_way_is_harmless(stage, strays, bare_sandbox, eventually):
    strays(workload("a", 2, kind="ReplicaSet"))
    hold_new_pods(stage, "a")
    arguments = [*COMMAND, "rebalance", "--yes"]
    with subprocess.Popen(arguments, env=bare_sandbox.env(), stderr=subprocess.PIPE, text=True) as process:
        held = eventually(
            lambda: [p for p in stage.pods() if HOLD_ANNOTATION in p["metadata"].get("annotations", {})]
        )
        process.send_signal(signal.SIGINT)
        assert "Run this command again" in process.communicate()[1]
    assert rebalance(stage.cluster).moves == []  # the other pod is now the last ready replica

    release = {"metadata": {"annotations": {HOLD_ANNOTATION: None}}}
    stage.cluster.patch(f"{COLLECTIONS['ReplicaSet']}/a", {"spec": {"template": release}})
    stage.cluster.patch(f"{PODS}/{held[0]['metadata']['name']}", release)
    stage.settled()
    assert rebalance(stage.cluster).exit_code == 0


def test_a_move_that_misses_is_not_tried_again_by_the_next_run(stage, strays):
    strays(workload("a", 2, kind="ReplicaSet"))
    elsewhere = {"spec": {"template": {"spec": {"nodeSelector": {"workload-class": "inference"}}}}}
    stage.cluster.patch(f"{COLLECTIONS['ReplicaSet']}/a", elsewhere)  # running pods do not show this
    assert [move.result for move in rebalance(stage.cluster).moves] == ["missed"]
    again = rebalance(stage.cluster)
    assert again.moves == []
    assert any(MISSED_ANNOTATION in left.reason for left in again.left)


def test_moves_that_sampling_makes_miss_are_retried(stage, strays):
    nodes = [control_plane("cp-among-many", cpu=16), *(worker(f"many-{n}") for n in range(249))]
    strays(workload("a", 4), nodes=nodes)
    outcome = rebalance(stage.cluster)
    results = [move.result for move in outcome.moves]
    assert (outcome.exit_code, results.count("moved")) == (0, 4)
    assert 0 < results.count("missed") < 4 * loop.most_tries(250)


def test_with_the_right_to_read_only_nodes_and_pods(stage, strays, command, bare_sandbox, tmp_path):
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "by-node",
        "resources": {"requests": {"storage": "1"}},
    }
    strays(
        workload(
            "db",
            1,
            kind="StatefulSet",
            top={"volumeClaimTemplates": [{"metadata": {"name": "d"}, "spec": claim}]},
        )
    )
    config = json.loads(bare_sandbox.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "reader"
    (tmp_path / "reader").write_text(json.dumps(config))
    as_reader = ("--kubeconfig", str(tmp_path / "reader"))
    code, text = command("status", *as_reader)
    assert (code, "Ask for the right to list nodes" in text) == (2, True)

    bare_sandbox.run("kubectl", "create", "clusterrole", "reader", "--verb=list", "--resource=nodes,pods")
    bare_sandbox.run(
        "kubectl", "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader"
    )
    code, plan = command("rebalance", "--yes", *as_reader, "--output", "json")
    assert (code, plan["moves"], plan["faults"]) == (1, [], [])
    assert len(plan["notes"]) == 4 and all(note.startswith("You may not read") for note in plan["notes"])
    assert "which was not read" in plan["pods"][0]["detail"]
    assert "you may not read its controller" in plan["left"][0]["reason"]


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_what_kubectl_saves_gives_the_live_report(strays, command, bare_sandbox, tmp_path, output):
    strays(workload("a", 2), workload("large", 1, cpu=100))
    saved = bare_sandbox.run("kubectl", "get", "nodes,pods,pvc,pv,sc", "-A", "-o", output).stdout
    (tmp_path / "saved").write_text(saved)
    live = command("status", "--output", "json")
    assert [pod["cause"] for pod in live[1]["pods"]] == ["movable", "movable", "no-room"]
    assert command("status", "--output", "json", "--from", str(tmp_path / "saved")) == live


def test_a_share_of_the_random_clusters(stage):
    results = run(stage, range(8))
    assert results.causes.total() > 15
    assert results.moves.total() == results.moves["moved"] > 0
    assert [*results.misses, *results.pending_misses, *results.faults] == []


@pytest.fixture
def publish(stage):
    yield lambda policy: stage.cluster.apply(published.PATH, policy.published().config_map())
    stage.cluster.delete(published.PATH)


def placed_by(policy, name, replicas, node_class="platform", gpus=0):
    """A Deployment with the policy's own rules."""
    labels = {"app": name} | ({PREDICTOR_LABEL: name} if gpus else {})
    made = workload(name, replicas, labels=labels)
    pod = made["spec"]["template"]["spec"]
    pod |= policy.placement(Workload(name, node_class, labels, scalable=True, gpus=gpus))
    pod["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": gpus}
    return made


def nodes_of(stage, app):
    return sorted(p["spec"]["nodeName"] for p in stage.settled() if p["metadata"]["labels"]["app"] == app)


def test_replicas_that_a_drain_left_in_one_rack_are_parted(stage, strays, publish, command):
    layout = published.Layout(several_platform_racks=True)
    policy = TopologyPolicy(topology=Topology(rack_label="rack"), high_availability=True, layout=layout)
    publish(policy)
    nodes = [*(control_plane(name, labels={"rack": name[0]}) for name in ("a1", "a2", "b1")), worker()]
    guarded = (placed_by(policy, "guarded", 2), budget("guarded", "guarded", 2))
    strays(placed_by(policy, "pair", 2), *guarded, nodes=nodes, away=["b1", "w1"])
    code, plan = command("rebalance", "--output", "json")
    assert (code, [(move["to"], move["purpose"]) for move in plan["moves"]]) == (1, [("b1", "spread")])
    assert reasons(plan) == {
        "guarded": "it shares the rack a with a replica, but the disruption budget guarded allows no eviction"
    }
    assert [move.result for move in rebalance(stage.cluster).moves] == ["moved"]
    assert [name[0] for name in nodes_of(stage, "pair")] == ["a", "b"]
    assert rebalance(stage.cluster).moves == []


def test_replicas_on_one_node_are_parted_only_when_asked(stage, strays, publish):
    publish(policy := TopologyPolicy(high_availability=True))
    strays(
        placed_by(policy, "pair", 2),
        nodes=[control_plane("a"), control_plane("b"), worker()],
        away=["b", "w1"],
    )
    assert rebalance(stage.cluster).moves == []
    assert rebalance(stage.cluster, spread=True).exit_code == 0
    assert nodes_of(stage, "pair") == ["a", "b"]


def test_the_fewest_safe_moves_free_a_node(stage, strays, command):
    policy = TopologyPolicy()
    nodes = [control_plane(), *(worker(name, devices={"nvidia.com/gpu": 8}) for name in "abcd")]
    strays(nodes=nodes, away=[])
    for name, host, gpus in (
        ("x", "a", 1),
        ("y", "a", 1),
        ("fixed", "b", 1),
        ("one", "c", 4),
        ("big", "d", 7),
    ):
        made = placed_by(policy, name, 1, "inference", gpus)
        made["spec"] |= {"strategy": {"type": "Recreate"}} if name == "fixed" else {}
        for other in "abcd":
            stage.cluster.patch(f"{NODES}/{other}", {"spec": {"unschedulable": other != host}})
        stage.await_nodes(nodes)
        stage.add([made])
    # As a run that was killed leaves a node.
    stage.cluster.patch(f"{NODES}/a", {"metadata": {"labels": {FREEING_LABEL: "true"}}})
    for other in "bcd":
        stage.cluster.patch(f"{NODES}/{other}", {"spec": {"unschedulable": False}})

    before = places(stage)
    code, text = command("rebalance", "--free-node")
    assert text.splitlines()[-1] == "To free 8 GPUs on c with 1 move, run this again with --yes."
    assert (code, places(stage)) == (1, before)
    (left,) = loop.preview(stage.cluster, free=Goal("b")).left
    assert "last ready replica" in left.reason
    with pytest.raises(UserError, match="only 8 GPUs"):
        loop.preview(stage.cluster, free=Goal(gpus=9))

    code, text = command("rebalance", "--free-node", "--yes")
    assert (code, text.splitlines()[-1]) == (0, "Moved 1 pod. c has 8 GPUs free.")
    assert "c" not in places(stage).values()
    assert not any(node["spec"].get("unschedulable") for node in stage.cluster.items(NODES))
    assert free_node(stage.cluster, Goal("c")).moves == ()
