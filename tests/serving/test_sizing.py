"""Preflight sizes models through the real hub client, from a hub on loopback with real models' dimensions."""

import json
import re
import socket

import pytest

from conformance.harness.hub import Hub
from node_topology import settings
from node_topology.policy import TopologyPolicy
from node_topology.preflight.sizes import size_models
from node_topology.sandbox.shapes import node
from node_topology.serving import model_pods, weights

GB = 10**9


def dimensions(layers, heads, kv_heads, hidden, context, **more):
    return {
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "hidden_size": hidden,
        "max_position_embeddings": context,
        "torch_dtype": "bfloat16",
        **more,
    }


QWEN_7B = dimensions(28, 28, 4, 3584, 32768, sliding_window=131072, use_sliding_window=False)
LLAMA_1B = dimensions(16, 32, 8, 2048, 131072, rope_scaling={"rope_type": "llama3", "factor": 32.0})
REPOSITORIES = {
    "o/qwen-7b": (QWEN_7B, {"model-1.safetensors": 7.6, "model-2.safetensors": 7.63}),
    "o/qwen-72b": (dimensions(80, 64, 8, 8192, 32768), {"model.safetensors": 145.4}),
    "o/qwen3-0.6b": (dimensions(28, 16, 8, 1024, 40960, head_dim=128), {"model.safetensors": 1.5}),
    "o/llama-1b": (LLAMA_1B, {"model.safetensors": 2.47, "original/consolidated.pth": 2.47}),
    "o/gated": (LLAMA_1B, {"model.safetensors": 2.47}),
    "o/mamba": ({"num_hidden_layers": 24, "ssm_cfg": {"a": 1}}, {"model.safetensors": 0.5}),
    "o/gguf": ({}, {"model.gguf": 1}),
}
H100 = node("gpu", labels={"nvidia.com/gpu.memory": "81559"}, devices={"nvidia.com/gpu": 8})


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folders = {}
    for name, (config, files) in REPOSITORIES.items():
        folder = folders[name] = tmp_path_factory.mktemp("model")
        (folder / "config.json").write_text(json.dumps(config))
        for path, size in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            with (folder / path).open("wb") as sparse:
                sparse.truncate(int(size * GB))
    with Hub(folders, {"o/gated": "good"}).serving() as hub:
        yield hub


@pytest.fixture(autouse=True)
def hub(served, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", served.url)
    served.requests.clear()
    return served


def sized(model, live=None, nodes=(H100,), config=None, **keys):
    loaded = settings.load({"models": [{"name": "m", "model": model, **keys}], **(config or {})})
    sizes = size_models(loaded, lambda _: live, nodes)
    pods = model_pods.serving(loaded.models[0], TopologyPolicy(), loaded.images, size=sizes.by_model["m"])
    sizes.containers = [one.spec["containers"][0] for one in pods]
    sizes.errors = [one for one in sizes.problems if not one.warning]
    sizes.live = {"metadata": {"annotations": {model_pods.SIZE_ANNOTATION: sizes.by_model["m"].text()}}}
    return sizes


def cache(container):
    return next(int(one["value"]) for one in container["env"] if one["name"] == "VLLM_CPU_KVCACHE_SPACE")


@pytest.mark.parametrize("lists_sizes", [True, False])
def test_a_7b_model_in_12gi_is_refused_with_its_figures(hub, monkeypatch, lists_sizes):
    monkeypatch.setattr(hub, "lists_sizes", lists_sizes)
    (error,) = sized("o/qwen-7b").errors
    assert error.key == "models[0].memory" and error.fix == "Set memory: 22Gi."
    assert all(
        figure in error.found for figure in ("17.7Gi", "14.2Gi of weights", "2Gi of KV", "32768 tokens")
    )


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("o/qwen-7b", {}),
        ("o/qwen-7b", {"args": ["--dtype", "float32"], "memory": "24Gi"}),
        ("o/qwen3-0.6b", {"memory": "7Gi"}),
        ("o/qwen-72b", {"gpus": 1}),
        ("o/qwen-72b", {"gpus": 2, "args": ["--gpu-memory-utilization=0.9"]}),
        ("o/qwen-72b", {"gpus": 4, "tensor_parallel": 1}),
        ("o/qwen3-0.6b", {"gpus": 1, "mig": "1g.5gb"}),
    ],
)
def test_each_value_that_a_refusal_offers_is_accepted(model, keys):
    (error,) = sized(model, **keys).errors
    offers = [dict(re.findall(r"(\w+): (\w+)", one)) for one in error.fix.split(", or ")]
    assert any(offers)
    for offer in filter(None, offers):
        assert sized(model, **keys | offer).problems == [], offer


@pytest.mark.parametrize(("model", "gib"), [("o/qwen3-0.6b", 5), ("o/llama-1b", 5)])
def test_the_defaults_give_common_small_models_the_cache_for_their_full_length(model, gib):
    sizes = sized(model)
    assert sizes.problems == [] and cache(sizes.containers[0]) == gib
    assert not any("max-model-len" in arg for arg in sizes.containers[0].get("args", ()))


def test_a_prefill_pods_cache_follows_its_own_memory():
    sizes = sized("o/qwen3-0.6b", memory="64Gi", max_model_len=4096, image="nixl", prefill={"memory": "8Gi"})
    assert sizes.problems == [] and list(map(cache, sizes.containers)) == [16, 2]
    assert [
        one.key for one in sized("o/qwen-7b", memory="64Gi", image="nixl", prefill={"memory": "8Gi"}).errors
    ] == ["models[0].prefill.memory"]


