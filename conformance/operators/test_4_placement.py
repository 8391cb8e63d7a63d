"""The pods that the real operators make carry our rules and land by them, in every mode."""

import pytest

from node_topology import names
from tests.readiness import fewest_ready

from ..harness.waiting import eventually
from . import scenario
from .placement import DEDICATED, assert_all_placed, assert_jobs_placed


def test_hooks_and_the_databases_first_pod_were_placed(stack):
    assert_jobs_placed(stack, stack.pods_ever(), "soft")


def test_soft(stack):
    eventually(lambda: assert_all_placed(stack, "soft"))


def test_a_change_to_a_model_that_holds_the_only_free_gpu_completes(stack):
    changed = [
        {**model, "env": {**model["env"], "NEW": "1"}} if model.get("gpus") else model
        for model in scenario.MODELS
    ]
    with stack.edited({"models": changed}):
        assert "gpu-llm" in stack.pulumi("preview").stdout.partition("warning:")[2]
    stack.up(models=changed)

    def replaced():
        assert_all_placed(stack, "soft")
        serving = [pod["spec"] for pod in stack.pods() if pod["metadata"]["name"].startswith("gpu-")]
        marked = [
            spec for spec in serving if {"name": "NEW", "value": "1"} in spec["containers"][0].get("env", ())
        ]
        assert len(marked) == 2

    eventually(replaced)


@pytest.mark.parametrize("name", ["gpu-llm", "gpu-plain"])
def test_two_replicas_on_full_gpu_nodes_are_replaced_one_at_a_time(stack, name):
    before = stack.config["models"]
    others = [model for model in before if not model.get("gpus")]
    (pair,) = [{**model, "replicas": 2} for model in before if model["name"] == name]
    stack.up(models=[*others, pair])
    with fewest_ready(stack.cluster, [name]) as fewest:
        stack.up(models=[*others, {**pair, "env": {**pair["env"], "NEW": "2"}}])
    assert fewest == {name: 1}
    stack.up(models=before)


@pytest.mark.parametrize("mode", ["strict", "dedicated", "off"])
def test_a_change_of_mode_reaches_every_pod(stack, mode):
    stack.up(node_topology_enabled=mode != "off", topology={"enforcement": mode.replace("off", "soft")})
    eventually(lambda: assert_all_placed(stack, mode))
    for node in stack.items("v1", "nodes"):
        worker = names.CONTROL_PLANE_LABEL not in node["metadata"]["labels"]
        assert (DEDICATED in node["spec"].get("taints", ())) == (worker and mode == "dedicated")
        assert (names.CLASS_LABEL in node["metadata"]["labels"]) == (mode != "off")
