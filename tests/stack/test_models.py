"""Models as people run them, and a chart of the user's own, on one stack. The tests run in order."""

import pytest
import yaml

from node_topology.sandbox.shapes import SHAPES, node
from tests.readiness import fewest_ready
from tests.reference import BASE, INFERENCE_TERMS, PLATFORM_TERMS, QWEN, SMOL
from tests.stack.project import GUARD

pytestmark = pytest.mark.sandbox

NODES = [
    *SHAPES["gpu"],  # gpu-1 has one L40S
    node(
        "gpu-2",
        labels={"nvidia.com/gpu.product": "NVIDIA-T4"},
        taints=["nvidia.com/gpu:NoSchedule"],
        devices={"nvidia.com/gpu": 1},
    ),
    node("mig", taints=["nvidia.com/gpu:NoSchedule"], devices={"nvidia.com/mig-1g.5gb": 7}),
    node("gaudi", taints=["habana.ai/gaudi:NoSchedule"], devices={"habana.ai/gaudi": 8}),
    node("amd", taints=["amd.com/gpu:NoSchedule"], devices={"amd.com/gpu": 4}),
    node("numa", cpu=12, devices={"hugepages-1Gi": "16Gi"}),
    node("full", cpu="10m"),
]
LLM = {**QWEN, "gpus": 1, "gpu_product": "NVIDIA-L40S"}
PREDICTOR = {**SMOL, "gpus": 1, "gpu_product": "NVIDIA-T4"}
# Each fills its node's devices.
PAIRS = [
    {
        **QWEN,
        "name": "hpu",
        "gpus": 4,
        "replicas": 2,
        "accelerator": "gaudi",
        "image": "example.com/vllm-gaudi:1",
    },
    {
        **SMOL,
        "name": "rocm",
        "gpus": 2,
        "replicas": 2,
        "accelerator": "amd",
        "image": "example.com/vllm-rocm:1",
    },
]
OTHERS = [
    {**SMOL, "name": "slice", "gpus": 1, "mig": "1g.5gb"},
    {**QWEN, "name": "parked", "cpu": 9000, "replicas": 0},
    {
        **QWEN,
        "name": "pinned",
        "cpu": 4,
        "exclusive_cpus": True,
        "huge_pages": {"1Gi": "4Gi"},
        "router": False,
    },
    {**QWEN, "name": "scaled", "node": "worker-2", "replicas": 2, "autoscale": {"max_replicas": 4}},
]
TEMPLATE = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  selector: {matchLabels: {app: server}}
  template:
    metadata: {labels: {app: server}}
    spec:
      affinity: {{ toJson .Values.server.affinity }}
      tolerations: {{ toJson .Values.server.tolerations }}
      containers: [{name: c, image: {{ .Values.image }} }]
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    chart = tmp_path_factory.mktemp("chart")
    (chart / "templates").mkdir()
    (chart / "Chart.yaml").write_text(
        yaml.safe_dump({"apiVersion": "v2", "name": "monitoring", "version": "1.0.0"})
    )
    (chart / "templates" / "server.yaml").write_text(TEMPLATE)
    workload = {
        "name": "monitoring",
        "chart": str(chart),
        "class": "platform",
        "paths": ["server"],
        "values": {"image": "x"},
    }
    return lambda *models: {**BASE, "workloads": [workload], "models": [*models, *OTHERS]}


@pytest.fixture(scope="module")
def project(new_project, config):
    made = new_project(nodes=NODES)
    made.first_up = made.up(config(LLM, PREDICTOR, *PAIRS))
    return made


def running(project, name):
    return [pod for pod in project.pods(name) if pod["status"]["phase"] == "Running"]


