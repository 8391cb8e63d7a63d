"""The same config on the stand-in charts and operators makes the same pods, and `status` knows the real ones."""

import pytest

from node_topology.sandbox import Sandbox, charts

from ..harness import workloads
from ..harness.stack import stack_with
from ..harness.waiting import eventually
from . import scenario

EVERY = [*scenario.PLATFORM_PODS, *scenario.MODEL_PODS, *scenario.JOB_PODS, scenario.SPEAKER]


@pytest.fixture(scope="module")
def imitated(stack, tmp_path_factory):
    options = {"nodes": scenario.NODES, "charts": charts.stand_ins(), "offline": True}
    with (
        Sandbox.start(tmp_path_factory.mktemp("stand-ins"), **options) as sandbox,
        stack_with(sandbox.env(), tmp_path_factory.mktemp("project")) as twin,
    ):
        # With these it reaches the hub, and sizes the models as the real stack did.
        twin.env |= {key: stack.env[key] for key in ("HF_ENDPOINT", "NO_PROXY", "no_proxy")}
        twin.up(**stack.config)
        return workloads.summaries(twin.pods_ever())


def test_both_make_the_same_workloads(stack, imitated):
    assert set(workloads.summaries(stack.pods_ever())) == set(imitated) == set(EVERY)


@pytest.mark.parametrize("name", EVERY)
def test_labels_requests_and_placement_agree(stack, imitated, name):
    assert imitated[name] == workloads.summaries(stack.pods_ever())[name]


def test_status_recognises_every_real_pod(stack):
    def check():
        code, report = stack.command("status")
        assert code == 0, report["faults"]
        reported = {(pod["namespace"], pod["name"]): pod for pod in report["pods"]}
        found = {}
        for pod in stack.pods():
            if entry := reported.get((pod["metadata"]["namespace"], pod["metadata"]["name"])):
                found[workloads.name_of(pod)] = (entry["component"], entry["class"], entry["placed"])
        assert found == {
            **{name: (component, "platform", True) for name, component in scenario.PLATFORM_PODS.items()},
            **{name: (component, "inference", True) for name, component in scenario.MODEL_PODS.items()},
        }

    eventually(check, 30)
