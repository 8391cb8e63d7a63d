from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from node_topology.kube.kinds import STATEFUL_SET
from node_topology.policy import TopologyPolicy
from node_topology.readiness import delays, waiting
from node_topology.readiness.waiting import Awaited, Waiter
from node_topology.serving import model_pods
from node_topology.settings import Images, Model

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


class Stopped(datetime):
    """Parameters are made when the tests are collected, which can be many minutes before they run."""

    @classmethod
    def now(cls, tz=None):
        return datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _stopped_time(monkeypatch):
    monkeypatch.setattr(delays, "datetime", Stopped)


def ago(seconds):
    return (Stopped.now() - timedelta(seconds=seconds)).isoformat()


def serving(enabled=True, **fields):
    model = Model(name="m", model="a/b", **fields)
    return model, model_pods.serving(model, TopologyPolicy(enabled), Images())


MODEL = Awaited.model(*serving(), moving=True)


def pod(name="new", status=READY, node="worker", of=None, **metadata):
    spec = {**(of or serving())[1][0].spec, "nodeName": node}
    return {
        "metadata": {"name": name, "namespace": "n", "uid": name, **metadata},
        "spec": spec,
        "status": status,
    }


def refused(seconds):
    scheduled = {"type": "PodScheduled", "status": "False", "message": "0/6 nodes: Insufficient cpu."}
    return pod(status={"conditions": [{**scheduled, "lastTransitionTime": ago(seconds)}]}, node=None)


def container(started=0, **status):
    return pod(status={"startTime": ago(started), "containerStatuses": [{"name": "main", **status}]})


def crashed(restarts):
    last = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": ago(60)}}
    return container(restartCount=restarts, state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=last)


def cluster(*pods, live={"metadata": {}, "status": READY}, **kinds):  # noqa: B006
    lists = {"pods": pods, **kinds}
    return SimpleNamespace(
        find=lambda _: live, items=lambda path, **_: lists.get(path.rpartition("/")[2], ())
    )


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    fake = SimpleNamespace(now=0, monotonic=lambda: fake.now)
    fake.sleep = lambda seconds: setattr(fake, "now", fake.now + seconds)
    monkeypatch.setattr(waiting, "time", fake)
    return fake


def test_a_model_is_there_once_only_new_pods_are_left_and_ready():
    def reason(*pods):
        delay = Waiter(cluster(*pods)).delay(MODEL)
        return delay and delay.reason

    assert reason() == "0 of its 1 pods have been created"
    assert "old pod old has not" in reason(pod("old", of=serving(args=["-x"])), pod())
    assert "old pod unplaced has not" in reason(pod("unplaced", of=serving(False)), pod())
    assert "is running, and is not ready yet" in reason(container(state={"running": {}}))
    assert reason(pod()) is None
    assert reason(pod(), pod("old", of=serving(args=["-x"]), deletionTimestamp=ago(-900))) is None


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (cluster(live=None), "it has been deleted"),
        (cluster(refused(600)), "The scheduler says: 0/6 nodes: Insufficient cpu."),
        (cluster(crashed(3)), "exit code 137 (OOMKilled)"),
        (cluster(container(state={"waiting": {"reason": "InvalidImageName"}})), "InvalidImageName"),
        (
            cluster(container(600, state={"waiting": {"reason": "ErrImagePull", "message": "denied"}})),
            "denied",
        ),
    ],
)
def test_what_cannot_come_ends_the_wait_early_with_its_own_reason(found, words, clock):
    (failure,) = Waiter(found).wait([MODEL]).failures
    assert failure.startswith("Gave up on the model m, because") and words in failure and clock.now < 10


def test_a_pod_that_admission_refuses_is_named_by_the_api_servers_words():
    failure = {"type": "ReplicaFailure", "message": "exceeded quota", "lastTransitionTime": ago(600)}
    template = {"metadata": {"labels": dict(MODEL.groups[0].labels)}}
    deployment = {"spec": {"template": template}, "status": {"conditions": [failure]}}
    delay = Waiter(cluster(deployments=[deployment])).delay(MODEL)
    assert delay.final and "exceeded quota" in delay.reason


