"""High availability and the enforcement modes, changed in place on one stack. The tests run in order."""

from collections import defaultdict

import pytest

from node_topology.kube.cluster import ApiError
from node_topology.sandbox.shapes import SHAPES, node
from tests.reference import BASE, REQUIRED

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]

# Untainted and smaller than the workers, so that only the policy keeps pods on the control plane.
NODES = [*SHAPES["kubeadm-untainted"], node("worker-4", taints=["theirs=x:PreferNoSchedule"])]
UNTOUCHED = {one["metadata"]["name"]: [taint["key"] for taint in one["spec"]["taints"]] for one in NODES}
SINGLE = {
    "metallb-controller",
    "kserve-controller-manager",
    "qwen-kserve",
    "smol-predictor",
}


def config(mode, **more):
    topology = {"enforcement": mode, "priority": {"enabled": True}}
    return {**BASE, "high_availability": True, "topology": topology, **more}


@pytest.fixture(scope="module")
def project(new_project):
    made = new_project(nodes=NODES, admission_policies=True)
    made.up(config("soft"))
    return made


def nodes_by_workload(project):
    found = defaultdict(list)
    for pod in project.pods():
        metadata = pod["metadata"]
        owner = metadata["ownerReferences"][0]["name"].removesuffix(
            f"-{metadata['labels'].get('pod-template-hash')}"
        )
        found[owner].append(pod["node"])
    return found


def all_placed(project):
    classes, pods = project.classes(), project.pods()
    return len(pods) == 28 and all(classes.get(pod["node"]) == pod["identity"].node_class for pod in pods)


def apart(project):
    return all(
        len(set(nodes)) == (1 if name in SINGLE else 2) for name, nodes in nodes_by_workload(project).items()
    )


def refusals(project):
    """Each time that a pod was turned away by a taint or a required term."""
    events = project.cluster.items(
        "/api/v1/events", fields="reason=FailedScheduling,involvedObject.name!=scheduler-probe"
    )
    return [
        (one["involvedObject"]["name"], one["message"])
        for one in events
        if "affinity" in one["message"] or "taint" in one["message"]
    ]


def test_replicas_are_apart_on_platform_nodes_and_outrank_models(project):
    assert all_placed(project) and apart(project), nodes_by_workload(project)
    (model,), (keycloak, _) = project.pods("qwen"), project.pods("keycloak")
    assert keycloak["spec"]["priority"] > model["spec"]["priority"] > 0
    assert keycloak["spec"]["preemptionPolicy"] == model["spec"]["preemptionPolicy"] == "Never"


def test_dedicated_names_who_is_shut_out_and_then_taints(project, eventually):
    pod = {"nodeName": "worker-2", "containers": [{"name": "c", "image": "x"}]}
    project.cluster.create("/api/v1/namespaces/default/pods", {"metadata": {"name": "batch"}, "spec": pod})
    lasting = project.lasting()
    done = project.up(config("dedicated"))
    assert "off their nodes once their pods restart: Pod default/batch\n" in done.text
    assert {op for ops in done.steps.values() for op in ops} == {"update"}
    assert project.taints() == {
        name: keys + ["workload-class"] * name.startswith("w") for name, keys in UNTOUCHED.items()
    }
    eventually(lambda: all_placed(project) and apart(project))
    assert all(
        (REQUIRED in pod["terms"]) == (pod["identity"].component != "postgresql") for pod in project.pods()
    )
    speakers = project.cluster.items("/api/v1/pods", labels="app.kubernetes.io/component=speaker")
    assert {pod["spec"]["nodeName"] for pod in speakers} == set(UNTOUCHED)
    assert project.lasting() == lasting
    assert refusals(project) == []


def test_a_node_that_joins_is_marked_at_once_and_leaves_up_nothing_to_do(project, eventually):
    def tainted():
        return project.cluster.create("/api/v1/nodes?dryRun=All", node("joined"))["spec"].get("taints")

    eventually(tainted)
    project.cluster.create("/api/v1/nodes", node("joined"))
    assert (project.classes()["joined"], project.taints()["joined"]) == ("inference", ["workload-class"])
    assert project.planned() == {}
    project.cluster.delete("/api/v1/nodes/joined")


def test_from_dedicated_straight_to_off_nothing_is_ever_pending(project, eventually):
    lasting = project.lasting()
    project.up(config("dedicated", node_topology_enabled=False, high_availability=False))
    assert project.taints() == UNTOUCHED and set(project.classes().values()) == {None}
    eventually(lambda: all(pod["node"] and not pod["terms"] for pod in project.pods()))
    assert refusals(project) == []
    assert project.lasting() == lasting  # the database keeps its second volume


def test_from_off_to_strict_and_then_a_drain_finishes(project, eventually):
    project.up(config("strict"))
    eventually(lambda: all_placed(project))
    assert project.taints() == UNTOUCHED
    assert refusals(project) == []

    cluster = project.cluster
    drained = next(
        pod["node"]
        for pod in project.pods("keycloak")
        if pod["node"] not in nodes_by_workload(project)["keycloak-db"][1:]
    )
    cluster.patch(f"/api/v1/nodes/{drained}", {"spec": {"unschedulable": True}})

    def emptied():
        left = [pod["metadata"] for pod in project.pods() if pod["node"] == drained]
        for one in left:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": one["name"]}}
            try:
                cluster.create(f"/api/v1/namespaces/{one['namespace']}/pods/{one['name']}/eviction", eviction)
            except ApiError as error:
                assert error.status in (404, 429)
        return not left

    budgets = list(cluster.items("/apis/policy/v1/poddisruptionbudgets"))
    assert len(budgets) >= 10 and all(
        one["status"]["expectedPods"] for one in budgets if "db" not in one["metadata"]["name"]
    )
    eventually(emptied)
    # The database's volume is tied to the node. Everything else finds another.
    eventually(
        lambda: all(pod["node"] for pod in project.pods() if pod["identity"].component != "postgresql")
    )
    assert {pod["node"][:2] for pod in project.pods("keycloak")} == {"cp"}
