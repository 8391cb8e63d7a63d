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


def claim(**spec):
    return {
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "default"},
        "spec": spec,
    }


def volume(*hosts, labels=None):
    terms = [{"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": list(hosts)}]}]
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if hosts else {}
    return {"kind": "PersistentVolume", "metadata": {"name": "pv", "labels": labels}, "spec": spec}


def spread(when, skew=1):
    return [{**siblings(), "maxSkew": skew, "whenUnsatisfiable": when}]


CASES = {
    "no term": (
        [control_plane(), pod(node_class=None, namespace="keycloak", labels={"app": "keycloak"})],
        ("no-rule", "no term on workload-class"),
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
        ("other-constraint", "must share"),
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
        [control_plane(taints=["a:NoSchedule"]), control_plane("cp2", cpu="100m"), pod()],
        ("no-room", "cp2"),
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
        ("kept-apart", "anti-affinity outscores"),
    ),
    "required spread": (
        [control_plane(), pod(topologySpreadConstraints=spread("DoNotSchedule")), pod("web-2", "cp")],
        ("kept-apart", "required spread"),
    ),
    "tight soft spread": (
        [control_plane(), pod(topologySpreadConstraints=spread("ScheduleAnyway")), pod("web-2", "cp")],
        ("kept-apart", "spread outscores"),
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
        ({"labels": {"cnpg.io/instanceRole": "primary"}}, "switch over"),
        ({"node": None}, "Wait for the scheduler"),
    ],
)
def test_rebalance_is_not_offered_for_a_pod_that_it_would_leave(options, advice):
    assert advice in finding(control_plane(), worker(), pod(**options)).fix


def test_a_missing_device_is_named():
    stray = model(node="cp")
    stray["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 1}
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
