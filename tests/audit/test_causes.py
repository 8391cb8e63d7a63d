import pytest

from node_topology.names import HOSTNAME_LABEL, ZONE_LABEL
from tests.audit.build import (
    PREFERRED,
    REQUIRED,
    control_plane,
    finding,
    model,
    pod,
    report_of,
    siblings,
    worker,
)

APART = {"podAntiAffinity": {REQUIRED: [siblings()]}}
RATHER_APART = {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": siblings()}]}}
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def changed(node, **parts):
    return {**node, **parts}


def other(cpu, node="cp", **more):
    return pod("other-1", node, None, cpu=cpu, **more)


def on_port(item, **more):
    item["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80, **more}]
    return item


def claim(name="data", **spec):
    return {
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def volume(*hosts, labels=None):
    terms = [{"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": list(hosts)}]}]
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if hosts else {}
    return {"kind": "PersistentVolume", "metadata": {"name": "pv", "labels": labels}, "spec": spec}


def attached(limit, held):
    """A control plane that attaches `limit` volumes, and has the claim `held` attached."""
    driver = {"name": "disks", "allocatable": {"count": limit}}
    yield from (
        control_plane(),
        {"kind": "CSINode", "metadata": {"name": "cp"}, "spec": {"drivers": [driver]}},
    )
    yield other(1, volumes=[{"name": "a", "persistentVolumeClaim": {"claimName": held}}])
    for name in ("data", "theirs"):
        yield claim(name, volumeName=name)
        yield {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": {"csi": {"driver": "disks"}}}


def refused(words, **more):
    item = pod(node=None, **more)
    message = f"0/2 nodes are available: {words}. preemption: 0/2 nodes are available: 2 Insufficient cpu."
    item["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": message}]
    return item


def with_gpu(item):
    item["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 1}
    return item


def spread(when, skew=1, topology=HOSTNAME_LABEL):
    return [{**siblings(topology=topology), "maxSkew": skew, "whenUnsatisfiable": when}]


CASES = {
    "no term": (
        [control_plane(), pod(node_class=None, namespace="keycloak", labels={"app": "keycloak"})],
        ("no-rule", "no node affinity for the label workload-class"),
    ),
    "no label": (
        [control_plane(labels={"workload-class": "other"}), pod()],
        ("no-preferred-node", "workload-class=platform"),
    ),
    "cordoned": (
        [changed(control_plane(), spec={"unschedulable": True}), pod()],
        ("node-unavailable", "cp cordoned"),
    ),
    "not ready": (
        [control_plane(taints=["node.kubernetes.io/unreachable:NoSchedule"]), pod()],
        ("node-unavailable", "cp not ready"),
    ),
    "taint": ([control_plane(taints=["a=b:NoExecute"]), pod()], ("untolerated-taint", "a=b:NoExecute on cp")),
    "soft taint": ([control_plane(taints=["a:PreferNoSchedule"]), pod()], ("untolerated-taint", "w1 scores")),
    "selector": ([control_plane(), pod(nodeSelector={"disk": "ssd"})], ("other-constraint", "disk=ssd")),
    "host port": ([control_plane(), on_port(pod()), on_port(other(1))], ("other-constraint", "80/TCP")),
    "host port of another protocol": (
        [control_plane(), on_port(pod()), on_port(other(1), protocol="UDP")],
        ("movable", "cp"),
    ),
    "pod affinity": (
        [control_plane(), pod(affinity={"podAffinity": {REQUIRED: [siblings("other")]}}), other(1, "w1")],
        ("other-constraint", "its pod affinity"),
    ),
    "affinity for itself alone": (
        [control_plane(), pod(affinity={"podAffinity": {REQUIRED: [siblings()]}})],
        ("movable", "cp"),
    ),
    "gate": (
        [control_plane(), pod(node=None, schedulingGates=[{"name": "quota"}])],
        ("other-constraint", "quota"),
    ),
    "local volume": (
        [control_plane(), pod(volumes=DATA), claim(volumeName="pv"), volume("w1")],
        ("volume-bound", "tied to w1"),
    ),
    "zonal volume": (
        [
            control_plane(labels={ZONE_LABEL: "a"}),
            pod(volumes=DATA),
            claim(volumeName="pv"),
            volume(labels={ZONE_LABEL: "b__c"}),
        ],
        ("volume-bound", "tied to w1"),
    ),
    "network volume": (
        [control_plane(), pod(volumes=DATA), claim(volumeName="pv"), volume()],
        ("movable", "cp now"),
    ),
    "volume that was not saved": ([control_plane(), pod(volumes=DATA)], ("movable", "which was not read")),
    "claim that nothing will bind": (
        [
            control_plane(),
            pod(node=None, volumes=DATA),
            claim(storageClassName="gone"),
            {"kind": "StorageClass", "metadata": {"name": "standard"}, "provisioner": "any"},
        ],
        ("volume-bound", "is not bound"),
    ),
    "cpu": ([control_plane(), pod(), other("3501m")], ("no-room", "needs 500m CPU; cp has 499m CPU free")),
    "exactly enough": ([control_plane(), pod(), other("3500m")], ("movable", "cp")),
    "finished pods hold nothing": (
        [control_plane(), pod(), changed(other(4), status={"phase": "Succeeded"})],
        ("movable", "cp"),
    ),
    "pod count": ([control_plane(pods=1), pod(), other(1)], ("no-room", "1 pod slot")),
    "pending": ([control_plane(), pod(node=None, cpu=64)], ("no-room", "64 CPU")),
    "the node that came closest is blamed": (
        [control_plane(taints=["a:NoSchedule"]), control_plane("cp2"), other(4, "cp2"), pod()],
        ("no-room", "cp2"),
    ),
    "but not one that could never hold it": (
        [control_plane(taints=["a:NoSchedule"]), control_plane("cp2", cpu="100m"), pod()],
        ("untolerated-taint", "a:NoSchedule on cp"),
    ),
    "nor one that it does not select": (
        [
            changed(control_plane(labels={"disk": "ssd"}), spec={"unschedulable": True}),
            control_plane("cp2"),
            pod(nodeSelector={"disk": "ssd"}),
        ],
        ("node-unavailable", "that could hold it is available: cp cordoned"),
    ),
    "a gate comes before all else": (
        [pod(node=None, schedulingGates=[{"name": "quota"}])],
        ("other-constraint", "gate quota"),
    ),
    "a stray of another scheduler": (
        [control_plane(), pod(schedulerName="yunikorn")],
        ("other-constraint", "yunikorn"),
    ),
    "another scheduler that is silent": (
        [control_plane(), pod(node=None, schedulerName="yunikorn")],
        ("other-constraint", "yunikorn, has not placed it"),
    ),
    "another scheduler and no room": (
        [control_plane(), pod(node=None, cpu=64, schedulerName="yunikorn")],
        ("no-room", "yunikorn"),
    ),
    "a stray with a ResourceClaim": (
        [control_plane(), pod(resourceClaims=[{"name": "gpu"}])],
        ("other-constraint", "ResourceClaims"),
    ),
    "an ephemeral volume that nothing will bind": (
        [
            control_plane(),
            pod(node=None, volumes=[{"name": "tmp", "ephemeral": {}}]),
            claim("web-1-tmp", storageClassName="gone"),
            {"kind": "StorageClass", "metadata": {"name": "standard"}, "provisioner": "any"},
        ],
        ("volume-bound", "web-1-tmp is not bound"),
    ),
    "volume limit": (
        [*attached(1, "theirs"), pod(volumes=DATA)],
        ("no-room", "volume limit of the driver disks"),
    ),
    "below the volume limit": ([*attached(2, "theirs"), pod(volumes=DATA)], ("movable", "cp")),
    "at the limit, with its volume attached": ([*attached(1, "data"), pod(volumes=DATA)], ("movable", "cp")),
    "spread by a label that the nodes lack": (
        [control_plane(), pod(topologySpreadConstraints=spread("DoNotSchedule", topology="rack"))],
        ("other-constraint", "label rack, which is not on cp"),
    ),
    "spread that counts a tainted node": (
        [
            control_plane(),
            worker("gpu", taints=["sku:NoSchedule"]),
            pod(node=None, topologySpreadConstraints=spread("DoNotSchedule")),
            pod("web-2", "cp"),
            pod("web-3", "w1"),
        ],
        ("other-constraint", "gpu has the taint sku:NoSchedule"),
    ),
    "a replica that got its volume where anti-affinity sent it": (
        [
            control_plane(),
            pod(volumes=DATA, affinity=RATHER_APART),
            pod("web-2", "cp", affinity=RATHER_APART),
            claim(volumeName="pv"),
            volume("w1"),
        ],
        ("kept-apart", "anti-affinity"),
    ),
    "a replica that only its volume keeps away": (
        [control_plane(), pod(volumes=DATA, affinity=RATHER_APART), claim(volumeName="pv"), volume("w1")],
        ("volume-bound", "tied to w1"),
    ),
    "required anti-affinity": (
        [control_plane(), pod(affinity=APART), pod("web-2", "cp", affinity=APART)],
        ("kept-apart", "anti-affinity"),
    ),
    "another pod's anti-affinity": (
        [control_plane(), pod(), other(1, affinity=APART)],
        ("kept-apart", "bars cp"),
    ),
    "anti-affinity in another namespace": (
        [control_plane(), pod(), other(1, affinity=APART, namespace="shop")],
        ("movable", "cp"),
    ),
    "preferred anti-affinity": (
        [control_plane(), pod(affinity=RATHER_APART), pod("web-2", "cp", affinity=RATHER_APART)],
        ("kept-apart", "anti-affinity outweighs"),
    ),
    "required spread": (
        [control_plane(), pod(topologySpreadConstraints=spread("DoNotSchedule")), pod("web-2", "cp")],
        ("kept-apart", "required spread"),
    ),
    "tight soft spread": (
        [control_plane(), pod(topologySpreadConstraints=spread("ScheduleAnyway")), pod("web-2", "cp")],
        ("kept-apart", "spread outweighs"),
    ),
    "loose soft spread": (
        [control_plane(), pod(topologySpreadConstraints=spread("ScheduleAnyway", 10)), pod("web-2", "cp")],
        ("movable", "cp"),
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_cause(objects, expected):
    found = finding(worker(), *objects)
    assert (found.placed, found.cause) == (False, expected[0])
    assert expected[1] in found.detail
    assert found.fix
    assert found.needs_doing == (found.cause != "kept-apart")


def test_a_pod_is_not_kept_from_a_zone_by_its_own_former_self():
    zone = {ZONE_LABEL: "a"}
    stray = pod(affinity={"podAntiAffinity": {REQUIRED: [siblings(topology=ZONE_LABEL)]}})
    assert finding(control_plane(labels=zone), worker(labels=zone), stray).cause == "movable"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "Run `node-topology rebalance --yes`."),
        ({"owner": None}, "no controller"),
        ({"owner": "Job"}, "finish"),
        ({"owner": "StatefulSet"}, "only replica"),
        ({"labels": {"cnpg.io/instanceRole": "primary"}}, "Switch over"),
        ({"volumes": [{"name": "queue", "emptyDir": {}}]}, "emptyDir queue would be lost"),
        ({"node": None}, "has not tried it yet"),
    ],
)
def test_rebalance_is_not_offered_for_a_pod_that_it_would_leave(options, advice):
    assert advice in finding(control_plane(), worker(), pod(**options)).fix


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("2 node(s) exceed max volume count", "no-room"),
        ("2 cannot allocate all claims", "no-room"),
        ("2 node(s) did not have enough free storage", "volume-bound"),
        ("pod has unbound immediate PersistentVolumeClaims", "volume-bound"),
        ("2 Insufficient memory", "no-room"),
        ("2 node(s) didn't match pod anti-affinity rules", "kept-apart"),
        ("2 node(s) have the wrong NUMA layout", "other-constraint"),
    ],
)
def test_a_pod_that_the_scheduler_refused_gets_its_words_and_is_never_fine(words, cause):
    report = report_of(control_plane(), worker(), refused(words))
    assert (report.pods[0].cause, report.exit_code) == (cause, 1)
    assert report.pods[0].detail.endswith(words)


