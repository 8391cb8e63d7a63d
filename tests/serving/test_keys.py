"""What a model's and the gateways' keys become, and what is refused."""

import pytest
import yaml

from node_topology import settings
from node_topology.errors import ProblemsError
from tests.components.mocks import register
from tests.reference import BASE

KINDS = ["LLMInferenceService", "InferenceService"]
S3 = {"endpoint": "http://store:9000/", "region": "eu", "access_key_id": "id", "secret_access_key": "key"}


def objects(config=None, **keys):
    model = {"name": "m", "model": "a/b", **keys}
    found = register({**BASE, "models": [model], **(config or {})})
    return {one.name: one.inputs["spec"] for one in found if "spec" in one.inputs}


def pod(config=None, **keys):
    spec = objects(config, **keys)["m-server"]
    return spec.get("template") or spec["predictor"]


def env(container):
    return {one["name"]: one.get("value") or one.get("valueFrom") for one in container["env"]}


@pytest.mark.parametrize("kind", KINDS)
def test_the_keys_reach_the_pod(kind):
    keys = {"task": "embed", "max_model_len": 512, "runtime_class": "nvidia", "startup_timeout": "1h"}
    spec = pod(kind=kind, **keys, shared_memory="2Gi", disk="100Gi", cpu="8500m", tensor_parallel=2)
    (server,) = spec["containers"]
    assert {"--runner=pooling", "--max-model-len=512"} <= set(server["args"])
    assert spec["runtimeClassName"] == "nvidia"
    assert server["startupProbe"]["failureThreshold"] * server["startupProbe"]["periodSeconds"] == 3600
    assert server["livenessProbe"]["timeoutSeconds"] > 1
    assert spec["volumes"][0] == {"name": "dshm", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}
    assert server["resources"]["requests"]["ephemeral-storage"] == "100Gi"
    assert (env(server)["OMP_NUM_THREADS"], env(server)["VLLM_CPU_OMP_THREADS_BIND"]) == ("4", "nobind")
    assert int(env(server)["VLLM_HTTP_TIMEOUT_KEEP_ALIVE"]) > 3600


def test_a_users_own_thread_binding_is_left_alone():
    assert "OMP_NUM_THREADS" not in env(pod(env={"VLLM_CPU_OMP_THREADS_BIND": "0-3"})["containers"][0])


def test_with_prefill_the_probes_reach_vllm_and_not_the_sidecar():
    spec = objects(prefill={}, gpus=1)["m-server"]
    ports = [
        one["template"]["containers"][0]["readinessProbe"]["httpGet"]["port"]
        for one in (spec, spec["prefill"])
    ]
    assert ports == [8001, 8000]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("memory", "fast"), [("12Gi", "0"), ("96Gi", "1")])
def test_the_download_has_the_models_memory_proxy_and_token(kind, memory, fast):
    given = {"HTTPS_PROXY": "http://proxy:3128", "no_proxy": ".svc", "VLLM_LOGGING_LEVEL": "DEBUG"}
    (download,) = pod(kind=kind, memory=memory, env=given, hf_token="t")["initContainers"]
    assert download["resources"]["limits"]["memory"] == memory and download["args"] == [
        "hf://a/b",
        "/mnt/models",
    ]
    assert env(download).keys() & given.keys() == {"HTTPS_PROXY", "no_proxy"}
    assert env(download)["HF_XET_HIGH_PERFORMANCE"] == fast
    assert env(download)["HF_TOKEN"] == {"secretKeyRef": {"name": "m-source-hf", "key": "HF_TOKEN"}}


def test_a_download_from_s3_gets_the_store_and_its_keys():
    found = env(pod(model="s3://b/m", s3=S3)["initContainers"][0])
    assert (found["AWS_ENDPOINT_URL"], found["AWS_DEFAULT_REGION"]) == ("http://store:9000", "eu")
    assert found["AWS_SECRET_ACCESS_KEY"]["secretKeyRef"]["name"] == "m-source-s3"


@pytest.mark.parametrize(
    ("config", "keys"),
    [
        ({"kserve": {"install": False}}, {}),
        ({"kserve": {"values": {"kserve": {"storage": {"caBundleConfigMapName": "ca"}}}}}, {}),
        ({}, {"model": "s3://b/m"}),
    ],
)
def test_kserve_adds_the_download_where_its_own_settings_may_be_needed(config, keys):
    predictor = pod(config, kind="InferenceService", **keys)
    assert "initContainers" not in predictor and "STORAGE_URI" in env(predictor["containers"][0])
    assert "storageInitializer" not in objects(config, **keys)["m-server"]


def test_the_timeout_and_the_size_reach_every_hop():
    config = {"gateways": {"request_timeout": "20m", "max_request_size": "100Mi"}}
    found = objects(config, kind="InferenceService")
    for route in ("m-route", "m-host-route"):
        assert found[route]["rules"][0]["timeouts"] == {"request": "1200s"}
    assert found["ai-gateway-proxy"]["shutdown"] == {"drainTimeout": "1200s"}
    assert "--shutdown-timeout=1200" in found["m-server"]["predictor"]["containers"][0]["args"]
    assert [pod(config, kind=kind)["terminationGracePeriodSeconds"] for kind in KINDS] == [1220, 1220]
    client = found["ai-gateway-buffer"]
    assert {client["connection"]["bufferLimit"], *client["http2"].values()} == {"100Mi"}
    router = objects(config)["m-server"]["router"]["scheduler"]["template"]["containers"][0]
    assert f"--grpc-max-recv-msg-size={101 * 2**20}" in router["args"]


