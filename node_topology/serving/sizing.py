"""The memory that vLLM needs for a model: its weights, its own, and the KV cache of one full-length request.

vLLM refuses to start with a smaller cache. The sums are the least that it needs, so "does not fit" is certain.
"""

import json
import math
from dataclasses import asdict, dataclass
from typing import Final

from ..kube import quantity
from ..settings import Model
from ..settings.vllm_arguments import count
from .weights import Weights

GIB: Final = 2**30
CACHE_VARIABLE: Final = "VLLM_CPU_KVCACHE_SPACE"
_CPU_BLOCK, _GPU_BLOCK = 128, 16  # tokens
_GPU_SHARE = 0.92  # the default of --gpu-memory-utilization
_GPU_ACTIVATIONS = GIB // 2
_SERVER, _WORKER = GIB, GIB // 2  # what vLLM's processes hold on a CPU; docs/conformance.md has the measure
_FLOAT32 = ("float32", "float")
# With any of these, the sums below no longer describe what vLLM loads.
_UNSIZED_FLAGS = (
    *("--quantization", "--cpu-offload-gb", "--hf-overrides", "--load-format", "--pipeline-parallel-size"),
    *("--kv-cache-memory-bytes", "--num-gpu-blocks-override", "--enable-expert-parallel"),
    *("--decode-context-parallel-size", "--hf-config-path", "--language-model-only"),
)


@dataclass(frozen=True)
class Size:
    """What the hub said of `source`, if anything. `asked` is a digest of the keys that were checked against it."""

    source: str
    asked: str
    weights: Weights | None
    auto_on_gpus: bool = False
    """Whether its GPU pods may get --max-model-len=auto. A model that was installed without it stays so."""

    def text(self) -> str:
        """KServe copies this annotation to an InferenceService's pods, so any change to the text restarts them."""
        stored = {
            "source": self.source,
            "asked": self.asked,
            "weights": self.weights and asdict(self.weights),
        }
        return json.dumps(stored | ({"auto_on_gpus": True} if self.auto_on_gpus else {}), sort_keys=True)


@dataclass(frozen=True)
class Needs:
    weights: int
    """Bytes in memory, over all workers."""
    workers: int
    per_token: int | None
    """Bytes of one token in each worker's cache. None if we cannot tell."""
    length: int | None
    """The tokens of a full-length request. None if vLLM is told to fit them to the cache."""
    block: int

    @property
    def request(self) -> int:
        """Bytes of one full-length request in each worker's cache. vLLM keeps one more block for itself."""
        blocks = math.ceil((self.length or 1) / self.block) + 1
        return blocks * self.block * (self.per_token or 0)

    @property
    def least_cache(self) -> int:
        """In whole GiB, as vLLM takes it on a CPU."""
        return math.ceil(self.request / GIB)

    @property
    def before_cache(self) -> int:
        """On a CPU, the pod's memory less its caches."""
        return self.weights + _SERVER + _WORKER * self.workers

    def tokens_in(self, cache: int) -> int:
        """The longest request that a worker's cache of this many bytes holds."""
        return max(0, cache // (self.block * self.per_token) - 1) * self.block if self.per_token else 0

    def ample_memory(self, cache_gib: int) -> int:
        """In GiB, with room for compiling and for the activations of a full batch."""
        return math.ceil(1.15 * (self.weights / GIB + 3 * self.workers) + cache_gib * self.workers)


def needs(model: Model, weights: Weights | None) -> Needs | None:
    """None where the model, or what its arguments make of it, is unknown."""
    if not weights or unsized_flag(model):
        return None
    # Unless it is told otherwise, vLLM loads float32 weights at half precision.
    value = 4 if model.argument("--dtype") in _FLOAT32 else 2
    cached = 1 if "fp8" in (model.argument("--kv-cache-dtype") or "") else value
    values, asked = weights.cache_values(model.tensor_size), model.argument("--max-model-len")
    return Needs(
        weights=weights.size * value // weights.value_bytes if weights.value_bytes else weights.size,
        workers=model.tensor_size,
        per_token=None if values is None else values * cached,
        length=model.max_model_len or (count(asked) if asked else weights.context),
        block=count(model.argument("--block-size")) or (_GPU_BLOCK if model.gpus else _CPU_BLOCK),
    )


def has_auto_length(model: Model, size: Size | None) -> bool:
    """Whether vLLM is told to shorten the length to what its cache holds, since we cannot work the cache out."""
    if model.max_model_len or model.image:  # another image may be older than `auto`
        return False
    if model.gpus and not (size and size.auto_on_gpus):
        return False
    need = needs(model, size.weights if size else None)
    return not need or need.per_token is None


def unsized_flag(model: Model) -> str | None:
    return next((flag for flag in _UNSIZED_FLAGS if flag in model.flags), None)


def cpu_cache(model: Model, memory: str, need: Needs | None) -> int:
    """Each worker's KV cache in GiB: a quarter of the pod's memory, or what one request needs, or what is left."""
    if given := count(model.env.get(CACHE_VARIABLE)):
        return given
    total = to_bytes(memory)
    cache = total // GIB // 4 // model.tensor_size
    if need:
        spare = (total // GIB - need.ample_memory(0)) // need.workers
        cache = max(min(cache, spare), need.least_cache)
    return max(1, cache)


def gpu_cache(model: Model, device_memory: int, need: Needs) -> int:
    """The bytes that one device has left for its cache."""
    try:
        share = min(1.0, float(model.argument("--gpu-memory-utilization") or _GPU_SHARE))
    except ValueError:
        share = _GPU_SHARE
    return int(device_memory * share) - need.weights // need.workers - _GPU_ACTIVATIONS


def disk(model: Model, weights: Weights | None) -> str | None:
    """The node's disk that a pod asks for: the download, and some for compiled code and logs."""
    weights = None if model.cache else weights
    return model.disk or (f"{math.ceil(weights.download * 1.05 / GIB) + 2}Gi" if weights else None)


def to_bytes(amount: str) -> int:
    return quantity.parse(amount) // 1000


def shown(size: int) -> str:
    return quantity.show("memory", size * 1000)
