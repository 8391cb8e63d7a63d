"""What preflight accepts, refuses and advises for real models' dimensions. conformance/sizing asks vLLM itself."""

import pytest

from node_topology.sandbox.shapes import node
from tests.serving.sized import H100, cache, gpu_node, has_auto_length, offers, sized

pytestmark = pytest.mark.usefixtures("hub")
L4 = gpu_node("L4", 4)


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
        ("o/llama-70b-fp8", {"gpus": 1, "max_model_len": 81920, "nodes": [gpu_node("RTX", 2)]}),
        ("o/command-r", {"gpus": 2, "max_model_len": 32768}),
        ("o/nemotron", {"gpus": 2}),
        ("o/minilm", {"task": "embed", "max_model_len": 256}),
        ("o/qwen-7b", {"gpus": 1, "max_model_len": 40000, "env": {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}}),
    ],
)
def test_what_vllm_starts_passes_with_no_warning(model, keys):
    assert sized(model, **keys).problems == []


@pytest.mark.parametrize(
    ("model", "keys", "key", "words"),
    [
        ("o/qwen-7b", {"gpus": 8}, "gpus", "28 attention heads evenly over 8 GPUs\n  Fix: Set gpus: 4."),
        ("o/qwen-7b", {"gpus": 4, "args": ["-tp", "3"]}, "tensor_parallel", "remove --tensor-parallel-size"),
        (
            "o/phi-4",
            {"gpus": 4, "nodes": [L4]},
            "gpus",
            "10 key-value heads evenly over 4 GPUs\n  Fix: Set gpus: 2.",
        ),
        ("o/three-ways", {"gpus": 2, "nodes": [L4]}, "gpus", "Set gpus: 4."),
        ("o/qwen-7b", {"gpus": 1, "max_model_len": 40000}, "max_model_len", "Set max_model_len: 32768."),
        ("o/minilm", {"task": "embed", "max_model_len": 512}, "max_model_len", "Set max_model_len: 256."),
        ("o/command-r", {"gpus": 2}, "gpus", "one request of 131072 tokens takes 80Gi"),
        ("o/llama-4", {"gpus": 8, "max_model_len": 10485760}, "gpus", "takes at least 60.2Gi"),
        ("o/large-mamba", {"gpus": 1}, "gpus", "its weights take 93.1Gi\n  Fix: Set gpus: 2."),
        ("o/mixtral", {"gpus": 2, "nodes": [gpu_node("H100", 1), L4]}, "gpus", "43.5Gi on each GPU"),
        ("o/deepseek", {"gpus": 8}, "gpus", "no node that it may use has enough"),
        (
            "o/qwen-7b",
            {"nodes": [node("small", memory="16Gi")]},
            "memory",
            "more than 16Gi of memory. Then set",
        ),
        ("o/qwen-7b", {"gpus": 1, "disk": "10Gi"}, "disk", "14.2Gi"),
        ("o/llama-1b", {"env": {"VLLM_CPU_KVCACHE_SPACE": 4}}, "env.VLLM_CPU_KVCACHE_SPACE", "SPACE: 5"),
    ],
)
def test_what_cannot_start_is_refused_by_its_key(model, keys, key, words):
    (error,) = sized(model, **keys).problems
    assert error.key == f"models[0].{key}" and not error.warning and words in str(error)


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("o/qwen-7b", {}),
        ("o/qwen-7b", {"args": ["--dtype", "float32"], "memory": "24Gi"}),
        ("o/qwen-7b", {"memory": "22Gi", "cache": {"size": "40Gi"}}),
        ("o/qwen-7b", {"tensor_parallel": 3}),
        ("o/qwen3-0.6b", {"memory": "7Gi"}),
        ("o/qwen-72b", {"gpus": 1}),
        ("o/qwen-72b", {"gpus": 2, "args": ["--gpu-memory-utilization=0.9"]}),
        ("o/qwen-72b", {"gpus": 4, "tensor_parallel": 1}),
        ("o/qwen-72b-awq", {"gpus": 2, "nodes": [gpu_node("L40S", 4)]}),
        ("o/qwen3-0.6b", {"gpus": 1, "mig": "1g.5gb"}),
        ("o/command-r", {"gpus": 2}),
        ("o/llama-4", {"gpus": 8, "max_model_len": 8000000}),
        ("o/mixtral", {"gpus": 2, "nodes": [H100, L4]}),
        ("o/deepseek", {"gpus": 8, "nodes": [H100, gpu_node("H100", 8, "second")]}),
    ],
)
def test_each_value_that_is_advised_is_accepted(model, keys):
    (problem,) = sized(model, **keys).problems
    assert offers(problem) and all(offers(problem))
    for offer in offers(problem):
        assert sized(model, **keys | offer).problems == [], offer


def test_more_gpus_than_a_node_has_are_never_advised():
    nodes = [H100, gpu_node("H100", 8, "second")]
    assert offers(*sized("o/deepseek", gpus=8, nodes=nodes).errors) == [{"workers": "1"}]
    assert offers(*sized("o/deepseek", gpus=8, nodes=nodes, kind="InferenceService").errors) == []
    assert offers(*sized("o/qwen-72b", gpus=1, nodes=[gpu_node("H100", 1)]).errors) == []


