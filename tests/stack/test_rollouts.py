"""Waiting ends a rollout that Kubernetes' own Deployment controller would leave unfinished."""

import pytest

from node_topology.install.rollouts import DESIRED_REPLICAS
from node_topology.install.waiting import Awaited, Outcome, PodGroup, Waiter
from node_topology.kube.kinds import DEPLOYMENT, REPLICA_SET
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
        assert Waiter(cluster).wait([awaited]) == Outcome([], [])


def observed(cluster, path, patch):
    """The status, once the controller has seen the patch."""
    cluster.patch(path, patch)
    live = cluster.get(path)
    return live["status"]["observedGeneration"] == live["metadata"]["generation"] and live["status"]
