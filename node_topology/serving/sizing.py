"""The memory that vLLM needs for a model: its weights, its own, and the KV cache of one full-length request.

vLLM refuses to start with a smaller cache. The sums are the least that it needs, so "does not fit" is certain.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Final

from ..kube import quantity
from ..settings import Model
from ..settings.vllm_arguments import count
from . import adapters
from .weights import Weights

GIB: Final = 2**30
CACHE_VARIABLE: Final = "VLLM_CPU_KVCACHE_SPACE"
CACHE_FLAG: Final = "--kv-cache-memory-bytes"
_CPU_BLOCK, _GPU_BLOCK = 128, 16  # tokens
_BATCH = 2048  # the smallest default of --max-num-batched-tokens
_GPU_SHARE = 0.92  # the default of --gpu-memory-utilization
_GPU_ACTIVATIONS = GIB // 2
_SERVER, _WORKER = GIB, GIB // 2  # what vLLM's processes hold on a CPU; conformance/sizing measures it
_FLOAT32 = ("float32", "float")
# With one of these, the files no longer say what vLLM loads.
_WEIGHT_FLAGS = (
    *("--quantization", "--cpu-offload-gb", "--offload-group-size", "--hf-overrides", "--load-format"),
    *("--pipeline-parallel-size", "--hf-config-path", "--language-model-only"),
)
# With one of these, the weights are known and the cache is not.
_CACHE_FLAGS = (CACHE_FLAG, "--num-gpu-blocks-override", "--decode-context-parallel-size")


@dataclass(frozen=True)
class Needs:
    weights: int
    """Bytes in memory, over all of a pod's workers."""
    workers: int
    caches: tuple[tuple[int, int], ...] | None
    """For each kind of layer: a token's bytes on each worker, and the most tokens kept, or 0. None if unknown."""
    exact: bool
    """Whether `caches` is all of the cache, and not only the least."""
    length: int | None
    """The tokens of a full-length request. None if vLLM fits them to the cache."""
    block: int
    states: int = 0
    """Bytes of a request in each worker's cache, whatever its length."""
    page_cache: int = 0
    """Bytes of files that the pod reads from a volume. vLLM on a CPU takes their page cache for used memory."""

    def cache_for(self, tokens: int) -> int:
        """Bytes of a request in each worker's cache. vLLM keeps one more block, of some layers, for itself."""
        return self.states + sum(
            size * self.block * (math.ceil(min(tokens, most or tokens) / self.block) + self.exact)
            for size, most in self.caches or ()
        )

    @property
    def request(self) -> int:
        return self.cache_for(self.length or 1)

    @property
    def least_cache(self) -> int:
        """In whole GiB, as vLLM takes it on a CPU."""
        return math.ceil(self.request / GIB)

    @property
    def ample_request(self) -> int:
        """vLLM pads a cache whose layers are of several kinds, by more than we can work out."""
        return self.request + (0 if self.exact else min(self.request, self.request // 10 + 2 * GIB))

    @property
    def ample_cache(self) -> int:
        return max(1, math.ceil(self.ample_request / GIB))

    @property
    def before_cache(self) -> int:
        """On a CPU, the pod's memory less its caches."""
        return self.weights + _SERVER + _WORKER * self.workers

    def tokens_in(self, cache: int) -> int:
        """The longest request that a worker's cache of this many bytes holds."""
        return bisect_right(range(1, 2**31), cache, key=self.cache_for)

    def ample_memory(self, cache_gib: int) -> int:
        """In GiB, with room for compiling and for the activations of a full batch."""
        own = 1.15 * (self.weights / GIB + 3 * self.workers)
        return math.ceil(own + self.page_cache / GIB + cache_gib * self.workers)


def needs(model: Model, weights: Weights | None) -> Needs | None:
    """None where the model, or what its arguments make of its weights, is unknown."""
    if not weights or unsized_flag(model, weights):
        return None
    # Unless it is told otherwise, vLLM loads float32 weights at half precision.
    value = 4 if model.argument("--dtype") in _FLOAT32 else 2
    size = weights.size * value // weights.value_bytes if weights.value_bytes else weights.size
    # vLLM spreads a model's experts over all the pods of a copy.
    pods = 1 + max(model.workers, model.prefill.workers if model.prefill else 0) if weights.experts else 1
    caches = _caches(model, weights, value)
    exact = caches is not None and weights.plain and pods == 1 and bool(weights.context or not caches)
    asked = model.argument("--max-model-len")
    default = weights.context if exact or model.image else None
    return Needs(
        weights=size // pods + adapters.slots(model) * weights.adapter_size,
        workers=model.tensor_size,
        caches=caches,
        exact=exact,
        length=model.max_model_len or (count(asked) if asked else default),
        block=count(model.argument("--block-size")) or (_GPU_BLOCK if model.gpus else _CPU_BLOCK),
        states=_states(model, weights) if caches else 0,
        page_cache=weights.size if model.cache and caches != () else 0,
    )


def _caches(model: Model, weights: Weights, value: int) -> tuple[tuple[int, int], ...] | None:
    kind = model.argument("--kv-cache-dtype") or "auto"
    types = {"auto": value if weights.cache_bytes == 0 else weights.cache_bytes, "float16": 2, "bfloat16": 2}
    value_bytes = 1 if "fp8" in kind else types.get(kind)
    if weights.cached is None or not value_bytes or any(flag in model.flags for flag in _CACHE_FLAGS):
        return None
    # A layer with a window also holds the tokens that are being read.
    batch = count(model.argument("--max-num-batched-tokens")) or _BATCH
    return tuple(
        (one.token_bytes(model.tensor_size, value_bytes), one.window and one.window + batch - 1)
        for one in weights.cached
    )


def _states(model: Model, weights: Weights) -> int:
    """Prefix caching is on by default for a model with recurrent layers in vLLM 0.32."""
    if any(flag.startswith("--mamba-") for flag in model.flags):
        return 0
    caching = (
        has_known_vllm(model) and model.task == "chat" and "--no-enable-prefix-caching" not in model.flags
    )
    return weights.state * (weights.states if caching else 1) // model.tensor_size


def has_known_vllm(model: Model) -> bool:
    """Whether it runs the version that these sums were checked against. llm-d's GPU image has its own."""
    return not (model.image or (model.gpus and model.is_llm))


def has_auto_length(model: Model, weights: Weights | None) -> bool:
    """Whether vLLM is told to shorten the length to what its cache holds, since we cannot work the cache out."""
    if model.max_model_len or model.image:  # another image may be older than `auto`
        return False
    need = needs(model, weights)
    return not (need and need.exact)


def unsized_flag(model: Model, weights: Weights) -> str | None:
    """An argument with which not even the weights can be sized."""
    flags = [*_WEIGHT_FLAGS, *(("--data-parallel-size", "-dp") if weights.experts else ())]
    return next((flag for flag in model.flags if flag.partition(".")[0] in flags), None)


def cpu_cache(model: Model, memory: str, need: Needs | None) -> int:
    """Each worker's KV cache in GiB: a quarter of the pod's memory, or what one request needs, or what is left."""
    if given := count(model.env.get(CACHE_VARIABLE)):
        return given
    total = to_bytes(memory)
    cache = total // GIB // 4 // model.tensor_size
    if need:
        spare = (total // GIB - need.ample_memory(0)) // need.workers
        cache = max(min(max(cache, need.ample_cache), spare), need.least_cache)
    return max(1, cache)


def gpu_cache(model: Model, device_memory: int, need: Needs) -> int:
    """The bytes that one device has left for its cache."""
    try:
        share = min(1.0, float(model.argument("--gpu-memory-utilization") or _GPU_SHARE))
    except ValueError:
        share = _GPU_SHARE
    share = 1.0 if CACHE_FLAG in model.flags else max(0.0, share)  # with that flag, vLLM ignores the share
    return int(device_memory * share) - need.weights // need.workers - _GPU_ACTIVATIONS


def disk(model: Model, weights: Weights | None) -> str | None:
    """The node's disk that a pod asks for: the download, and some for compiled code and logs."""
    weights = None if model.cache else weights
    return model.disk or (f"{math.ceil(weights.download * 1.05 / GIB) + 2}Gi" if weights else None)


def to_bytes(amount: str) -> int:
    return quantity.parse(amount) // 1000


def shown(size: int) -> str:
    return quantity.show("memory", size * 1000)
