"""Workloads that an operator manages, against a cluster that is a dictionary."""

import pytest

from node_topology.audit import Snapshot
from node_topology.rebalance.mover import carry_out
from node_topology.rebalance.plan import Planner
from node_topology.rebalance.safety import Unsafe
from tests.audit.build import REQUIRED, control_plane, pod, siblings, worker

DATABASE = "/apis/postgresql.cnpg.io/v1/namespaces/default/clusters/db"
APPS = "/apis/apps/v1/namespaces/default"


class Objects:
    """It takes patches and forgets them, as if an operator had undone each at once."""

    def __init__(self, pods, by_path):
        self.pods, self.by_path = pods, by_path

    def find(self, path):
        return self.by_path.get(path)

    def items(self, path, labels=""):
        return self.pods if path.endswith("/pods") else []

    def dry_run(self, path, body):
        assert "nodeName" not in body["spec"]

    def patch(self, path, body):
        return self.by_path[path]

    def plan(self):
        planner = Planner(self, Snapshot.from_objects([control_plane(), worker(), *self.pods]))
        return list(planner.moves()), [left.reason for left in planner.left()]


def running(item, api_version="apps/v1"):
    item["metadata"]["uid"] = item["metadata"]["name"]
    item["metadata"]["ownerReferences"][0]["apiVersion"] = api_version
    item["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    return item


def controller(kind, name, spec, above=None):
    owners = [{"apiVersion": above[0], "kind": above[1], "name": "web", "controller": True}] if above else []
    metadata = {"name": name, "namespace": "default", "uid": name, "ownerReferences": owners}
    metadata |= {"generation": 1, "resourceVersion": "1"}
    status = {"observedGeneration": 1, "updatedReplicas": 1}
    return {"kind": kind, "metadata": metadata, "spec": spec, "status": status}


def database(*roles):
    labels = (
        {"cnpg.io/podRole": "instance", **({"cnpg.io/instanceRole": role} if role else {})} for role in roles
    )
    pods = [
        running(pod(f"db-{n}", labels=each, owner="Cluster"), "postgresql.cnpg.io/v1")
        for n, each in enumerate(labels)
    ]
    return Objects(pods, {DATABASE: controller("Cluster", "db", {"instances": len(roles)})})


def deployment(operator=None, **more):
    spec = {"replicas": 1, "template": {"metadata": {}, "spec": {}}}
    return Objects(
        [running(pod("web-1a-x", labels={"pod-template-hash": "1a"}, **more))],
        {
            f"{APPS}/replicasets/web-1a": controller("ReplicaSet", "web-1a", spec, ("apps/v1", "Deployment")),
            f"{APPS}/deployments/web": controller("Deployment", "web", spec, operator),
        },
    )


def test_a_database_replica_moves_but_not_its_primary_nor_an_instance_with_no_role():
    moves, left = database("primary", "replica", None).plan()
    assert [(move.pod.name, move.method) for move in moves] == [("db-1", "evict")]
    assert ["primary" in reason for reason in left] == [True, True]


def test_a_single_llm_replica_is_restarted_through_its_model():
    cluster = deployment(("serving.kserve.io/v1alpha2", "LLMInferenceService"))
    cluster.pods[0]["metadata"]["labels"]["llm-d.ai/role"] = "both"
    (move,), _ = cluster.plan()
    patches = {}
    cluster.get, cluster.patch = cluster.find, patches.__setitem__
    carry_out(cluster, move, timeout=0)
    ((path, patch),) = patches.items()
    assert path == "/apis/serving.kserve.io/v1alpha2/namespaces/default/llminferenceservices/web"
    assert list(patch["spec"]["annotations"]) == ["kubectl.kubernetes.io/restartedAt"]


def test_a_single_router_is_left_since_kserve_would_undo_the_restart():
    moves, left = deployment(("serving.kserve.io/v1alpha2", "LLMInferenceService")).plan()
    assert (moves, "KServe undoes" in left[0]) == ([], True)


def test_a_restart_that_an_operator_undoes_is_given_up():
    cluster = deployment(("example.com/v1", "Shop"))
    (move,), _ = cluster.plan()
    with pytest.raises(Unsafe, match="undid its restart"):
        carry_out(cluster, move, timeout=60)


@pytest.mark.parametrize(("by_revision", "moved"), [(False, 0), (True, 1)])
def test_a_rollouts_new_pod_must_reach_its_nodes_while_the_old_one_runs(by_revision, moved):
    term = {**siblings("web-1a", "kubernetes.io/os"), "matchLabelKeys": ["pod-template-hash"] * by_revision}
    cluster = deployment(affinity={"podAntiAffinity": {REQUIRED: [term]}})
    moves, left = cluster.plan()
    assert (len(moves), len(left)) == (moved, 1 - moved)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"owner": "Job"}, "ends by itself"),
        ({"owner": "Shop"}, "not known to create it again"),
        ({"owner": "StatefulSet"}, "is gone"),
        ({"owner": "StatefulSet", "labels": {"leaderworkerset.sigs.k8s.io/name": "web"}}, "as a whole"),
    ],
)
def test_other_controllers(options, reason):
    moves, left = Objects([running(pod(**options))], {}).plan()
    assert (moves, reason in left[0]) == ([], True)


@pytest.mark.parametrize(
    ("annotations", "moved"),
    [
        ({"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}, False),
        ({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}, False),
        ({"karpenter.sh/do-not-disrupt": "true"}, False),
        ({"karpenter.sh/do-not-evict": "true"}, False),
        (
            {
                "karpenter.sh/do-not-disrupt": "false",
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
            },
            True,
        ),
    ],
)
def test_a_do_not_evict_mark_is_honoured_even_on_our_own_pods(annotations, moved):
    cluster = database("primary", "replica")
    cluster.pods[1]["metadata"]["annotations"] = annotations
    moves, left = cluster.plan()
    assert (bool(moves), any(next(iter(annotations)) in reason for reason in left)) == (moved, not moved)


@pytest.mark.parametrize(
    ("metadata", "moved"),
    [
        ({}, False),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, True),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "a, tmp"}}, True),
        ({"labels": {"pod-template-hash": "1a", "control-plane": "envoy-gateway"}}, True),
    ],
)
def test_only_an_empty_dir_that_is_ours_or_marked_safe_may_be_lost(metadata, moved):
    cluster = deployment(volumes=[{"name": "tmp", "emptyDir": {}}])
    cluster.pods[0]["metadata"].update(metadata)
    moves, left = cluster.plan()
    assert (len(moves), ["emptyDir tmp" in reason for reason in left]) == (moved, [True] * (not moved))
