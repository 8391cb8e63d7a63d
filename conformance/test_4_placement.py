"""The pods that the real operators make carry our rules and land by them, in every mode."""

import pytest

from node_topology import names, scheduling

from . import scenario
from .harness import workloads
from .harness.stack import eventually

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DEDICATED = {"key": "workload-class", "value": "inference", "effect": "NoSchedule"}
ROLE_TAINT = {"key": names.CONTROL_PLANE_LABEL, "effect": "NoSchedule"}
DATABASE = "postgresql/"


def expected_affinity(name, mode):
    """The reference's terms, spelt out here so that the policy is not its own judge."""
    node_class = "inference" if name in scenario.MODEL_PODS else "platform"
    of_class = {"matchExpressions": [{"key": "workload-class", "operator": "In", "values": [node_class]}]}
    no_role = {"matchExpressions": [{"key": names.CONTROL_PLANE_LABEL, "operator": "DoesNotExist"}]}
    affinity = {PREFERRED: [{"weight": 100, "preference": of_class}]}
    if node_class == "inference":
        affinity[PREFERRED].append({"weight": 90, "preference": no_role})
    if mode != "soft" and not name.startswith(DATABASE):
        affinity[REQUIRED] = {"nodeSelectorTerms": [of_class]}
    return {} if mode == "off" else affinity


def assert_placed(pod, mode):
    name, spec = workloads.name_of(pod), pod["spec"]
    model = name in scenario.MODEL_PODS
    assert scheduling.node_affinity(spec) == expected_affinity(name, mode), name
    assert spec["nodeSelector"] == {names.OS_LABEL: "linux"}, name
    assert scheduling.tolerates(spec.get("tolerations"), ROLE_TAINT) != model, name
    dedicated = mode == "dedicated" and (model or name.startswith(DATABASE))
    assert scheduling.tolerates(spec.get("tolerations"), DEDICATED) == dedicated, name
    if model:
        assert spec.get("nodeName", "").startswith("gpu-" if "/gpu-" in name else "worker-"), name
    elif mode != "off":
        assert spec.get("nodeName", "").startswith("cp-"), name


def assert_all_placed(stack, mode):
    pods = [pod for pod in stack.pods() if workloads.name_of(pod) != scenario.SPEAKER]
    assert sorted(map(workloads.name_of, pods)) == sorted([*scenario.PLATFORM_PODS, *scenario.MODEL_PODS])
    for pod in pods:
        assert_placed(pod, mode)
        assert scheduling.condition(pod, "Ready")["status"] == "True", pod["metadata"]["name"]


def test_hooks_and_the_databases_first_pod_were_placed(stack):
    for name in scenario.JOB_PODS:
        assert_placed(next(pod for pod in stack.pods_ever() if workloads.name_of(pod) == name), "soft")


def test_soft(stack):
    eventually(lambda: assert_all_placed(stack, "soft"))


def test_a_change_to_a_model_that_holds_the_only_free_gpu_completes(stack):
    changed = [{**model, "env": {"NEW": "1"}} if model.get("gpus") else model for model in scenario.MODELS]
    with stack.edited({"models": changed}):
        assert "gpu-llm" in stack.pulumi("preview").stdout.partition("warning:")[2]
    stack.up(models=changed)

    def replaced():
        assert_all_placed(stack, "soft")
        serving = [pod["spec"] for pod in stack.pods() if pod["spec"]["nodeName"].startswith("gpu-")]
        marked = [
            spec for spec in serving if {"name": "NEW", "value": "1"} in spec["containers"][0].get("env", ())
        ]
        assert len(marked) == 2

    eventually(replaced)


@pytest.mark.parametrize("mode", ["strict", "dedicated", "off"])
def test_a_change_of_mode_reaches_every_pod(stack, real, mode):
    stack.up(node_topology_enabled=mode != "off", topology={"enforcement": mode.replace("off", "soft")})
    eventually(lambda: assert_all_placed(stack, mode))
    for node in stack.items("v1", "nodes"):
        worker = not node["metadata"]["name"].startswith("cp-")
        assert (DEDICATED in node["spec"].get("taints", ())) == (worker and mode == "dedicated")
        assert (names.CLASS_LABEL in node["metadata"]["labels"]) == (mode != "off")
