"""What a model's config files, and the sizes of its other files, say of the memory that it needs."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Final

from ..names import Json
from . import layers
from .layers import Layers, number, section

NOT_DOWNLOADED: Final = ("original/*", "onnx/*", "openvino/*", "*.h5", "*.msgpack", "*.ot")
"""Copies of the weights for other runtimes. They would double the download."""

FORMAT: Final = 2

_QUANTIZATION, _SENTENCES = "hf_quant_config.json", "sentence_bert_config.json"
_TOKENIZER, _MISTRAL = "tokenizer_config.json", "params.json"
_LENGTH_KEYS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_target_positions"),
    *("max_sequence_length", "max_seq_length", "seq_len"),
)
_ALREADY_SCALED = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")
_EXPERT_KEYS = ("num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts")


@dataclass(frozen=True)
class Weights:
    """These fields are stored in an annotation of the model's resource, so new ones need a default."""

    size: int
    """Bytes that vLLM loads from the files."""
    download: int
    """Bytes of all that is downloaded."""
    value_bytes: int = 0
    """Of one weight. 0 if they are quantised."""
    heads: int = 0
    context: int = 0
    """The length that vLLM serves unless it is given one. 0 if the config does not say."""
    limit: int = 0
    """The longest that it can be given."""
    yarn_limit: int = 0
    """The longest that versions before 0.32 may allow, which stretch a length by its YaRN factor."""
    cached: tuple[Layers, ...] | None = None
    """The layers that keep tokens in the KV cache: none in an encoder. None if we cannot tell."""
    state: int = 0
    """Bytes of one state in all of its recurrent layers, which keep that in place of tokens."""
    states: int = 0
    """How many of those a request has with prefix caching."""
    plain: bool = False
    """Whether `cached` is all of the cache. If not, it is the least that vLLM needs."""
    cache_bytes: int | None = 0
    """Of a value in the cache, if the checkpoint asks for a type. None for one that we cannot size."""
    even_parts: int = 0
    """The most equal parts that all of its matrices can be cut into, in whole quantisation groups."""
    experts: bool = False
    skipped: tuple[str, ...] = ()
    """Patterns of further copies of the weights, which are not downloaded."""
    commit: str = ""
    """Of the repository, for a model with a cache: the one that is downloaded."""
    adapters: tuple[str, ...] = ()
    """The sources of the adapters that were measured. `download` includes their files."""
    adapter_rank: int = 0
    """The highest of their ranks."""
    adapter_size: int = 0
    """The least that the largest of them takes in memory."""
    format: int = FORMAT
    """What an earlier release stored may be wrong. It refuses nothing, and the hub is asked again."""


def is_downloaded(path: str, skipped: Collection[str] = ()) -> bool:
    return not any(fnmatch(path, pattern) for pattern in (*NOT_DOWNLOADED, *skipped))


def further_configs(config: Json, files: Collection[str]) -> list[str]:
    """Those of the repository's files that vLLM reads beside config.json."""
    wanted = {
        _QUANTIZATION: not config.get("quantization_config"),
        _SENTENCES: True,
        _TOKENIZER: config.get("position_embedding_type") == "absolute",
        _MISTRAL: any(fnmatch(path, "consolidated*.safetensors") for path in files),
    }
    return [path for path, is_read in wanted.items() if is_read and path in files]


def measure(
    config: Json, files: Mapping[str, int], further: Mapping[str, Json] | None = None
) -> Weights | None:
    """`files` has each file's size, and `further` the content of `further_configs`. None if we find no weights."""
    further = further or {}
    safetensors = _one_copy(files, "*.safetensors")
    if not (size := safetensors or _one_copy(files, "pytorch_model*.bin")):
        return None
    unread = ("*.gguf", "pytorch_model*.bin") if safetensors else ("*.gguf",)
    skipped = tuple(one for one in unread if any(fnmatch(path, one) for path in files))
    text = config | section(config, "text_config")
    quantization = section(text, "quantization_config") or section(text, "compression_config")
    quantization = quantization or further.get(_QUANTIZATION, {})
    quantization = quantization | section(quantization, "quantization")
    context, limit, yarn_limit = _lengths(section(config, "text_config") or config, further)
    cached = layers.cached(text, limit or 2**31)
    state, states = layers.states(text) if cached and not text.get("compress_ratios") else (0, 0)
    # A config without a type is most often of an old model in float32, and that guess gives the smaller size.
    full_precision = (text.get("dtype") or text.get("torch_dtype")) in ("float32", None)
    # The files may hold layers for speculative decoding, which vLLM does not load by default.
    drafts = number(text, "num_nextn_predict_layers", "num_mtp_modules", "mtp_num_hidden_layers")
    return Weights(
        size=size - size * drafts // (drafts + layers.depth(text)) if layers.depth(text) else size,
        download=sum(n for path, n in files.items() if is_downloaded(path, skipped)),
        value_bytes=0 if quantization else 4 if full_precision else 2,
        heads=layers.heads(text),
        context=context,
        limit=limit,
        yarn_limit=yarn_limit,
        cached=cached,
        state=state,
        states=states,
        plain=cached is not None and layers.are_plain(text, cached),
        cache_bytes=_cache_bytes(quantization),
        even_parts=_even_parts(text, quantization),
        experts=number(text, *_EXPERT_KEYS) > 1,
        skipped=skipped,
    )


