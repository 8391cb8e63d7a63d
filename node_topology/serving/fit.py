"""Whether vLLM would start with a model's keys, and if not, the values to write."""

import math
import re
from collections.abc import Iterable, Iterator

from ..errors import Problem
from ..kube.objects import labels_of
from ..names import HOSTNAME_LABEL, Json
from ..settings import Model
from ..settings.vllm_arguments import count
from . import sizing
from .sizing import CACHE_VARIABLE, GIB, Needs, shown
from .weights import Weights

_SHORTEST = 512  # no shorter max_model_len is worth suggesting


def problems(key: str, model: Model, weights: Weights, nodes: Iterable[Json]) -> Iterator[Problem]:
    """`key` is the model's own, such as models[0]."""
    tensor = model.tensor_size
    if weights.heads % tensor and "--hf-overrides" not in model.flags:
        most = model.gpus or weights.heads
        divisors = ", ".join(str(n) for n in range(1, most + 1) if weights.heads % n == 0)
        found = f"{model.name}'s {weights.heads} attention heads cannot be split over {tensor} devices"
        yield Problem(f"{key}.tensor_parallel", found, f"Set tensor_parallel to one of {divisors}.")
        return
    if model.disk and sizing.to_bytes(model.disk) < weights.download:
        found = f"{model.disk} is less than {model.name}'s download of {shown(weights.download)}"
        yield Problem(f"{key}.disk", found, "Remove the key, and the pod asks for what it needs.")
    if not (need := sizing.needs(model, weights)):
        return
    if 0 < weights.context < (need.length or 0) and "VLLM_ALLOW_LONG_MAX_MODEL_LEN" not in model.env:
        found = f"{need.length} is more than the {weights.context} tokens that {model.name} takes"
        yield Problem(f"{key}.max_model_len", found, f"Write {weights.context} or less.")
    elif not model.gpus:
        yield from _on_cpu(key, "memory", model, model.memory, need)
        if model.prefill and model.prefill.memory:
            yield from _on_cpu(key, "prefill.memory", model, model.prefill.memory, need)
    elif memory := device_memory(model, nodes):
        yield from _on_gpus(key, model, memory, weights, need)


def device_memory(model: Model, nodes: Iterable[Json]) -> int | None:
    """The bytes of the largest device that the model may get. None unless every such node's labels say."""
    if model.mig:
        return int(re.findall(r"(\d+)gb", model.mig)[0]) * GIB
    wanted = {HOSTNAME_LABEL: model.node, model.product_label: model.gpu_product}
    sizes = [
        _labelled_memory(labels_of(node))
        for node in nodes
        if (node.get("status") or {}).get("allocatable", {}).get(model.device, "0") != "0"
        and all(labels_of(node).get(label) == value for label, value in wanted.items() if value)
    ]
    return max(sizes) if sizes and all(sizes) else None


def _labelled_memory(labels: dict[str, str]) -> int:
    """As NVIDIA's and AMD's node labellers write it: 81559 (MiB) and 192G."""
    mebibytes = count(labels.get("nvidia.com/gpu.memory")) or 0
    return mebibytes * 2**20 or (count(labels.get("amd.com/gpu.vram", "").removesuffix("G")) or 0) * GIB


def _on_cpu(key: str, field: str, model: Model, memory: str, need: Needs) -> Iterator[Problem]:
    cache, total = sizing.cpu_cache(model, memory, need), sizing.to_bytes(memory)
    if cache < need.least_cache:
        found = (
            f"{cache} GiB of KV cache cannot hold one request of {need.length} tokens, "
            f"which takes {shown(need.request)}, so vLLM would not start"
        )
        fix = f"Write {need.least_cache} or more, or remove it{_or_shorter(need, cache * GIB)}."
        yield Problem(f"{key}.env.{CACHE_VARIABLE}", found, fix)
        return
    caches = 0 if need.per_token == 0 else cache * need.workers * GIB  # an encoder allocates none
    if need.before_cache + caches > total:
        found = (
            f"{model.name} needs at least {shown(need.before_cache + caches)} and has {memory}: "
            f"{shown(need.weights)} of weights, {shown(caches)} of KV cache"
            f"{f' for requests of {need.length} tokens' if need.length and need.per_token else ''}, "
            f"and {shown(need.before_cache - need.weights)} for vLLM itself"
        )
        spare = 0 if CACHE_VARIABLE in model.env else (total // GIB - need.ample_memory(0)) // need.workers
        fix = f"Set {field}: {need.ample_memory(cache)}Gi{_or_shorter(need, spare * GIB)}."
        yield Problem(f"{key}.{field}", found, fix)


def _on_gpus(key: str, model: Model, memory: int, weights: Weights, need: Needs) -> Iterator[Problem]:
    left = sizing.gpu_cache(model, memory, need)
    if left >= need.request:
        return
    found = (
        f"{model.name} does not fit on {need.workers} of {shown(memory)}: each device would hold "
        f"{shown(need.weights // need.workers)} of weights, which leaves {shown(max(left, 0))} for the KV cache"
    )
    if need.request and need.length:
        found += f", and one request of {need.length} tokens takes {shown(need.request)}"
    fix = "Use larger devices or a quantised model"
    for gpus in range(need.workers + 1, 17) if not model.mig else ():
        split = sizing.needs(model.model_copy(update={"tensor_parallel": gpus}), weights)
        if split and weights.heads % gpus == 0 and sizing.gpu_cache(model, memory, split) >= split.request:
            fix = f"Set gpus: {max(gpus, model.gpus)}" + f" and tensor_parallel: {gpus}" * (
                bool(model.tensor_parallel) or gpus < model.gpus
            )
            break
    # Activations can take more than the least that was allowed for them.
    yield Problem(f"{key}.gpus", found, f"{fix}{_or_shorter(need, left - GIB)}.")


def _or_shorter(need: Needs, cache: int) -> str:
    tokens = need.tokens_in(cache)
    return f", or set max_model_len: {2 ** int(math.log2(tokens))}" if tokens >= _SHORTEST else ""
