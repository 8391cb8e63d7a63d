"""A model's size as it is stored, in an annotation of the model's resource."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ..names import Json
from .layers import Layers
from .weights import Weights


@dataclass(frozen=True)
class Size:
    source: str
    keys_digest: str
    """Of the model's keys at the time."""
    weights: Weights | None
    """What the hub said of `source`. None if it was not asked, did not answer, or listed no weights."""
    stored: str = field(default="", compare=False)
    """The text that this was read from."""

    def text(self) -> str:
        """KServe copies this annotation to an InferenceService's pods, so any change to the text restarts them."""
        data = {
            "source": self.source,
            "asked": self.keys_digest,
            "weights": self.weights and asdict(self.weights),
        }
        return self.stored or json.dumps(data, sort_keys=True)

    @staticmethod
    def read(text: str) -> "Size | None":
        """None if the text is not a size."""
        try:
            data = json.loads(text)
            weights = _weights(data["weights"]) if data["weights"] else None
            return Size(data["source"], data["asked"], weights, text)
        except (KeyError, TypeError, ValueError, AttributeError):
            return None


def _weights(data: Json) -> Weights:
    if "format" not in data:
        data = data | _from_first_format(data)
    cached = data.get("cached")
    cached = None if cached is None else tuple(Layers(**_known(Layers, one)) for one in cached)
    lists = {key: tuple(data.get(key, ())) for key in ("skipped", "adapters")}
    return Weights(**_known(Weights, data | lists | {"cached": cached}))


def _from_first_format(data: Json) -> Json:
    """It had one shape for all layers, and one length."""
    count, latent = data["layers"], data["latent_size"]
    shape = {"kv_heads": 1 if latent else data["kv_heads"], "values": latent or 2 * data["head_size"]}
    cached = None if count is None else [{"count": count, **shape}] if count else []
    return {"format": 1, "cached": cached, "plain": count is not None, "limit": data["context"]}


def _known(kind: Any, data: Json) -> Json:
    """Without the fields of a later release."""
    return {one.name: data[one.name] for one in fields(kind) if one.name in data}