def test_with_high_availability_two_routers_serve_and_a_new_revision_leaves_them_alone():
    found = objects({"high_availability": True})
    router = found["m-server"]["router"]["scheduler"]
    assert router["replicas"] == 2 and found["m-m-router-budget"]["maxUnavailable"] == 1
    assert router["template"]["containers"][0]["args"][-1] == "--ha-enable-leader-election=false"
    assert found["m-server"]["storageInitializer"] == {"enabled": False}
    assert objects({"high_availability": True}, model="a/b:v2")["m-server"]["router"]["scheduler"] == router


def test_with_high_availability_a_router_passes_over_silent_pods_unless_prefill_needs_kserves_config():
    def router_args(config, **keys):
        return objects(config, **keys)["m-server"]["router"]["scheduler"]["template"]["containers"][0]["args"]

    args = router_args({"high_availability": True})
    config = yaml.safe_load(args[args.index("--config-text") + 1])
    plugins = {one.get("name", one["type"]): one["type"] for one in config["plugins"]}
    steps = [plugins[one["pluginRef"]] for one in config["schedulingProfiles"][0]["plugins"]]
    assert (steps[0], steps[-1]) == ("utilization-detector", "max-score-picker")
    assert "--config-text" not in router_args({})
    assert "--config-text" not in router_args({"high_availability": True}, gpus=1, prefill={})


def test_a_router_gets_no_calls_before_its_port_listens():
    router = objects()["m-server"]["router"]["scheduler"]["template"]["containers"][0]
    assert router["startupProbe"]["tcpSocket"] == {"port": 9002}


def test_a_reranker_has_no_router_and_speaks_coheres_api():
    found = objects(task="rerank")
    assert "router" not in found["m-server"] and found["m-ai-backend"]["schema"]["name"] == "Cohere"


def test_every_path_of_a_models_own_host_has_a_route_and_so_needs_a_token():
    found = objects(kind="InferenceService")
    others = found["m-host-route"]["rules"][-1]
    assert (
        others["matches"] == [{"path": {"type": "PathPrefix", "value": "/"}}] and "backendRefs" not in others
    )
    assert others["filters"][0]["extensionRef"]["name"] == "m.not-found"
    assert found["m-not-found"] == {"directResponse": {"statusCode": 404}}


def test_a_models_own_hosts_are_published_only_while_the_key_allows():
    hosts = objects(kind="InferenceService")["m-host-route"]["hostnames"]
    assert hosts == [f"{name}-inference-services.models.ai.example.com" for name in ("m", "m-predictor")]
    closed = objects({"gateways": {"model_hosts": False}}, kind="InferenceService")
    assert "m-host-route" not in closed and closed["ai-gateway-tls"]["dnsNames"] == ["ai.example.com"]


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"args": ["--max-model-len 4096"]}, "args[0]", "--max-model-len=VALUE"),
        ({"args": ["--max_model_len", "4096"], "max_model_len": 8192}, "args", "max_model_len: 8192"),
        ({"args": ["-tp=4"], "gpus": 2}, "args", "gpus: 2"),
        ({"args": ["--tensor-parallel-size=1"], "tensor_parallel": 2}, "args", "tensor_parallel: 2"),
        ({"args": ["--served-model-name", "other"]}, "args", "served_name"),
        ({"args": ["--port=9000"]}, "args", "8000"),
        ({"args": ["--model=c/d"]}, "args", "the key model"),
        ({"args": ["--runner=generate"], "task": "embed"}, "args", "task: embed"),
        ({"task": "rerank", "router": True}, "router", "reranking"),
        ({"shared_memory": "16Gi"}, "shared_memory", "12Gi"),
        ({"startup_timeout": "soon"}, "startup_timeout", "10m"),
    ],
)
def test_a_contradiction_is_refused_by_its_key(keys, key, words):
    with pytest.raises(ProblemsError) as refused:
        settings.load({"models": [{"name": "m", "model": "a/b", **keys}]})
    (problem,) = refused.value.problems
    assert problem.key == f"models[0].{key}" and words in str(problem)


@pytest.mark.parametrize(
    "keys",
    [
        {"args": ["--max-model-len=8K"], "max_model_len": 8192},
        {"args": ["--runner", "pooling", "--max-model-len", "-1", '--hf-overrides={"a": 1}']},
        {"args": ["--served-model-name", "m", "alias", "--tensor-parallel-size=2"], "gpus": 4},
    ],
)
def test_arguments_that_agree_with_the_keys_pass_as_they_are(keys):
    args = pod(kind="InferenceService", **keys)["containers"][0]["args"]
    assert args[-len(keys["args"]) :] == keys["args"]
    assert sum("max-model-len" in arg for arg in args) <= 1


@pytest.mark.parametrize(("typed", "seconds"), [(90, 90), ("90s", 90), ("10 m", 600), ("1H30M", 5400)])
def test_a_time_is_read_as_people_write_it(typed, seconds):
    assert settings.load({"gateways": {"request_timeout": typed}}).gateways.request_timeout == seconds
