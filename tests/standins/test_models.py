"""The KServe and LeaderWorkerSet stand-ins make the pods that the real controllers make."""

import pytest

from node_topology.kube import quantity
from node_topology.kube.kinds import (
    AI_ROUTE,
    CLAIM,
    DEPLOYMENT,
    INFERENCE_POOL,
    INFERENCE_SERVICE,
    LLM_SERVICE,
)
from node_topology.scheduler import scheduling

pytestmark = pytest.mark.sandbox

MODEL = {"uri": "hf://owner/model"}
ROUTER = {"gateway": {}, "route": {}, "scheduler": {}}
GROUP = {"worker": {}, "parallelism": {"data": 2, "dataLocal": 1}}


def pods_of(operators, name, count):
    return operators.pods(f"app.kubernetes.io/name={name}", count)


def names_of(pod, key):
    return [container["name"] for container in pod["spec"].get(key, ())]


def label(pods, key):
    return [pod["metadata"]["labels"].get(key) for pod in pods]


def predictor(resources, source="hf://owner/model"):
    env = [{"name": "STORAGE_URI", "value": source}]
    container = {"name": "kserve-container", "image": "vllm", "env": env, "resources": resources}
    return {"predictor": {"containers": [container]}}


def test_a_router_has_no_tokenizer_and_asks_for_one_cpu(operators):
    mirrored = {"template": {"containers": [{"name": "tokenizer", "image": "mirror/tokenizer"}]}}
    operators.create(LLM_SERVICE, "routed", {"model": MODEL, "router": {**ROUTER, "scheduler": mirrored}})
    (router,) = [pod for pod in pods_of(operators, "routed", 2) if "router" in pod["metadata"]["name"]]
    assert names_of(router, "containers") == ["main"]
    requests = scheduling.pod_requests(router["spec"])
    assert (requests["cpu"], requests["memory"]) == (quantity.parse("1"), quantity.parse("2Gi"))


def test_the_download_step_keeps_a_model_from_being_guaranteed_unless_it_is_overridden(operators):
    fixed = {"resources": {key: {"cpu": "1", "memory": "1Gi"} for key in ("requests", "limits")}}
    template = {"containers": [{"name": "main", **fixed}]}
    overridden = {**template, "initContainers": [{"name": "storage-initializer", **fixed}]}
    for name, spec, qos in (("loose", template, "Burstable"), ("fixed", overridden, "Guaranteed")):
        operators.create(LLM_SERVICE, name, {"model": MODEL, "template": spec})
        (pod,) = pods_of(operators, name, 1)
        assert names_of(pod, "initContainers") == ["storage-initializer"]
        assert (pod["status"]["qosClass"], *label([pod], "llm-d.ai/role")) == (qos, "both")


def test_groups_and_stages_have_their_names_roles_and_indexes(operators):
    operators.create(LLM_SERVICE, "wide", {"model": MODEL, **GROUP, "prefill": GROUP})
    index = "leaderworkerset.sigs.k8s.io/{}-index".format
    operators.eventually(lambda: label(pods_of(operators, "wide", 4), index("group")) == ["0"] * 4)
    operators.eventually(lambda: label(pods_of(operators, "wide", 4), index("worker")) == list("0101"))
    pods = pods_of(operators, "wide", 4)
    suffixes = [pod["metadata"]["name"].removeprefix("wide-kserve-mn-") for pod in pods]
    assert suffixes == ["0", "0-1", "prefill-0", "prefill-0-1"]
    assert label(pods, "llm-d.ai/role") == ["decode", None, "prefill", None]
    assert ["llm-d-routing-sidecar" in names_of(pod, "initContainers") for pod in pods] == [
        True,
        *[False] * 3,
    ]


