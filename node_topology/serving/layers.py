"""What each layer of a model keeps in the KV cache, read from the keys of its config.json.

No architecture is known by name. A config with a key that changes the cache in a way not read here gets no figure.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Final

from ..names import Json

_FULL: Final = ("full_attention", "attention", "deepseek_sparse_attention", "*")
_WINDOW: Final = ("sliding_attention", "chunked_attention")
_RECURRENT: Final = ("linear_attention", "mamba", "M")
_NO_TOKENS: Final = (*_RECURRENT, "conv", "moe", "mlp", "E", "-")
# The keys that give the shape of a recurrent layer's state, and how many states a request has with prefix caching.
_STATES: Final = {
    ("mamba_num_heads", "mamba_head_dim", "ssm_state_size"): 3,
    ("linear_num_value_heads", "linear_value_head_dim", "linear_key_head_dim"): 2,
}
_LISTS: Final = ("layer_types", "layers_block_type", "hybrid_override_pattern")
_KV_HEADS: Final = (
    *("n_head_kv", "num_kv_heads", "num_key_value_heads"),
    *("multi_query_group_num", "num_attention_groups"),
)
# A key like these says that only some layers are attention, so the config must also say which.
_MIXED: Final = re.compile(
    r"mamba|ssm|linear_|hybrid|recurrent|lru_|block_types|att(n|ention)_(type|layer)|attn_idx"
)
# With one of these, layers share a cache, or have one of another shape.
_UNREAD: Final = re.compile(
    r"kv_shar|shared_kv|kv_reuse|use_cla|cross_attention|is_encoder_decoder|sparse_attention|heads_per_layer"
    r"|per_layer_config|^attn_config|^window_size|local_attention"
)


@dataclass(frozen=True)
class Layers:
    """`count` layers whose caches have one shape. They are stored with a model's size."""

    count: int
    kv_heads: int
    values: int
    """Of one token in one head: its key and its value."""
    window: int = 0
    """The most tokens that a layer looks back at. 0 if it keeps them all."""
    fixed_bytes: int = 0
    """More bytes of one token, whatever the cache's type."""

    def token_bytes(self, workers: int, value_bytes: int) -> int:
        """On each worker. With more workers than heads, each has a copy of one head."""
        return self.count * (-(-self.kv_heads // workers) * self.values * value_bytes + self.fixed_bytes)


def number(config: Json, *keys: str) -> int:
    """The first of these keys that holds a positive whole number, or else 0."""
    return next((config[key] for key in keys if type(config.get(key)) is int and config[key] > 0), 0)


def section(config: Json, key: str) -> Json:
    return config[key] if isinstance(config.get(key), dict) else {}


def heads(config: Json) -> int:
    return number(config, "num_attention_heads", "n_head", "n_heads")


def depth(config: Json) -> int:
    return number(config, "num_hidden_layers", "n_layer", "num_layers")


def cached(config: Json, context: int) -> tuple[Layers, ...] | None:
    """The layers that keep tokens: none in an encoder. None if the config does not say."""
    if _is_encoder(config):
        return ()
    try:
        found = Counter(one for one in _each_layer(config, context) if one)
    except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        return None
    return tuple(Layers(count, *shape) for shape, count in found.items()) or None


def states(config: Json) -> tuple[int, int]:
    """The bytes of one state in all recurrent layers, and their number. Only for a config that `cached` can read."""
    for keys, copies in _STATES.items():
        if values := math.prod(number(config, key) for key in keys):
            wide = "float32" in (config.get("mamba_ssm_cache_dtype"), config.get("mamba_ssm_dtype"))
            recurrent = sum(one in _RECURRENT for one in _kinds(config, False))
            return values * (4 if wide else 2) * recurrent, copies
    return 0, 0


def are_plain(config: Json, layers: tuple[Layers, ...]) -> bool:
    """Whether they are all of the cache. vLLM adds to a window, a state or an index by the GPU and the load."""
    if any(one.window or one.fixed_bytes for one in layers):
        return False
    return not layers or "block_configs" in config or sum(one.count for one in layers) == depth(config)


def _is_encoder(config: Json) -> bool:
    kind = str(config.get("model_type"))
    both_ways = config.get("is_causal") is False or config.get("use_bidirectional_attention") is True
    return both_ways or (("bert" in kind or kind in ("new", "mpnet")) and not config.get("is_decoder"))


def _each_layer(config: Json, context: int) -> list[tuple[int, int, int, int] | None]:
    """The fields of `Layers` but the count, or None for a layer that keeps no tokens."""
    if any(value and _UNREAD.search(key) for key, value in config.items()):
        raise LookupError
    if ratios := config.get("compress_ratios"):
        return [_compressed(config, ratio) for ratio in ratios[: depth(config)]]
    window = number(config, "sliding_window", "attention_chunk_size")
    found: list[tuple[int, int, int, int] | None] = []
    for index, kind in enumerate(_kinds(config, 0 < window < context)):
        if kind in _NO_TOKENS:
            found.append(None)
        elif kind in _FULL or (kind in _WINDOW and window):
            looks_back = window if kind in _WINDOW else 0
            found.append((*_shape(config, index, bool(looks_back)), looks_back, _index_bytes(config, index)))
        else:
            raise LookupError(kind)
    return found


def _kinds(config: Json, has_window: bool) -> list[str]:
    """Each layer's kind, from whichever way the config says it."""
    full, windowed, every = _FULL[0], _WINDOW[0], range(min(depth(config), 1000))
    if listed := next(filter(None, map(config.get, _LISTS)), None):
        return list(listed)[: depth(config) or None]
    if blocks := config.get("block_configs"):
        parts = [block["attention"] for block in blocks]
        return ["mlp" if one.get("no_op") or one.get("replace_with_linear") else full for one in parts]
    if flags := config.get("attn_type_list"):
        return [full if one else "mamba" for one in flags]
    if pattern := config.get("hybrid_layer_pattern"):
        return [windowed if one else full for one in pattern]
    if numbers := section(config, "linear_attn_config").get("full_attn_layers"):
        return [full if index + 1 in numbers else "mamba" for index in every]
    if step := number(config, "full_attention_interval"):
        return ["mamba" if (index + 1) % step else full for index in every]
    if any(value and _MIXED.search(key) for key, value in config.items()):
        raise LookupError
    if not has_window or config.get("use_sliding_window") is False:
        return [full for _ in every]
    # Where the config does not say which layers have the window, the least that they can take is with all.
    step = number(config, "sliding_window_pattern", "no_rope_layer_interval")
    step = step or (4 if config.get("attention_chunk_size") else 0)
    return [full if step and (index + 1) % step == 0 else windowed for index in every]


def _shape(config: Json, index: int, windowed: bool) -> tuple[int, int]:
    """A layer's KV heads, and the values of a token in each."""
    if latent := number(config, "kv_lora_rank"):  # multi-head latent attention: every worker has all of it
        return 1, latent + number(config, "qk_rope_head_dim")
    own = "swa_" if windowed else "global_"
    size = number(config, f"{own}head_dim", "head_dim", "attention_head_dim", "kv_channels")
    size = size or number(config, "hidden_size", "n_embd") // heads(config)
    if blocks := config.get("block_configs"):
        kv_heads = heads(config) // int(blocks[index]["attention"]["n_heads_in_group"])
    elif config.get("multi_query") and not config.get("new_decoder_architecture"):
        kv_heads = 1
    else:
        special = "swa_num_key_value_heads" if windowed else "num_global_key_value_heads"
        kv_heads = number(config, special, *_KV_HEADS)
        # A text_config leaves out what its class has by default, and a list has a number for each layer.
        if not kv_heads and ("text_config" in config or config.get("num_key_value_heads")):
            raise LookupError
    kv_heads = kv_heads or heads(config)
    if size < 1 or kv_heads < 1:
        raise LookupError
    return kv_heads, size + (number(config, f"{own}v_head_dim", "v_head_dim") or size)


def _index_bytes(config: Json, index: int) -> int:
    """Sparse attention keeps an index beside the cache, in FP8 with a scale. Some layers use another's."""
    size, kinds = number(config, "index_head_dim"), config.get("indexer_types")
    return size + 4 if size and (not kinds or kinds[index] == "full") else 0


def _compressed(config: Json, ratio: int) -> tuple[int, int, int, int] | None:
    """A layer that keeps one entry in FP8 for every `ratio` tokens. Only those of the least ratio have an index."""
    if ratio <= 1:
        return None
    entry = number(config, "head_dim") + number(config, "qk_rope_head_dim")
    indexed = ratio == min(one for one in config["compress_ratios"] if one > 1)
    return 1, 0, 0, int((entry + indexed * _index_bytes(config, 0)) // ratio)
