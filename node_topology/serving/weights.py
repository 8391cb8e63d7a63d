"""What a model's config.json and files say of the memory that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Final

from ..names import Json

NOT_DOWNLOADED: Final = ("original/*", "onnx/*", "openvino/*", "*.h5", "*.msgpack", "*.ot")
"""Copies of the weights for other runtimes. They would double the download."""

_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length")
_ALREADY_SCALED = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")
_ENCODERS = ("bert", "roberta", "xlm-roberta", "modernbert", "nomic_bert", "new")
_NOT_ATTENTION = ("mamba", "ssm", "linear_", "hybrid", "attention_chunk_size", "num_kv_shared_layers")


@dataclass(frozen=True)
class Weights:
    """These fields are stored in an annotation of the model's resource, so new ones need a default."""

    size: int
    """Bytes of the files that vLLM loads."""
    download: int
    """Bytes of all that is downloaded."""
    value_bytes: int = 0
    """Of one weight. 0 if they are quantised."""
    heads: int = 0
    context: int = 0
    """The most tokens that the model takes."""
    layers: int | None = None
    """Those that keep every token in the KV cache: 0 in an encoder. None if we cannot size its cache."""
    kv_heads: int = 0
    head_size: int = 0
    latent_size: int = 0
    """With multi-head latent attention, the values of one token in one layer."""
    commit: str = ""
    """Of the repository, for a model with a cache: the one that is downloaded."""

    def cache_values(self, tensor: int) -> int | None:
        """The values that one token takes in the KV cache of each of `tensor` workers."""
        if self.layers is None:
            return None
        return self.layers * (self.latent_size or 2 * -(-self.kv_heads // tensor) * self.head_size)


def is_downloaded(path: str) -> bool:
    return not any(fnmatch(path, pattern) for pattern in NOT_DOWNLOADED)


def measure(config: Json, files: Mapping[str, int]) -> Weights | None:
    """`files` has the size of each downloaded file. None if none of them holds weights in a form that we know."""
    # Mistral's repositories hold the weights twice: in shards, and consolidated.
    forms = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin")
    sizes = (sum(n for path, n in files.items() if "/" not in path and fnmatch(path, form)) for form in forms)
    if not (size := next(filter(None, sizes), 0)):
        return None
    text = {**config, **config["text_config"]} if isinstance(config.get("text_config"), dict) else config

    def number(*keys: str) -> int:
        return next((text[key] for key in keys if type(text.get(key)) is int and text[key] > 0), 0)

    heads, context = number("num_attention_heads", "n_head"), _context(text)
    kv_heads = 1 if text.get("multi_query") else number("num_key_value_heads", "num_kv_heads") or heads
    layers: int | None = number("num_hidden_layers", "n_layer")
    head_size = number("head_dim") or number("hidden_size", "n_embd") // max(heads, 1)
    if text.get("model_type") in _ENCODERS:
        layers = 0
    elif not (layers and heads and head_size and context) or _keeps_less(text, context):
        layers = None
    full_precision = (text.get("dtype") or text.get("torch_dtype")) == "float32"
    return Weights(
        size=size,
        download=sum(files.values()),
        value_bytes=0 if text.get("quantization_config") else 4 if full_precision else 2,
        heads=heads,
        context=context,
        layers=layers,
        kv_heads=kv_heads,
        head_size=head_size,
        latent_size=number("kv_lora_rank") and number("kv_lora_rank") + number("qk_rope_head_dim"),
    )


def _context(text: Json) -> int:
    """As vLLM derives it: the smallest stated length, stretched by some kinds of RoPE scaling."""
    length = min((text[key] for key in _LENGTH_KEYS if type(text.get(key)) is int), default=0)
    rope = text.get("rope_scaling") or text.get("rope_parameters")
    if not isinstance(rope, dict) or "gemma3" in str(text.get("model_type")):
        return length
    factor = rope.get("factor")
    scaled = (rope.get("rope_type") or rope.get("type")) not in _ALREADY_SCALED
    return int(length * factor) if scaled and isinstance(factor, int | float) else length


def _keeps_less(text: Json, context: int) -> bool:
    """Whether some layers keep only a window of tokens, or a state in their place."""
    if any(part in key and value for key, value in text.items() for part in _NOT_ATTENTION):
        return True
    if isinstance(types := text.get("layer_types"), list):
        return any(kind != "full_attention" for kind in types)
    window = text.get("sliding_window")
    return type(window) is int and window < context and text.get("use_sliding_window") is not False
