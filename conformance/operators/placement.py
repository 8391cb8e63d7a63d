"""Where each pod of the scenario must be, and by which rules. A mode is an enforcement, or `off`."""

from node_topology import names
from node_topology.kube.kinds import NODE
from node_topology.kube.objects import condition, labels_of
from node_topology.names import Json
from node_topology.scheduler import scheduling

from ..harness import workloads
from ..harness.stack import Stack
from . import scenario

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DEDICATED = {"key": "workload-class", "value": "inference", "effect": "NoSchedule"}
ROLE_TAINT = {"key": names.CONTROL_PLANE_LABEL, "effect": "NoSchedule"}
DATABASE = "postgresql/"


def expected_affinity(name: str, mode: str) -> Json:
    """The reference's terms, spelt out here so that the policy is not its own judge."""
    node_class = "inference" if name in scenario.MODEL_PODS else "platform"
    of_class = {"matchExpressions": [{"key": "workload-class", "operator": "In", "values": [node_class]}]}
    no_role = {"matchExpressions": [{"key": names.CONTROL_PLANE_LABEL, "operator": "DoesNotExist"}]}
    affinity: Json = {PREFERRED: [{"weight": 100, "preference": of_class}]}
    if node_class == "inference":
        affinity[PREFERRED].append({"weight": 90, "preference": no_role})
    if mode != "soft" and not name.startswith(DATABASE):
        affinity[REQUIRED] = {"nodeSelectorTerms": [of_class]}
    return {} if mode == "off" else affinity


def assert_placed(stack: Stack, pod: Json, mode: str) -> None:
    name, spec = workloads.name_of(pod), pod["spec"]
    model = name in scenario.MODEL_PODS
    assert scheduling.node_affinity(spec) == expected_affinity(name, mode), name
    assert spec["nodeSelector"] == {names.OS_LABEL: "linux"}, name
    assert scheduling.tolerates(spec.get("tolerations"), ROLE_TAINT) != model, name
    dedicated = mode == "dedicated" and (model or name.startswith(DATABASE))
    assert scheduling.tolerates(spec.get("tolerations"), DEDICATED) == dedicated, name
    assert "nodeName" in spec, name
    node = stack.cluster.get(NODE.path(name=spec["nodeName"]))
    if model or mode != "off":
        assert (names.CONTROL_PLANE_LABEL in labels_of(node)) != model, name
        assert (scenario.GPU in node["status"]["capacity"]) == (model and "/gpu-" in name), name


def assert_all_placed(stack: Stack, mode: str) -> None:
    pods = [pod for pod in stack.pods() if workloads.name_of(pod) != scenario.SPEAKER]
    assert sorted(map(workloads.name_of, pods)) == sorted([*scenario.PLATFORM_PODS, *scenario.MODEL_PODS])
    for pod in pods:
        assert_placed(stack, pod, mode)
        assert (condition(pod, "Ready") or {}).get("status") == "True", pod["metadata"]["name"]


def assert_jobs_placed(stack: Stack, pods: list[Json], mode: str) -> None:
    """The hooks, and the database's first pod, which decides where its volume is."""
    for name in scenario.JOB_PODS:
        assert_placed(stack, next(pod for pod in pods if workloads.name_of(pod) == name), mode)