@pytest.mark.parametrize(
    ("found", "options"),
    [
        (cluster(refused(5)), {}),
        (cluster(refused(600)), {"autoscales": True}),
        (cluster(refused(600), events=[{"reason": "TriggeredScaleUp"}]), {}),
        (cluster(refused(600), pod("old", deletionTimestamp=ago(-60))), {}),
        (cluster(crashed(1)), {}),
        (cluster(crashed(9)), {"mending": True}),
    ],
)
def test_what_may_still_come_is_not_given_up(found, options):
    assert not Waiter(found, **options).delay(MODEL).final


def replica(deployment, revision, created, of=None):
    owner = {"kind": "ReplicaSet", "name": f"{deployment}-{revision}"}
    more = {"labels": {"pod-template-hash": revision}, "ownerReferences": [owner]}
    return pod(status=(of or pod())["status"], creationTimestamp=ago(created), **more)


@pytest.mark.parametrize(
    ("other", "comes"),
    [
        (replica("a", "new", 600, container(state={"running": {}})), True),
        (replica("a", "new", 600), False),
        (replica("a", "new", 600, crashed(3)), False),
        (replica("a", "old", 600, container(state={"running": {}})), False),
        (replica("a", "older", 9000, container(state={"running": {}})), False),
        (replica("b", "new", 600, container(state={"running": {}})), False),
        (pod("on-a-dead-node", deletionTimestamp=ago(600)), False),
    ],
)
def test_an_old_pods_room_will_be_freed_only_while_its_replacement_is_starting(other, comes):
    assert delays.room_will_be_freed([replica("a", "old", 3600), other]) is comes


def test_each_model_has_its_own_time_and_its_reason_is_said_once(clock):
    slow, said = serving(startup_timeout=7200), []
    awaited = Awaited.from_text(Awaited.model(*slow, moving=True).text())
    (failure,) = Waiter(cluster(), said.append).wait([awaited]).failures
    assert failure.startswith("Waited 150 minutes") and 9000 <= clock.now < 9010
    assert said == ["Waiting for the model m: 0 of its 1 pods have been created."]


@pytest.mark.parametrize(("observed", "ready", "done"), [(1, 1, False), (2, 0, False), (2, 1, True)])
def test_a_stateful_set_must_have_rolled_out(observed, ready, done):
    labels = {"app": "keycloak"}
    live = {
        "metadata": {"generation": 2, "namespace": "keycloak"},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}},
        },
        "status": {"observedGeneration": observed, "updatedReplicas": 1, "readyReplicas": ready},
    }
    awaited = Awaited.workload(STATEFUL_SET, "keycloak", "keycloak")
    assert (Waiter(cluster(live=live)).delay(awaited) is None) is done


@pytest.mark.parametrize(("ended", "final"), [([], False), ([{"type": "Failed", "status": "True"}], True)])
def test_a_job_is_given_up_only_once_it_has_failed_and_with_its_pods_last_words(ended, final):
    state = {"terminated": {"exitCode": 3, "message": "Starting\nThe password is refused."}}
    status = {"phase": "Failed", "containerStatuses": [{"name": "main", "state": state}]}
    job = {"kind": "Job", "metadata": {"namespace": "n", "uid": "u"}, "status": {"conditions": ended}}
    found = SimpleNamespace(
        find=lambda _: job, items=lambda *_, **__: [pod(status=status, creationTimestamp=ago(9))]
    )
    delay = Waiter(found).delay(Awaited("the Job", path="job"))
    assert delay.final == final and "The password is refused" in delay.reason


@pytest.mark.parametrize(("tries", "final"), [(1, False), (4, True)])
def test_a_pull_is_given_up_by_its_events_and_not_by_the_pods_age(tries, final):
    found = container(3600, state={"waiting": {"reason": "ErrImagePull", "message": "not found"}})
    found["metadata"]["creationTimestamp"] = ago(3600)
    times = {"firstTimestamp": ago(300), "lastTimestamp": ago(10), "count": tries}
    events = [{"reason": "Failed", "message": 'Failed to pull image "a": not found', **times}]
    assert Waiter(cluster(found, events=events)).delay(MODEL).final is final


def test_a_model_whose_pods_are_all_rejected_is_given_up_with_the_kubelets_words():
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy devices"}
    pods = [pod(f"p{age}", status, creationTimestamp=ago(age)) for age in (5, 60, 130, 200)]
    (failure,) = Waiter(cluster(*pods)).wait([MODEL]).failures
    assert failure.startswith("Gave up") and "no healthy devices" in failure and "3 earlier pods" in failure