def test_the_pod_asks_for_the_disk_of_what_is_downloaded():
    assert sized("o/llama-1b").containers[0]["resources"]["requests"]["ephemeral-storage"] == "5Gi"
    large = sized("o/qwen-72b", gpus=4)
    assert (
        large.problems == [] and large.containers[0]["resources"]["requests"]["ephemeral-storage"] == "145Gi"
    )


@pytest.mark.parametrize(
    ("model", "keys", "key", "words"),
    [
        ("o/qwen-7b", {"gpus": 8}, "tensor_parallel", "one of 1, 2, 4, 7"),
        ("o/qwen-7b", {"gpus": 4, "args": ["-tp", "3"]}, "tensor_parallel", "28 attention heads"),
        ("o/qwen-7b", {"gpus": 1, "max_model_len": 40000}, "max_model_len", "32768 or less"),
        ("o/qwen-7b", {"gpus": 1, "disk": "10Gi"}, "disk", "14.2Gi"),
        ("o/llama-1b", {"env": {"VLLM_CPU_KVCACHE_SPACE": 4}}, "env.VLLM_CPU_KVCACHE_SPACE", "Write 5"),
        ("o/absent", {}, "model", "no model o/absent"),
        ("o/llama-1b:v9", {}, "model", "no revision v9"),
        ("o/gated", {}, "hf_token", "no token is set"),
        ("o/gated", {"hf_token": "wrong-secret"}, "hf_token", "does not open it"),
    ],
)
def test_what_cannot_start_is_refused_by_its_key(model, keys, key, words):
    (error,) = sized(model, **keys).problems
    assert error.key == f"models[0].{key}" and not error.warning
    assert words in str(error) and "wrong-secret" not in str(error)


def test_the_hub_gets_the_models_token_and_never_the_users_own(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "good")
    assert sized("o/gated").errors and {token for *_, token in hub.requests} == {None}
    assert sized("o/gated:v2", hf_token="good\n").problems == []


@pytest.mark.parametrize(
    ("model", "keys", "words"),
    [
        ("o/mamba", {}, "architecture"),
        ("o/gguf", {}, "no weights in a known form"),
        ("o/qwen-7b", {"args": ["--quantization=fp8"]}, "--quantization"),
        ("o/qwen-72b", {"gpus": 1, "nodes": [node("gpu", devices={"nvidia.com/gpu": 1})]}, "no node label"),
    ],
)
def test_what_cannot_be_sized_is_warned_of_once(model, keys, words):
    first = sized(model, **keys)
    (warning,) = first.problems
    assert warning.warning and words in warning.found
    assert sized(model, live=first.live, **keys).problems == []


def test_without_the_hub_there_is_one_warning_and_a_sized_model_keeps_its_cache(monkeypatch):
    before = sized("o/qwen3-0.6b")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        loaded = settings.load({"models": [{"name": name, "model": "o/qwen-7b"} for name in "ab"]})
        (warning,) = size_models(loaded, lambda _: None, []).problems
        assert warning.warning and "a, b, the hub did not answer" in warning.found
        assert "--max-model-len=auto" in sized("o/qwen3-0.6b").containers[0]["args"]
        assert cache(sized("o/qwen3-0.6b", live=before.live, memory="13Gi").containers[0]) == 5


def test_an_unchanged_model_asks_nothing_and_keeps_its_pods(hub):
    first = sized("o/llama-1b")
    hub.requests.clear()
    assert sized("o/llama-1b", live=first.live, replicas=3).containers == first.containers
    assert sized("o/qwen-7b", config={"preflight": {"check_size": False}}).problems == []
    assert sized("pvc://claim/model").problems == [] and hub.requests == []
    assert sized("o/llama-1b", live=first.live, memory="6Gi").errors


def test_a_model_that_ran_before_there_was_sizing_does_not_stop_an_upgrade():
    live = {"metadata": {}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    assert [one.warning for one in sized("o/absent", live=live).problems] == [True]


@pytest.mark.parametrize(
    ("config", "tensor", "values"),
    [
        (QWEN_7B, 1, 28 * 2 * 4 * 128),
        (dimensions(80, 64, 8, 8192, 32768), 16, 80 * 2 * 128),  # heads are repeated, not halved
        (dimensions(61, 128, 128, 7168, 163840, kv_lora_rank=512, qk_rope_head_dim=64), 8, 61 * 576),
        ({"text_config": QWEN_7B}, 1, 28 * 2 * 4 * 128),
        ({"n_layer": 12, "n_head": 12, "n_embd": 768, "n_positions": 1024}, 1, 12 * 2 * 768),
        (dimensions(6, 12, 12, 384, 512, model_type="bert"), 1, 0),
        (dimensions(26, 4, 1, 1152, 32768, sliding_window=512), 1, None),
        (dimensions(2, 64, 8, 2880, 131072, layer_types=["sliding_attention", "full_attention"]), 1, None),
        ({"num_hidden_layers": "many", "text_config": 1, "rope_scaling": []}, 1, None),
    ],
)
def test_the_cache_of_one_token(config, tensor, values):
    assert weights.measure(config, {"model.safetensors": 1}).cache_values(tensor) == values


def test_weights_that_a_repository_holds_twice_are_loaded_once():
    files = {"consolidated.safetensors": 14, "model-1.safetensors": 14, "pytorch_model.bin": 14}
    found = weights.measure(QWEN_7B, files)
    assert (found.size, found.download) == (14, 42)
