"""Why vLLM would not start with a model's keys. Each fault names a key of the model, and has no fix yet.

A fault that is not certain is a warning.
"""

from collections.abc import Iterator, Sequence

from ..errors import Problem
from ..settings import Model
from . import sizing
from .hardware import NodeKind
from .sizing import CACHE_VARIABLE, GIB, Needs, shown
from .weights import Weights


def faults(model: Model, weights: Weights, kinds: Sequence[NodeKind]) -> list[Problem]:
    """A wrong split or length hides the faults of memory, which would be worked out from it."""
    need = sizing.needs(model, weights)
    found = [*_split(model, weights), *(_length(model, weights, need) if need else ())]
    if not need or not all(one.warning for one in found):
        return found
    if model.gpus:
        return [*found, *_on_gpus(model, need, kinds)]
    for key, memory in memories(model).items():
        found += _on_cpu(key, model, memory, need)
    return found


def memories(model: Model) -> dict[str, str]:
    """Each `memory` of a model's pods, by its key."""
    own = model.prefill.memory if model.prefill else None
    return {"memory": model.memory, **({"prefill.memory": own} if own else {})}


def gpu_sizes(model: Model, kinds: Sequence[NodeKind]) -> list[int]:
    """The bytes of a GPU on each kind of node that could take the model, least first. 0 where no label says."""
    return sorted({kind.gpu_memory for kind in kinds if kind.takes(model)})


def _split(model: Model, weights: Weights) -> Iterator[Problem]:
    if any(flag.startswith(("--hf-overrides", "--hf-config-path")) for flag in model.flags):
        return
    parts = model.tensor_size
    key = "gpus" if model.gpus == parts and not model.tensor_parallel else "tensor_parallel"
    over = f"over {parts} {'GPUs' if model.gpus else 'workers'}"
    uneven = [one.kv_heads for one in weights.cached or () if one.kv_heads % parts and parts % one.kv_heads]
    if weights.heads % parts:
        yield Problem(key, f"vLLM cannot split {model.name}'s {weights.heads} attention heads evenly {over}")
    elif uneven:
        yield Problem(key, f"vLLM cannot split {model.name}'s {uneven[0]} key-value heads evenly {over}")
    elif weights.even_parts % parts:
        what = "matrices" if weights.value_bytes else "matrices, in whole quantisation groups,"
        found = (
            f"vLLM will probably stop while it loads {model.name}, whose {what} cannot be split evenly {over}"
        )
        yield Problem(key, found, warning=True)


def _length(model: Model, weights: Weights, need: Needs) -> Iterator[Problem]:
    length = need.length or 0
    if 0 < weights.limit < length and "VLLM_ALLOW_LONG_MAX_MODEL_LEN" not in model.env:
        found = f"{length} is more than the {weights.limit} tokens that {model.name} takes"
        doubt = length <= weights.yarn_limit and not sizing.has_known_vllm(model)
        yield Problem(
            "max_model_len", found + " in vLLM 0.32, though older versions allow it" * doubt, "", doubt
        )


def _on_cpu(key: str, model: Model, memory: str, need: Needs) -> Iterator[Problem]:
    cache, total = sizing.cpu_cache(model, memory, need), sizing.to_bytes(memory)
    if cache < need.least_cache:
        found = f"{cache} GiB of KV cache is too little for vLLM to start: {_request(need)}"
        yield Problem(f"env.{CACHE_VARIABLE}", found)
        return
    # An encoder allocates no cache, and with that flag the variable is not set.
    caches = 0 if need.caches == () or sizing.CACHE_FLAG in model.flags else cache * need.workers * GIB
    least = need.before_cache + caches
    if least > total:
        found = (
            f"{model.name} needs at least {shown(least)} and has {memory}: "
            f"{shown(need.weights)} of weights, {shown(caches)} of KV cache"
            f"{f' for requests of {need.length} tokens' if need.length and need.caches else ''}, "
            f"and {shown(need.before_cache - need.weights)} for vLLM itself"
        )
        yield Problem(key, found)
    elif least + need.page_cache > total:
        # Not certain: pages that another pod has read on that node are charged to it.
        found = (
            f"{model.name} may not start in {memory}. It needs {shown(least)}, and vLLM also counts as used "
            f"the {shown(need.page_cache)} of files that it reads from the model's cache volume"
        )
        yield Problem(key, found, warning=True)
    else:
        yield from _barely(model, need, cache * GIB)


def _on_gpus(model: Model, need: Needs, kinds: Sequence[NodeKind]) -> Iterator[Problem]:
    sizes = gpu_sizes(model, kinds)
    small = [size for size in sizes if size and sizing.gpu_cache(model, size, need) < need.request]
    if not small:
        if size := next(filter(None, sizes), 0):
            yield from _barely(model, need, sizing.gpu_cache(model, size, need))
        return
    size, share = small[-1], shown(need.weights // need.workers)
    left = sizing.gpu_cache(model, size, need)
    device = "MIG slice" if model.mig else "GPU"
    where = f"one {device} with {shown(size)} of memory"
    why = f"its weights take {share}"
    if need.workers > 1:
        where = f"{need.workers} {device}s with {shown(size)} of memory each"
        why += f" on each {device}"
    if left > 0:
        why += f", which leaves {shown(left)} for the KV cache, and {_request(need)}"
    elif need.weights // need.workers < size:
        why += f", and vLLM has only {shown(max(0, left + need.weights // need.workers))} of it for them"
    if small == sizes:
        yield Problem("gpus", f"{model.name} does not fit on {where}: {why}")
    else:
        found = f"{model.name} may be scheduled on a node where it does not fit, on {where}: {why}"
        yield Problem("gpu_product", found, warning=True)


def _barely(model: Model, need: Needs, cache: int) -> Iterator[Problem]:
    if need.length and cache < need.ample_request:
        found = f"{model.name} may not start: its KV cache has {shown(cache)}, and {_request(need)}"
        yield Problem("max_model_len", found, warning=True)


def _request(need: Needs) -> str:
    request = f"one request of {need.length} tokens" if need.length else "the shortest request"
    return f"{request} takes {'' if need.exact else 'at least '}{shown(need.request)}"