def test_a_model_that_fits_only_some_of_its_nodes_is_told_to_choose():
    (warning,) = sized("o/mixtral", gpus=2, nodes=[H100, L4]).problems
    assert warning.warning and (warning.key, warning.fix) == (
        "models[0].gpu_product",
        "Set gpu_product: H100.",
    )


@pytest.mark.parametrize(
    ("small", "keys"),
    [
        (gpu_node("L4", 1), {}),
        (gpu_node("L4", 4, memory="8Gi"), {}),
        (gpu_node("L4", 4, taints=["reserved:NoSchedule"]), {}),
        (L4, {"node": "h100"}),
    ],
)
def test_a_node_that_could_not_take_the_pod_is_not_sized(small, keys):
    assert sized("o/mixtral", gpus=2, nodes=[H100, small], **keys).problems == []


def test_where_nodes_are_added_on_demand_the_present_ones_refuse_nothing():
    config = {"preflight": {"check_fit": False}}
    assert [one.warning for one in sized("o/mixtral", gpus=2, nodes=[L4], config=config).problems] == [True]
    assert sized("o/mixtral", gpus=2, nodes=[L4], config=config, gpu_product="L4").errors
    assert (
        sized("o/qwen-7b", nodes=[node("small", memory="8Gi")], config=config).errors[0].fix
        == "Set memory: 22Gi."
    )


def test_a_length_that_only_just_fits_a_cache_of_several_kinds_of_layer_is_warned_of():
    (warning,) = sized("o/llama-4", gpus=8, max_model_len=8000000).problems
    assert (
        warning.warning and "may not start" in warning.found and warning.fix == "Set max_model_len: 4194304."
    )


def test_a_split_through_a_quantisation_group_is_warned_of():
    (warning,) = sized("o/qwen-72b-awq", gpus=2).problems
    assert warning.warning and "quantisation groups" in warning.found and warning.fix == "Set gpus: 1."


@pytest.mark.parametrize(
    ("model", "keys", "words", "auto"),
    [
        (
            "o/phi-4-mini",
            {"gpus": 1, "nodes": [L4]},
            "takes 131072 tokens, but will serve at most 4096",
            False,
        ),
        ("o/llama-4", {"gpus": 8}, "since its KV cache holds no more", True),
        ("o/mamba", {"gpus": 1}, "vLLM will choose the longest length that fits", True),
        ("o/mamba", {}, "vLLM will choose the longest length that fits", True),
        ("o/nan", {}, "only the weights were checked", True),
        ("o/gguf", {}, "no weights in a known form", True),
        ("o/qwen-7b", {"args": ["--quantization=fp8"]}, "--quantization", True),
        (
            "o/qwen-72b",
            {"gpus": 1, "nodes": [node("gpu", devices={"nvidia.com/gpu": 1})]},
            "no node label",
            False,
        ),
    ],
)
def test_a_shorter_length_or_an_unchecked_size_is_warned_of_once(model, keys, words, auto):
    first = sized(model, **keys)
    (warning,) = first.problems
    assert warning.warning and words in warning.found and has_auto_length(first) == auto
    assert sized(model, live=first.live, **keys).problems == []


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


def test_a_cpu_model_from_a_cache_volume_needs_memory_for_its_files_too():
    assert sized("o/qwen-7b", memory="22Gi").problems == []
    (warning,) = sized("o/qwen-7b", memory="22Gi", cache={"size": "40Gi"}).problems
    assert warning.warning and "14.2Gi of files" in warning.found and warning.fix == "Set memory: 36Gi."


def test_the_pod_asks_for_the_disk_of_what_is_downloaded():
    def disk(sizes):
        assert sizes.problems == []
        return sizes.containers[0]["resources"]["requests"]["ephemeral-storage"]

    twice = sized("o/twice")
    assert disk(sized("o/llama-1b")) == disk(twice) == "5Gi"
    assert disk(sized("o/qwen-72b", gpus=4)) == "145Gi"
    env = {one["name"]: one.get("value") for one in twice.pods[0]["initContainers"][0]["env"]}
    assert all(pattern in env["STORAGE_IGNORE_PATTERNS"] for pattern in ("*.gguf", "pytorch_model*.bin"))


@pytest.mark.parametrize("label", ["nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major"])
def test_a_driver_that_is_too_old_for_the_default_image_is_warned_of(label):
    nodes = [gpu_node("H100", 8, f"gpu-{one}", {label: one}) for one in ("570", "580")]
    (warning,) = sized("pvc://claim/model", gpus=1, nodes=nodes).problems
    assert warning.warning and warning.found.endswith("driver 580 or later, and gpu-570 has 570")
    assert sized("pvc://claim/model", gpus=1, nodes=nodes, image="vllm:cu129").problems == []
    assert sized("pvc://claim/model", gpus=1, nodes=nodes, node="gpu-580").problems == []


def test_a_cpu_without_avx2_is_warned_of_where_its_features_are_labelled():
    feature = "feature.node.kubernetes.io/cpu-cpuid."
    nodes = [node("plain"), *(node(one.lower(), labels={feature + one: "true"}) for one in ("AVX", "AVX2"))]
    (warning,) = sized("o/llama-1b", nodes=nodes).problems
    assert warning.warning and "would crash on avx: " in warning.found
