"""Sizes models through the real hub client, from a hub on loopback with real models' dimensions."""

import json
import re

from node_topology import settings
from node_topology.policy import TopologyPolicy
from node_topology.preflight.sizes import size_models
from node_topology.sandbox.shapes import node
from node_topology.serving import model_pods

GB = 10**9
READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}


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


def repository(config, gigabytes, **further):
    """A file is its JSON, or else its size in GB."""
    more = {f"{name}.json": content for name, content in further.items()}
    return {"config.json": config, "model.safetensors": gigabytes, **more}


QWEN_7B = dimensions(28, 28, 4, 3584, 32768, sliding_window=131072, use_sliding_window=False)
QWEN_72B = dimensions(80, 64, 8, 8192, 32768, intermediate_size=29568)
LLAMA_1B = dimensions(16, 32, 8, 2048, 131072, rope_scaling={"rope_type": "llama3", "factor": 32.0})
DEEPSEEK = dimensions(61, 128, 128, 7168, 163840, kv_lora_rank=512, qk_rope_head_dim=64)
_FP8 = {"quantization_config": {"quant_method": "fp8"}}
_AWQ = {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}}
_LONG_ROPE = {"original_max_position_embeddings": 4096, "rope_scaling": {"type": "longrope"}}
_BLOCKS = [{"attention": {"no_op": index >= 49, "n_heads_in_group": 8}} for index in range(80)]
REPOSITORIES = {
    "o/qwen-7b": {"config.json": QWEN_7B, "model-1.safetensors": 7.6, "model-2.safetensors": 7.63},
    "o/qwen-72b": repository(QWEN_72B, 145.4),
    "o/qwen-72b-awq": repository(QWEN_72B | _AWQ, 41.5),
    "o/qwen3-0.6b": repository(dimensions(28, 16, 8, 1024, 40960, head_dim=128), 1.5),
    "o/llama-1b": repository(LLAMA_1B, 2.47) | {"original/consolidated.pth": 2.47},
    "o/llama-70b-fp8": repository(
        dimensions(80, 64, 8, 8192, 131072),
        72.7,
        hf_quant_config={
            "producer": {"name": "modelopt"},
            "quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"},
        },
    ),
    "o/llama-4": repository(
        {"text_config": dimensions(48, 40, 8, 5120, 10485760, head_dim=128, attention_chunk_size=8192)}, 217.3
    ),
    "o/minilm": repository(
        dimensions(6, 12, 12, 384, 512, model_type="bert"), 0.09, sentence_bert_config={"max_seq_length": 256}
    ),
    "o/deepseek": repository(DEEPSEEK | _FP8 | {"n_routed_experts": 256}, 688.6),
    "o/phi-4": repository(dimensions(40, 40, 10, 5120, 16384), 29.3),
    "o/phi-4-mini": repository(
        dimensions(32, 24, 8, 3072, 131072, sliding_window=262144, **_LONG_ROPE), 7.67
    ),
    "o/mixtral": repository(dimensions(32, 32, 8, 4096, 32768), 93.4),
    "o/command-r": repository(dimensions(40, 64, 64, 8192, 8192, model_max_length=131072), 69.96),
    "o/nemotron": repository(dimensions(80, 64, None, 8192, 131072, block_configs=_BLOCKS), 99.7),
    "o/three-ways": repository(dimensions(30, 24, 4, 3072, 4096), 50),
    "o/gated": repository(LLAMA_1B, 2.47),
    "o/twice": repository(LLAMA_1B, 2.47) | {"pytorch_model.bin": 2.47, "model.gguf": 9},
    "o/mamba": repository({"num_hidden_layers": 24, "ssm_cfg": {"a": 1}}, 0.5),
    "o/large-mamba": repository({"num_hidden_layers": 24, "ssm_cfg": {"a": 1}, "dtype": "bfloat16"}, 100),
    "o/nan": repository(LLAMA_1B | {"rope_scaling": {"type": "linear", "factor": float("nan")}}, 2.47),
    "o/gguf": {"config.json": {}, "model.gguf": 1},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if isinstance(content, dict):
            (folder / name).write_text(json.dumps(content))
        else:
            with (folder / name).open("wb") as sparse:
                sparse.truncate(int(content * GB))
    return folder


def gpu_node(product, gpus, name=None, labels=None, **more):
    mebibytes = {"H100": 81559, "L4": 23034, "L40S": 46068, "RTX": 97887}[product]
    own = {"nvidia.com/gpu.memory": str(mebibytes), "nvidia.com/gpu.product": product, **(labels or {})}
    return node(name or product.lower(), labels=own, devices={"nvidia.com/gpu": gpus}, **more)


H100 = gpu_node("H100", 8)


def sized(model, live=None, nodes=(H100,), config=None, **keys):
    """The sizes, with the model's containers, its errors, and its resource as `up` would leave it."""
    loaded = settings.load({"models": [{"name": "m", "model": model, **keys}], **(config or {})})
    sizes = size_models(loaded, lambda _: live, nodes)
    (wanted,), size = loaded.models, sizes.by_model["m"]
    pods = model_pods.serving(wanted, TopologyPolicy.from_settings(loaded), loaded.images, size=size)
    sizes.pods = [one.spec for one in pods]
    sizes.containers = [one["containers"][0] for one in sizes.pods]
    sizes.errors = [one for one in sizes.problems if not one.warning]
    annotations = {
        model_pods.SIZE_ANNOTATION: size.text(),
        model_pods.FINGERPRINT_ANNOTATION: model_pods.fingerprint(wanted, pods),
    }
    sizes.live = {"metadata": {"annotations": annotations}}
    return sizes


def cache(container):
    return next(int(one["value"]) for one in container["env"] if one["name"] == "VLLM_CPU_KVCACHE_SPACE")


def has_auto_length(sizes):
    return "--max-model-len=auto" in sizes.containers[0].get("args", ())


def offers(problem):
    """The keys that a fix says to set, for each of its choices."""
    choices = problem.fix.split(", or ") if problem.fix.startswith("Set ") else []
    return [dict(re.findall(r"(\w+): (\w+)", one)) for one in choices]
