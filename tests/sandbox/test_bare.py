"""The control plane with the kubelet and volume stand-ins."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from node_topology.kube.cluster import ApiError
from node_topology.kube.objects import holds
from node_topology.sandbox import shapes
from node_topology.sandbox.folder import Folder
from node_topology.sandbox.standins.kubelet import HOLD_ANNOTATION

pytestmark = pytest.mark.sandbox
PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def cluster(bare_sandbox):
    with bare_sandbox.cluster() as client:
        yield client


def add_pod(cluster, name, annotations=None, **spec):
    metadata = {"name": name, "labels": {"app": name}, "annotations": annotations}
    cluster.create(
        PODS, {"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}], **spec}}
    )
    return lambda: (pod := cluster.get(f"{PODS}/{name}")) and holds(pod, "Ready") and pod


def test_a_late_node_runs_pods_and_takes_them_along_when_it_goes(cluster, eventually):
    ready = add_pod(cluster, "late", nodeSelector={"pool": "late"})
    cluster.create("/api/v1/nodes", shapes.node("late-1", labels={"pool": "late"}))
    assert eventually(ready)["spec"]["nodeName"] == "late-1"
    cluster.delete("/api/v1/nodes/late-1")
    eventually(lambda: not cluster.find(f"{PODS}/late"))


def test_a_pod_starts_only_on_a_ready_node_and_when_not_held(cluster, eventually):
    node = shapes.node("down-1", taints=["down:NoSchedule"])
    node["status"]["conditions"][0]["status"] = "False"
    cluster.create("/api/v1/nodes", node)
    waiting = add_pod(cluster, "waiting", nodeName="down-1")
    held = add_pod(cluster, "held", {HOLD_ANNOTATION: "true"}, nodeName="worker-1")
    eventually(add_pod(cluster, "after-both"))
    assert not waiting() and not held()
    cluster.patch(
        "/api/v1/nodes/down-1/status", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    )
    eventually(waiting)


def test_a_job_finishes(bare_sandbox, cluster, eventually):
    bare_sandbox.run("kubectl", "create", "job", "hook", "--image=a")
    eventually(lambda: holds(cluster.get("/apis/batch/v1/namespaces/default/jobs/hook"), "Complete"))


def test_a_budget_holds_an_eviction(bare_sandbox, cluster, eventually):
    eventually(add_pod(cluster, "guarded"))
    bare_sandbox.run("kubectl", "create", "pdb", "guard", "--selector=app=guarded", "--min-available=1")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "guarded"}}
    with pytest.raises(ApiError) as refusal:
        cluster.create(f"{PODS}/guarded/eviction", eviction)
    assert refusal.value.status == 429
    bare_sandbox.run("kubectl", "delete", "pdb", "guard")
    cluster.create(f"{PODS}/guarded/eviction", eviction)
    eventually(lambda: not cluster.find(f"{PODS}/guarded"))


def test_a_volume_ties_pods_to_its_first_node_and_goes_with_its_claim(cluster, eventually):
    claims = "/api/v1/namespaces/default/persistentvolumeclaims"
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create(claims, {"metadata": {"name": "data"}, "spec": spec})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    names = ("first", "second", "third")
    nodes = {eventually(add_pod(cluster, name, volumes=volumes))["spec"]["nodeName"] for name in names}
    assert len(nodes) == 1
    for path in (*(f"{PODS}/{name}" for name in names), f"{claims}/data"):
        cluster.delete(path)
    eventually(lambda: not list(cluster.items("/api/v1/persistentvolumes")))


def test_the_api_server_cannot_dial_a_pod(cluster, eventually):
    eventually(add_pod(cluster, "dialled"))
    with pytest.raises(ApiError, match="nowhere"):
        cluster.get(f"{PODS}/dialled:80/proxy/")


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads Linux's socket tables")
def test_every_socket_is_on_loopback_and_one_listens(bare_sandbox):
    group, inodes = Folder(bare_sandbox.directory).group(), set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(process.name)) == group:
                for descriptor in (process / "fd").iterdir():
                    with suppress(OSError):
                        inodes.add(os.readlink(descriptor))
    tables = [path for name in ("tcp", "tcp6", "udp", "udp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    ours = [row for row in rows if f"socket:[{row[9]}]" in inodes]
    loopback, listening = "0100007F", "0A"
    assert {row[1].partition(":")[0] for row in ours} == {loopback}
    assert {row[2].partition(":")[0] for row in ours if row[3] != listening} == {loopback}
    assert [row[3] for row in ours].count(listening) == 1