def test_each_model_lands_on_its_hardware(project):
    wanted = {
        "qwen": "gpu-1",
        "smol": "gpu-2",
        "slice": "mig",
        "hpu": "gaudi",
        "rocm": "amd",
        "pinned": "numa",
        "scaled": "worker-2",
    }
    assert {name: {pod["node"] for pod in project.pods(name)} for name in wanted} == {
        k: {v} for k, v in wanted.items()
    }
    assert project.pods("pinned")[0]["status"]["qosClass"] == "Guaranteed"
    assert project.pods("qwen")[0]["status"]["qosClass"] == "Burstable"
    scaler = project.cluster.get(
        "/apis/autoscaling/v2/namespaces/llm-services/horizontalpodautoscalers/scaled"
    )
    target = scaler["spec"]["scaleTargetRef"]["name"]
    assert project.cluster.find(f"/apis/apps/v1/namespaces/llm-services/deployments/{target}")


def test_a_node_with_no_room_for_a_speaker_is_named_and_holds_nothing_up(project):
    assert "speaker finds no room on full." in project.first_up.text


def test_a_users_chart_takes_its_class(project):
    (pod,) = project.cluster.items("/api/v1/namespaces/monitoring/pods")
    assert (
        pod["spec"]["nodeName"].startswith("cp-")
        and pod["spec"]["affinity"]["nodeAffinity"] == PLATFORM_TERMS
    )


def test_a_change_to_a_model_that_holds_the_only_gpu_completes(project, config):
    project.configure(config(*({**one, "args": ["--seed=1"]} for one in (LLM, PREDICTOR, *PAIRS))))
    preview = project.pulumi("preview").text
    assert (
        all(f"{name}'s old copy stops before" in preview for name in ("qwen", "smol"))
        and "downtime" in preview
    )
    assert "hpu's old copy" not in preview and "rocm's old copy" not in preview
    with fewest_ready(project.cluster, ["hpu", "rocm"]) as fewest:
        steps = project.up().steps
    assert fewest == {"hpu": 1, "rocm": 1}
    models = ("qwen", "smol", "hpu", "rocm")
    assert steps == {
        **{name: ["update"] for name in ("installation-begin", GUARD, *(f"{one}-server" for one in models))},
        **{f"{one}-stop-first": ["create"] for one in models},
    }
    for name in ("qwen", "smol"):
        assert [pod["spec"]["containers"][0]["args"][-1] for pod in running(project, name)] == ["--seed=1"]
    assert project.planned() == {}
    assert "parked" not in project.outputs()["models"]


def test_a_model_takes_over_the_gpu_of_a_removed_one_and_workers_bring_lws(project, config):
    def controller():
        return project.uids("/api/v1/namespaces/kserve/pods")

    before, lasting = controller(), project.lasting()
    large = {
        **QWEN,
        "name": "large",
        "workers": 1,
        "prefill": {"workers": 1},
        "image": "example.com/vllm-nixl:1",
    }
    done = project.up(config({**LLM, "name": "next"}, large))
    assert "will be stopped first" in done.text
    assert [pod["node"] for pod in running(project, "next")] == ["gpu-1"] and not project.pods("qwen")
    assert len(controller() - before) == 1  # the LLM controller, restarted to see LWS
    assert [pod["node"][:3] for pod in project.pods("lws")] == ["cp-"]
    pods = project.pods("large")
    assert len(pods) == 4 and {pod["node"] for pod in pods} <= {"worker-1", "worker-2", "numa"}
    assert all(pod["terms"] == INFERENCE_TERMS for pod in pods)
    assert lasting <= project.lasting()


def test_prefill_is_added_and_removed_by_creating_the_model_again(project, config):
    """KServe puts a pod's role into its Deployment's selector, and keeps a router's first config."""
    whole = {**QWEN, "name": "split", "image": "example.com/vllm-nixl:1"}
    project.up(config(whole))
    for model, pods in (({**whole, "prefill": {}}, 2), (whole, 1)):
        assert "cannot add or remove prefill in place" in project.up(config(model)).text
        assert len(running(project, "split")) == pods
