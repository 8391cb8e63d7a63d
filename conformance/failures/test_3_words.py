"""What `up` and `status` say of pods that a real kubelet cannot keep running."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ..harness import disposable, idle
from ..harness.models import IDLE_PLAIN
from ..harness.waiting import eventually


def faults(stack, *phrases):
    code, report = stack.command("status")
    said = " ".join(f"{one['detail']} {one['fix']}" for one in report["faults"])
    assert code == 1 and all(phrase in said for phrase in phrases), said


@pytest.fixture
def stack(platform):
    before = dict(platform.stack.config)
    yield platform.stack
    platform.stack.up(**before)
    platform.stack.cli("status")


def test_a_model_that_is_killed_for_memory(stack):
    phrases = ("was killed for lack of memory, at its limit of 4Gi", "Raise `memory` of the model greedy")
    said = stack.failed_up(
        models=[*stack.config["models"], {**IDLE_PLAIN, "name": "greedy", "model": idle.GREEDY}]
    )
    assert "Gave up on the model greedy" in said and all(phrase in said for phrase in phrases), said
    faults(stack, *phrases)


@pytest.mark.skipif(not disposable.REGISTRY, reason="only the local nodes have a registry that fails once")
def test_an_image_whose_first_pull_fails(stack):
    flaky = {
        **IDLE_PLAIN,
        "name": "flaky",
        "image": f"{disposable.REGISTRY}/flaky/vllm:1",
        "run_as_user": 1000,
    }
    with ThreadPoolExecutor() as pool:
        up = pool.submit(stack.up, models=[*stack.config["models"], flaky])
        eventually(lambda: faults(stack, "cannot be pulled", "check `image` of the model flaky"))
        assert "Gave up" not in up.result()
    assert stack.ready("flaky-predictor")


def test_a_helm_hook_that_fails(stack):
    phrases = ("is a Helm hook (", "exit code 1")
    said = stack.failed_up(envoy_gateway={"values": {"certgen": {"job": {"args": ["--no-such-flag"]}}}})
    assert all(phrase in said for phrase in phrases), said
    faults(stack, *phrases)
