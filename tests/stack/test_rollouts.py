"""Waiting sees a rollout to its end, on Kubernetes' own Deployment controller and scheduler."""

import pytest

from node_topology.kube.kinds import DEPLOYMENT, POD, REPLICA_SET
from node_topology.kube.objects import node_of
from node_topology.readiness import delays, rollouts
from node_topology.readiness.waiting import DESIRED_REPLICAS, Awaited, Outcome, PodGroup, Waiter
from node_topology.sandbox.standins.kubelet import HOLD_ANNOTATION
from node_topology.serving.model_pods import REVISION_VARIABLE

pytestmark = pytest.mark.sandbox


def template(name, revision):
    container = {"name": "main", "image": "none", "env": [{"name": REVISION_VARIABLE, "value": revision}]}
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}


@pytest.mark.parametrize("name", ["model", "controller"])
def test_a_rollout_that_was_scaled_down_half_way_is_finished(bare_sandbox, eventually, name):
    path = DEPLOYMENT.path("default", name)
    with bare_sandbox.cluster() as cluster:
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template(name, "old")}
        cluster.create(DEPLOYMENT.path("default"), {"metadata": {"name": name}, "spec": spec})
        eventually(lambda: cluster.get(path)["status"].get("readyReplicas"))
        # What is left when two replicas become one just after the first old pod has been stopped.
        [old] = cluster.items(REPLICA_SET.path("default"), labels=f"app={name}")
        stale = {"metadata": {"annotations": {DESIRED_REPLICAS: "2"}}}
        cluster.patch(REPLICA_SET.path("default", old["metadata"]["name"]), stale)
        # One round of the controller, so that it has heard of that annotation.
        eventually(lambda: observed(cluster, path, {"spec": {"minReadySeconds": 1}}))
        status = eventually(lambda: observed(cluster, path, {"spec": {"template": template(name, "new")}}))
        assert not status.get("updatedReplicas")

        pods = (PodGroup("default", {"app": name}, 1, "new"),)
        awaited = Awaited(name, 60, groups=pods) if name == "model" else Awaited(name, 60, path)
        delay = Waiter(cluster).delay(awaited)
        assert delay.final and not cluster.get(path)["status"].get("updatedReplicas")
        if name == "model":
            rollouts.stop_first(cluster, awaited)
        else:
            bare_sandbox.run(*delay.reason.split("`")[1].split())
        assert Waiter(cluster).wait([awaited]) == Outcome([], [])


def test_a_pod_with_no_room_is_waited_for_while_the_first_new_one_starts(
    bare_sandbox, eventually, monkeypatch
):
    def filling(revision):
        made = template("pair", revision)
        made["spec"]["containers"][0]["resources"] = {"requests": {"memory": "120Gi"}}
        made["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "worker-1"}
        return made

    def pods():
        return list(cluster.items(POD.path("default"), labels="app=pair"))

    def one_old_one_starting_one_pending():
        found = pods()
        bound = [HOLD_ANNOTATION in pod["metadata"].get("annotations", {}) for pod in found if node_of(pod)]
        return sorted(bound) == [False, True] and any(map(delays.refusal, found))

    path = DEPLOYMENT.path("default", "pair")
    awaited = Awaited("pair", 60, path)
    with bare_sandbox.cluster() as cluster:
        spec = {"replicas": 2, "selector": {"matchLabels": {"app": "pair"}}, "template": filling("old")}
        spec["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}
        cluster.create(DEPLOYMENT.path("default"), {"metadata": {"name": "pair"}, "spec": spec})
        eventually(lambda: cluster.get(path)["status"].get("readyReplicas") == 2)
        slow = filling("new")
        slow["metadata"]["annotations"] = {HOLD_ANNOTATION: "true"}
        cluster.patch(path, {"spec": {"template": slow}})
        eventually(one_old_one_starting_one_pending)
        with monkeypatch.context() as later:
            later.setattr(delays, "GRACE_SECONDS", -1)
            assert not Waiter(cluster).delay(awaited).final

        for pod in pods():
            started = {"metadata": {"annotations": {HOLD_ANNOTATION: None}}}
            cluster.patch(POD.path("default", pod["metadata"]["name"]), started)
        assert Waiter(cluster).wait([awaited]) == Outcome([], [])


def observed(cluster, path, patch):
    """The status, once the controller has seen the patch."""
    cluster.patch(path, patch)
    live = cluster.get(path)
    return live["status"]["observedGeneration"] == live["metadata"]["generation"] and live["status"]