def _one_copy(files: Mapping[str, int], pattern: str) -> int:
    """A repository may hold its weights whole, in shards, in other shards, consolidated, and at another precision."""
    copies: Counter[tuple[bool, object]] = Counter()
    for path, size in files.items():
        if "/" not in path and fnmatch(path, pattern):
            variant = re.findall(r"[._-]((?:fp|bf|int)\d+)\b", path.lower())
            form = re.findall(r"-of-\d+|^consolidated|^(?:pytorch_)?model\.\w+$", path)
            copies[bool(variant), (*variant, *form)] += size
    # What is much smaller than the rest is no copy, but a part such as an adapter.
    whole = [(variant, size) for (variant, _), size in copies.items() if 5 * size >= max(copies.values())]
    return min(whole, default=(False, 0))[1]


def _lengths(text: Json, further: Mapping[str, Json]) -> tuple[int, int, int]:
    """`context`, `limit` and `yarn_limit`, as vLLM derives them."""
    own = number(text, "model_max_length")
    length = own or min(filter(None, (number(text, key) for key in _LENGTH_KEYS)), default=0)
    length = number(further.get(_MISTRAL, {}), "max_position_embeddings") or length
    length = min(length, number(further.get(_TOKENIZER, {}), "model_max_length") or length)
    rope = section(text, "rope_scaling") or section(text, "rope_parameters")
    rope = section(rope, "full_attention") or rope  # some have one for each kind of layer
    kind, factor = rope.get("rope_type") or rope.get("type"), rope.get("factor") or 1
    if not (isinstance(factor, int | float) and 0 < factor < 2**20):  # NaN is not
        return 0, 0, 0
    original = number(rope, "original_max_position_embeddings") or length
    yarn_limit = int(original * factor) if kind == "yarn" else 0
    if kind not in _ALREADY_SCALED and "gemma3" not in str(text.get("model_type")):
        length = int(length * factor)
    length = number(further.get(_SENTENCES, {}), "max_seq_length") or length
    short = number(text, "original_max_position_embeddings") if kind in ("longrope", "su") else 0
    return short or length, max(length, own), yarn_limit


def _cache_bytes(quantization: Json) -> int | None:
    is_modelopt = (
        section(quantization, "producer").get("name") == "modelopt" and "quantization" in quantization
    )
    if not (is_modelopt or quantization.get("quant_method")):  # vLLM does not know the method
        return 0
    asked = quantization.get("kv_cache_scheme") or quantization.get("kv_cache_quant_algo")
    if isinstance(asked, dict):
        return 1 if asked.get("num_bits") == 8 else None
    return {"none": 0, "fp8": 1}.get(str(asked).lower())


def _even_parts(text: Json, quantization: Json) -> int:
    block = quantization.get("weight_block_size")
    group = number({"block": block[-1]} if isinstance(block, list) and block else {}, "block")
    if quantization.get("quant_method") in ("awq", "gptq"):
        group = number(quantization, "group_size")
    # vLLM cuts the groups of routed experts finer where it must, but not those of dense layers and shared experts.
    dense = not number(text, *_EXPERT_KEYS) or number(text, "first_k_dense_replace")
    widths = [
        number(text, "intermediate_size") if dense else 0,
        number(text, "shared_expert_intermediate_size"),
        number(text, "moe_intermediate_size") * number(text, "n_shared_experts"),
    ]
    return math.gcd(
        *(width // group if group and width % group == 0 else width for width in widths),
        -(-number(text, "vocab_size") // 64) * 64,  # vLLM pads it
        *(number(text, key) for key in ("moe_intermediate_size", "linear_num_key_heads", "mamba_num_heads")),
        *(groups for key in ("n_groups", "o_groups") if (groups := number(text, key)) > 1),
    )
