import click
import pytest

from node_topology.audit import Snapshot, audit, prometheus_text, table_text
from node_topology.audit.summary import summary_of
from node_topology.drift.fault import Fault
from tests.audit.build import control_plane, pod, report_of, spec, worker

NODES = (control_plane(), worker())
DEAD = (control_plane(taints=["node.kubernetes.io/unreachable:NoExecute"]), worker())
NOT_READY = [{"type": "Ready", "status": "False"}]
REFUSED = [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "over quota"}]


def bound(phase="Running", key="containerStatuses", metadata=None, options=None, **container):
    item = pod(node="cp", **(options or {}))
    item["metadata"].update(uid="new", **(metadata or {}))
    item["status"] = {"phase": phase, "conditions": NOT_READY, key: [{"name": "main", **container}]}
    return item


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def event(kind, name, reason, message, uid="", time="2026-01-01T00:00:00Z"):
    about = {"kind": kind, "name": name, "uid": uid}
    fields = {"type": "Warning", "reason": reason, "message": message, "lastTimestamp": time}
    return {"kind": "Event", "metadata": {"name": message}, "involvedObject": about, **fields}


def controller(kind, status, node_class="platform", metadata=None, **more):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": spec(node_class)}
    body = {"replicas": 2, "template": template, **more}
    return {"kind": kind, "metadata": {"name": "web", **(metadata or {})}, "spec": body, "status": status}


LEAVING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
OUT_OF_MEMORY = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
OF_WEB = {"name": "web-1a", "ownerReferences": [{"kind": "Deployment", "name": "web", "controller": True}]}
BROKEN = {
    "pulling": (
        [*NODES, bound("Pending", state=waiting("ImagePullBackOff", "denied"))],
        "pulled (ImagePullBackOff: denied)",
    ),
    "crashing": ([*NODES, bound(state=waiting("CrashLoopBackOff"), lastState=OUT_OF_MEMORY)], "OOMKilled"),
    "just crashed": (
        [*NODES, bound("Pending", "initContainerStatuses", state=OUT_OF_MEMORY)],
        "exit code 137",
    ),
    "no secret": (
        [*NODES, bound("Pending", state=waiting("CreateContainerConfigError", "no key"))],
        "no key",
    ),
    "mounting": (
        [
            *NODES,
            event("Pod", "web-1", "FailedMount", "timed out", "new", "2026-01-02T00:00:00Z"),
            event("Pod", "web-1", "FailedScheduling", "earlier", "new"),
            bound("Pending", state=waiting("ContainerCreating")),
        ],
        "FailedMount: timed out",
    ),
    "not ready": ([*NODES, bound(state={"running": {}})], "is not ready"),
    "on a dead node": ([*DEAD, pod(node="cp")], "cp, is not ready"),
    "terminating on a dead node": ([*DEAD, bound(metadata=LEAVING)], "stuck terminating"),
}
UNMADE = {
    "Deployment": (
        [
            controller("Deployment", {"conditions": REFUSED}),
            controller("ReplicaSet", {"conditions": REFUSED}, metadata=OF_WEB),
        ],
        "over quota",
    ),
    "StatefulSet": (
        [controller("StatefulSet", {"replicas": 0}), event("StatefulSet", "web", "FailedCreate", "denied")],
        "denied",
    ),
    "Job": ([controller("Job", {}), event("Job", "web", "FailedCreate", "denied")], "denied"),
}
FINE = {
    "terminating on a live node": [bound(metadata=LEAVING)],
    "a Job that is finishing": [bound(options={"owner": "Job"})],
    "somebody else's pod": [bound(options={"node_class": None}, state=waiting("CrashLoopBackOff"))],
    "somebody else's Deployment": [controller("Deployment", {"conditions": REFUSED}, None)],
    "a StatefulSet that starts in order": [controller("StatefulSet", {"replicas": 1})],
    "a refusal that is over": [
        controller("StatefulSet", {"replicas": 2, "readyReplicas": 2}),
        event("StatefulSet", "web", "FailedCreate", "denied"),
    ],
    "a Job between two tries": [controller("Job", {})],
    "a manifest with no status": [controller("StatefulSet", None)],
}


@pytest.mark.parametrize(("objects", "words"), BROKEN.values(), ids=BROKEN)
def test_not_running(objects, words):
    report = report_of(*objects)
    [fault] = report.faults
    assert (fault.fault, fault.name, fault.component, report.exit_code) == ("not-running", "web-1", "web", 1)
    assert words in fault.detail


@pytest.mark.parametrize("kind", UNMADE)
def test_not_created(kind):
    report = report_of(*NODES, *UNMADE[kind][0])
    [fault] = report.faults
    assert (fault.fault, fault.kind, fault.name, report.exit_code) == ("not-created", kind, "web", 1)
    assert UNMADE[kind][1] in fault.detail


@pytest.mark.parametrize("objects", FINE.values(), ids=FINE)
def test_no_fault(objects):
    report = report_of(*NODES, *objects)
    assert (report.faults, report.exit_code) == ([], 0)


def test_an_event_of_an_earlier_pod_of_that_name_is_not_quoted():
    [fault] = report_of(*NODES, bound("Pending"), event("Pod", "web-1", "FailedMount", "stale", "old")).faults
    assert "stale" not in fault.detail


def test_a_claim_that_one_node_holds_is_named():
    volumes = [{"name": "a", "persistentVolumeClaim": {"claimName": "weights"}}]
    claim = {
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "weights"},
        "spec": {"accessModes": ["ReadWriteOnce"]},
    }
    holder = pod("web-2", "w1", volumes=volumes)
    holder["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    [fault] = report_of(*NODES, claim, holder, bound("Pending", options={"volumes": volumes})).faults
    assert "claim weights, and a pod on w1 uses it" in fault.detail


def test_every_output_has_the_faults_and_an_open_gateway_comes_first():
    gateway = Fault(
        "missing", "SecurityPolicy", "ai", "token", "envoy_ai_gateway", "anyone can call", "Run it."
    )
    report = audit(Snapshot.from_objects([*NODES, bound("Pending")]), [gateway])
    lines = click.unstyle(table_text(report)).splitlines()
    assert lines[0] == "Anyone can call."
    assert "2 faults found. 1 of 1 pod placed." in lines
    assert lines[-1].split() == ["web", "platform", "default/web-1", "cp", "not-running"]
    document = report.as_json()
    assert (document["ok"], document["faults"][0]) == (False, vars(gateway))
    metrics = prometheus_text(report).splitlines()
    for name, count in (("missing", 1), ("changed", 0), ("not-running", 1)):
        assert f'node_topology_faults{{fault="{name}"}} {count}' in metrics
    assert "(not-running)" in summary_of(report)[1][1]