def test_a_claim_ties_the_router_to_the_models_node(operators):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    operators.create(CLAIM, "weights", claim)
    operators.create(LLM_SERVICE, "local", {"model": {"uri": "pvc://weights/qwen"}, "router": ROUTER})
    operators.eventually(lambda: operators.conditions(LLM_SERVICE, "local").get("Ready"))
    pods = pods_of(operators, "local", 2)
    assert len({pod["spec"]["nodeName"] for pod in pods}) == 1
    assert [pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] for pod in pods] == [
        "weights"
    ] * 2
    assert [names_of(pod, "initContainers") for pod in pods] == [[], []]


def test_a_model_is_ready_only_once_some_route_names_its_pool(operators):
    own = {"http": {"spec": {"rules": [{"backendRefs": [{"name": "late-kserve-workload-svc"}]}]}}}
    operators.create(LLM_SERVICE, "late", {"model": MODEL, "router": {**ROUTER, "route": own}})
    operators.get(INFERENCE_POOL, "late-inference-pool")
    operators.eventually(lambda: operators.conditions(LLM_SERVICE, "late").get("WorkloadsReady"))
    assert not operators.conditions(LLM_SERVICE, "late")["Ready"]
    operators.create(
        AI_ROUTE, "late.by-name", {"rules": [{"backendRefs": [{"name": "late-inference-pool"}]}]}
    )
    assert operators.eventually(lambda: operators.conditions(LLM_SERVICE, "late")["Ready"])


def test_a_model_stays_ready_while_its_new_pod_waits_for_the_only_gpu(operators):
    def template(version):
        return {
            "containers": [{"name": "main", "image": version, "resources": {"limits": {"nvidia.com/gpu": 1}}}]
        }

    operators.create(LLM_SERVICE, "gpu", {"model": MODEL, "template": template("old")})
    operators.eventually(lambda: operators.conditions(LLM_SERVICE, "gpu").get("Ready"))
    operators.cluster.patch(LLM_SERVICE.path("default", "gpu"), {"spec": {"template": template("new")}})
    assert sorted(pod["status"]["phase"] for pod in pods_of(operators, "gpu", 2)) == ["Pending", "Running"]
    operators.eventually(lambda: operators.get(LLM_SERVICE, "gpu")["status"]["observedGeneration"] == 2)
    assert operators.conditions(LLM_SERVICE, "gpu")["Ready"]


def test_a_predictor_gets_the_download_step_and_the_default_limits(operators):
    operators.create(INFERENCE_SERVICE, "plain", predictor({"requests": {"cpu": "500m"}}))
    (pod,) = operators.pods("serving.kserve.io/inferenceservice=plain", 1)
    (download,) = pod["spec"]["initContainers"]
    assert download["resources"]["requests"] == {
        "cpu": "250m",
        "memory": "100Mi",
    }  # as the chart's values say
    assert pod["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "500m", "memory": "2Gi"},
        "limits": {"cpu": "1", "memory": "2Gi"},
    }


def test_a_predictor_on_a_claim_mounts_it_and_downloads_nothing(operators):
    operators.create(INFERENCE_SERVICE, "mounted", predictor({}, "pvc://absent/qwen"))
    spec = operators.get(DEPLOYMENT, "mounted-predictor")["spec"]["template"]["spec"]
    assert [volume["persistentVolumeClaim"]["claimName"] for volume in spec["volumes"]] == ["absent"]
    assert "initContainers" not in spec


def test_a_model_that_leaves_its_replicas_to_an_autoscaler_keeps_those_that_it_has(operators):
    operators.create(LLM_SERVICE, "kept", {"model": MODEL, "replicas": 2})
    pods_of(operators, "kept", 2)
    changed = operators.cluster.patch(LLM_SERVICE.path("default", "kept"), {"spec": {"replicas": None}})
    generation = changed["metadata"]["generation"]
    operators.eventually(
        lambda: operators.get(LLM_SERVICE, "kept")["status"]["observedGeneration"] == generation
    )
    assert operators.cluster.get(DEPLOYMENT.path("default", "kept-kserve"))["spec"]["replicas"] == 2