def test_the_verdict_is_given_beside_a_cause_that_is_modelled():
    found = finding(control_plane(), worker(), refused("2 Insufficient cpu", cpu=64))
    assert "64 CPU" in found.detail
    assert found.as_json()["scheduler_message"] == "0/2 nodes are available: 2 Insufficient cpu"


def test_a_gpu_pod_is_explained_by_the_gpu_node():
    gpu, waiting = worker("gpu", devices={"nvidia.com/gpu": 1}), with_gpu(model(node=None))
    tainted = changed(gpu, spec={"taints": [{"key": "sku", "effect": "NoSchedule"}]})
    assert finding(control_plane(), worker(), tainted, waiting, name="qwen-1").cause == "untolerated-taint"
    gpu["status"]["allocatable"]["nvidia.com/gpu"] = "0"
    found = finding(control_plane(), worker(), gpu, waiting, name="qwen-1")
    assert (found.cause, "1 nvidia.com/gpu unhealthy" in found.detail) == ("no-room", True)
    assert "device plugin on gpu" in found.fix


def test_a_missing_device_is_named():
    stray = with_gpu(model(node="cp"))
    found = finding(control_plane(), worker(), stray, name="qwen-1")
    assert (found.cause, found.detail) == (
        "no-room",
        "it needs 1 nvidia.com/gpu; w1 has 0 nvidia.com/gpu free",
    )


def test_the_cost_names_a_model_replica_that_no_longer_fits():
    cost = finding(control_plane(), worker(), model(cpu=8), pod()).cost
    assert cost == "it takes 500m CPU of inference node w1, so a replica of qwen no longer fits"
    assert (
        finding(control_plane(), worker(), model(cpu=7), pod()).cost
        == "it takes 500m CPU of inference node w1"
    )


def test_replicas_in_a_large_cluster_are_judged_each_by_its_own_zone():
    apart = {"podAntiAffinity": {REQUIRED: [siblings(topology=ZONE_LABEL)]}}
    workers = [worker(f"w{n}", labels={ZONE_LABEL: "ab"[n % 2]}) for n in range(120)]
    strays = [pod("web-1", "w0", affinity=apart), pod("web-2", "w1", affinity=apart)]
    report = report_of(control_plane(labels={ZONE_LABEL: "a"}), *workers, *strays)
    assert [found.cause for found in report.pods] == ["movable", "kept-apart"]
