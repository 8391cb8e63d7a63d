"""Each way in which a pod fails gets the same words from `status` and from `up`, which gives up only on time."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from node_topology import workloads
from node_topology.audit import Snapshot, audit
from node_topology.readiness import delays, hooks
from tests.audit.build import control_plane, finding, model, pod, report_of, spec, worker

NODES = (control_plane(), worker())
NOW = datetime(2026, 1, 1, tzinfo=UTC)
BACK_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}
NO_IMAGE = {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}
NO_DISK = "The node was low on resource: ephemeral-storage."


@pytest.fixture(autouse=True)
def _stopped_time(monkeypatch):
    monkeypatch.setattr(delays, "datetime", type("Stopped", (datetime,), {"now": lambda _: NOW}))


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).isoformat()


def unready(item=None, ready="False", **container):
    item = item or model()
    item["metadata"]["creationTimestamp"] = ago(3600)
    item["spec"]["containers"][0] |= {
        "resources": {"limits": {"memory": "12Gi"}},
        "startupProbe": {"periodSeconds": 5, "failureThreshold": 120},
    }
    item["status"] = {
        "phase": "Running",
        "startTime": ago(3600),
        "conditions": [{"type": "Ready", "status": ready}],
        "containerStatuses": [{"name": "main", **container}],
    }
    return item


def ended(code, reason="Error", message="", ran=30):
    times = {"startedAt": ago(10 + ran), "finishedAt": ago(10)}
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, **times}}


def crashed(*how, item=None, state=BACK_OFF, restarts=14, **more):
    return unready(item, state=state, restartCount=restarts, lastState=ended(*how, **more))


def event(reason, message, last=15, first=None, count=1, kind="Warning", name="qwen-1"):
    return {
        "kind": "Event",
        "metadata": {"name": reason},
        "involvedObject": {"kind": "Pod", "name": name, "fieldPath": "spec.containers{main}"},
        "type": kind,
        **{"reason": reason, "message": message, "count": count},
        **{"firstTimestamp": ago(first or last), "lastTimestamp": ago(last)},
    }


def failed(name, reason, message, created=600):
    item = model(name)
    item["metadata"]["creationTimestamp"] = ago(created)
    item["status"] = {"phase": "Failed", "reason": reason, "message": message}
    return item


def pull(**when):
    return event("Failed", 'Failed to pull image "vllm": i/o timeout', **when)


def up(first, *others, **options):
    events, pods = ([one for one in others if one["kind"] == kind] for kind in ("Event", "Pod"))
    return delays.of_pod(first, events=events, failed=pods, **options)


LOG = "INFO loading\ntorch.OutOfMemoryError: CUDA out of memory.\nRuntimeError: See root cause above."
HOOK = "failed to create task\nnvidia-container-cli: unsatisfied condition: cuda>=13.0"
KILLED = event("Killing", "Container main failed liveness probe, will be restarted", kind="Normal")
EVICTED = [failed(f"qwen-{name}", "Evicted", NO_DISK) for name in "abc"]
ROUTER = {"app.kubernetes.io/part-of": "llminferenceservice", "app.kubernetes.io/name": "qwen"}
PREFILL = {**ROUTER, "app.kubernetes.io/component": "llminferenceservice-workload-prefill"}
ROUTER |= {"app.kubernetes.io/component": "llminferenceservice-router-scheduler"}
CASES = {
    "killed for memory, and loading again": (
        [
            crashed(137, "OOMKilled", state={"running": {}}),
            event("Unhealthy", "Startup probe failed: refused"),
        ],
        "killed for lack of memory, at its limit of 12Gi, with exit code 137 (OOMKilled). It has restarted 14 times",
        "Raise `memory` of the model qwen",
    ),
    "a prefill pod's memory": (
        [crashed(137, "OOMKilled", item=pod("qwen-1", "w1", "inference", labels=PREFILL))],
        "OOMKilled",
        "`prefill.memory` of the model qwen",
    ),
    "a router's memory is not the model's": (
        [crashed(137, "OOMKilled", item=pod("qwen-1", "cp", labels=ROUTER))],
        "OOMKilled",
        "Raise the container's memory limit",
    ),
    "a controller's memory": (
        [crashed(137, "OOMKilled", item=pod("a-1", "cp", labels={"app.kubernetes.io/name": "cert-manager"}))],
        "OOMKilled",
        "`cert_manager.values`",
    ),
    "an adapter that does not exist": (
        [
            unready(
                name="adapter-0", state=BACK_OFF, lastState=ended(1, message="RepositoryNotFoundError: 404")
            )
        ],
        "container adapter-0 ended with exit code 1",
        "Correct the adapter's source in `adapters` of the model qwen",
    ),
    "an adapter of a higher rank": (
        [crashed(1, message="ValueError: LoRA rank 64 is greater than max_lora_rank 16.\nShutting down")],
        "LoRA rank 64",
        "In `adapters` of the model qwen, set that adapter's `rank`",
    ),
    "a misspelt parser": (
        [crashed(1, message="KeyError: 'invalid tool call parser: hemres (chose from { hermes })'")],
        "hemres",
        "Correct `tool_parser` of the model qwen",
    ),
    "too slow to start": ([crashed(137, ran=630)], "startup probe within 600 seconds", "`startup_timeout`"),
    "an early crash is not the probe's doing": (
        [crashed(137), event("Unhealthy", "Startup probe failed: refused")],
        "ended with exit code 137",
        "kubectl logs --previous",
    ),
    "hung": ([crashed(0, "Completed", ran=9000), KILLED], "liveness probe", "kubectl logs --previous"),
    "never ran": (
        [crashed(128, "StartError", HOOK)],
        "unsatisfied condition: cuda>=13.0",
        "NVIDIA driver on w1",
    ),
    "the cause is not the last line": (
        [crashed(1, "Error", LOG)],
        "CUDA out of memory",
        "`gpus` of the model",
    ),
    "an unknown cause": (
        [crashed(2, "Error", "a\nno such flag {x}")],
        "message: no such flag {x}",
        "kubectl logs",
    ),
    "postStart, at first": (
        [unready(state={"waiting": {"reason": "PostStartHookError", "message": "no /bin/sh"}})],
        "its postStart hook failed (no /bin/sh)",
        "`lifecycle.postStart`",
    ),
    "postStart, later": (
        [crashed(137), event("FailedPostStartHook", "PostStartHook failed")],
        "was killed because its postStart hook failed. It has restarted",
        "`lifecycle.postStart`",
    ),
    "one failed pull": (
        [unready(state=NO_IMAGE), pull()],
        "i/o timeout). The kubelet has tried once",
        "`image`",
    ),
    "evicted before": (
        [unready(state={"running": {}}), *EVICTED],
        "3 earlier pods of it were evicted from w1 (Evicted: The node was low on resource: ephemeral-storage)",
        "Set `disk` of the model qwen to what its files need, or give it a `cache`",
    ),
    "every pod rejected": (
        [failed(f"qwen-{n}", "UnexpectedAdmissionError", "no healthy devices", n) for n in (1, 2, 3)],
        "was rejected by the kubelet of w1 (UnexpectedAdmissionError: no healthy devices). 2 earlier pods",
        "device plugin on w1",
    ),
    "larger than a socket": (
        [failed(f"qwen-{n}", "TopologyAffinityError", "Resources cannot be allocated", n) for n in (1, 2)],
        "was rejected by the kubelet of w1 (TopologyAffinityError: Resources cannot be allocated). 1 earlier pod",
        "Lower `cpu` of the model qwen or its `gpus` to what one NUMA node has free, or set `topologyManagerPolicy",
    ),
    "half a core": (
        [failed("qwen-1", "SMTAlignmentError", "requested 7 cpus", 1)],
        "was rejected by the kubelet of w1 (SMTAlignmentError: requested 7 cpus)",
        "Set `cpu` of the model qwen to a multiple of the threads of one core",
    ),
}


@pytest.mark.parametrize(("objects", "detail", "fix"), CASES.values(), ids=CASES)
def test_status_and_up_give_the_cause_and_the_key(objects, detail, fix):
    report = report_of(*NODES, *objects)
    [fault] = report.faults
    assert (fault.fault, report.exit_code) == ("not-running", 1)
    assert detail in fault.detail and fix in fault.fix and "wait" not in fault.fix
    assert f"{fault.detail[1:]} Fix: {fault.fix}" in f"{up(*objects).reason}."


def unbound(message):
    item = model(node=None)
    refusal = {"type": "PodScheduled", "status": "False", "message": message, "lastTransitionTime": ago(600)}
    item["status"]["conditions"] = [refusal]
    return item


def after_a_download(state):
    item = unready(state=state)
    item["status"]["initContainerStatuses"] = [{"name": "download", "ready": True, "state": ended(0)}]
    return item


def rejected(*ages):
    return [failed(f"qwen-{age}", "OutOfcpu", "", age) for age in ages]


PULLING = event("Pulling", "Pulling image", last=100, kind="Normal")
NO_SECRET = {"waiting": {"reason": "CreateContainerConfigError", "message": "secret not found"}}
GIVES_UP = {
    "a first pull that fails after an hour": ([unready(state=NO_IMAGE), pull()], False),
    "one failed pull, long ago": ([unready(state=NO_IMAGE), pull(last=900)], False),
    "three quick failures": ([unready(state=NO_IMAGE), pull(first=60, count=3)], False),
    "failures for minutes": ([unready(state=NO_IMAGE), pull(first=200, count=4)], True),
    "a later pull is under way": (
        [unready(state=NO_IMAGE), pull(first=400, last=200, count=4), PULLING],
        False,
    ),
    "a slow provisioner": ([unbound("0/2 nodes: pod has unbound immediate PersistentVolumeClaims.")], False),
    "a slow binding": (
        [unbound('running PreBind plugin "VolumeBinding": binding volumes: timed out')],
        False,
    ),
    "no room": ([unbound("0/2 nodes: Insufficient cpu.")], True),
    "a Secret that has been missing for an hour": ([unready(state=NO_SECRET)], True),
    "the same, first needed just now": ([after_a_download(NO_SECRET)], False),
    "a first crash": ([crashed(1, restarts=0)], False),
    "a loop of clean exits": ([crashed(0, "Completed")], True),
    "a new run after many crashes": ([crashed(1, state={"running": {}})], False),
    "rejections for minutes": (rejected(5, 60, 130, 200), True),
    "rejections as a node restarted": (rejected(5, 6, 7, 8), False),
}


@pytest.mark.parametrize(("objects", "final"), GIVES_UP.values(), ids=GIVES_UP)
def test_up_gives_up_only_on_what_keeps_failing(objects, final):
    assert up(*objects).final is final


def test_a_replacement_whose_crashes_may_be_mended_will_still_free_the_old_pods_room():
    old, new = model("qwen-1"), crashed(1)
    for item, revision, created in ((old, "old", 9000), (new, "new", 600)):
        item["metadata"]["labels"]["pod-template-hash"] = revision
        item["metadata"]["ownerReferences"][0]["name"] = f"qwen-{revision}"
        item["metadata"]["creationTimestamp"] = ago(created)
    assert not delays.room_will_be_freed([old, new])
    assert delays.room_will_be_freed([old, new], crashes_within=5)


def job(*conditions, **metadata):
    status = {
        "conditions": [
            {"type": one, "status": "True", "reason": "BackoffLimitExceeded"} for one in conditions
        ]
    }
    metadata = {"name": "certgen", "annotations": {"helm.sh/hook": "pre-install"}, **metadata}
    return {"kind": "Job", "metadata": metadata, "spec": {"template": {"spec": spec()}}, "status": status}


def hook_pod():
    item = unready(pod("certgen-1", "cp", owner="Job"), state=ended(3, message="forbidden"))
    item["status"]["phase"] = "Failed"
    return item


@pytest.mark.parametrize(
    ("objects", "words", "final"),
    [
        ([job("Failed"), hook_pod()], "and it has failed (BackoffLimitExceeded). In its last pod, its", True),
        ([job("Failed")], "is a Helm hook (pre-install), and it has failed", True),
        ([job(), hook_pod()], "exit code 3 and the message: forbidden", False),
    ],
)
def test_a_failed_helm_hook_is_named(objects, words, final):
    [fault] = report_of(*NODES, *objects).faults
    delay = delays.of_job(objects[0], objects[1:])
    assert (fault.kind, fault.name, delay.final) == ("Job", "certgen", final)
    assert words in fault.detail and words in delay.reason and "--previous" not in fault.fix


def test_up_warns_only_of_a_hook_that_this_run_started():
    jobs = [
        job("Failed", name=name, uid=name, creationTimestamp=ago(age), **more)
        for name, age, more in (("new", 5, {}), ("old", 900, {}), ("no-hook", 5, {"annotations": {}}))
    ]
    cluster = SimpleNamespace(items=lambda path, **_: jobs if path.endswith("jobs") else [hook_pod()])
    [(name, delay)] = hooks.failing(cluster, ["default"], 60)
    assert name == "default/new" and "forbidden" in delay.reason


def test_up_warns_of_a_restore_that_keeps_failing():
    restore = job(name="keycloak-db-1-full-recovery", uid="1", creationTimestamp=ago(5), annotations={})
    cluster = SimpleNamespace(items=lambda path, **_: [restore if path.endswith("jobs") else hook_pod()])
    [(name, delay)] = hooks.failing(cluster, ["postgresql"], 60)
    assert name == "postgresql/keycloak-db-1-full-recovery"
    assert "its last try has failed" in delay.reason and "forbidden" in delay.reason


def deployment(replicas):
    return {"kind": "ReplicaSet", "metadata": {"name": "qwen"}, "spec": {"replicas": replicas}}


@pytest.mark.parametrize(
    ("objects", "exit_code"),
    [
        ([model(), *EVICTED], 0),
        ([deployment(0), *EVICTED], 0),
        ([deployment(2), model(), *EVICTED], 1),
        ([job("Complete"), hook_pod()], 0),
        ([job("Failed", ownerReferences=[{"kind": "CronJob", "name": "nightly"}]), hook_pod()], 0),
    ],
)
def test_failed_pods_are_a_fault_only_while_something_is_missing(objects, exit_code):
    assert report_of(*NODES, *objects).exit_code == exit_code


def test_a_ready_pod_that_was_killed_for_memory_gets_a_note():
    item = unready(ready="True", state={"running": {}}, restartCount=1, lastState=ended(137, "OOMKilled"))
    report = report_of(*NODES, item)
    [note] = report.notes
    assert report.exit_code == 0 and "is ready now, but" in note and "`memory` of the model qwen" in note


def test_a_failed_pre_stop_hook_gets_one_note_although_the_pods_have_gone():
    stops = [
        event("FailedPreStopHook", "PreStopHook failed", name=name) for name in ("qwen-a", "qwen-b", "x-a")
    ]
    [note] = report_of(*NODES, model(), *stops).notes
    assert "default/qwen-a" in note and "its preStop hook failed" in note and "`lifecycle.preStop`" in note


def test_a_proxy_that_drained_for_long_gets_no_note():
    labels = workloads.AI_PROXY.labels
    proxy = pod("envoy-2", "cp", namespace=workloads.AI_PROXY.namespace, labels=dict(labels))

    def notes(container):
        stop = event("FailedPreStopHook", "PreStopHook failed", name="envoy-1")
        stop["metadata"]["namespace"] = proxy["metadata"]["namespace"]
        stop["involvedObject"]["fieldPath"] = f"spec.containers{{{container}}}"
        return report_of(*NODES, proxy, stop).notes

    assert len(notes("shutdown-manager")) == 1 and not notes("envoy")


@pytest.mark.parametrize(
    ("taint", "words"),
    [
        ("disk-pressure", "short of disk"),
        ("memory-pressure", "short of memory"),
        ("network-unavailable", "network"),
    ],
)
def test_a_taint_from_a_nodes_condition_is_never_to_be_tolerated_or_removed(taint, words):
    sick = worker(taints=[f"node.kubernetes.io/{taint}:NoSchedule"])
    found = finding(control_plane(), sick, model(node=None), name="qwen-1")
    assert found.cause == "node-unavailable" and words in found.detail
    assert "w1" in found.fix and "tolerat" not in found.fix and "remove" not in found.fix
    mixed = finding(
        control_plane(), sick, worker("w2", taints=["a:NoSchedule"]), model(node=None), name="qwen-1"
    )
    assert mixed.detail == "it does not tolerate the taint a:NoSchedule on w2"


@pytest.mark.parametrize("node", [None, "new"])
@pytest.mark.parametrize("selector", [{}, {"workload-class": "inference"}])
def test_a_pod_pinned_to_a_node_without_its_label_is_told_to_label_the_node(node, selector):
    new = worker("new")
    del new["metadata"]["labels"]["workload-class"]
    pinned = model(node=node, nodeSelector={"kubernetes.io/hostname": "new", **selector})
    [found] = audit(Snapshot.from_objects([*NODES, new, pinned])).pods
    assert "only on new" in found.detail and found.fix.startswith("Label the node")
