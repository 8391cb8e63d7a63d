"""Kubernetes quantities, as whole thousandths of a unit so that sums and comparisons are exact."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]?))"
)
_BYTES = ("memory", "ephemeral-storage", "storage", "hugepages-")


def parse(text: str | int | float) -> int:
    """`500m` is 500 and `1Ki` is 1,024,000. Anything finer is rounded up, as the API server does."""
    return _parse(str(text))


@lru_cache(maxsize=4096)
def _parse(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip()) if len(text) < 100 else None
    if not match:
        raise ValueError(f"{text[:40]!r} is not a Kubernetes quantity, such as 500m, 2 or 16Gi")
    number, exponent, suffix = match.groups()
    scale = _BINARY.get(suffix) or Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])
    return math.ceil(Fraction(number) * scale * 1000)


def show(resource: str, thousandths: int) -> str:
    """The amount for people, without the resource's name: `250m`, `1.5`, `16Gi`. Bytes are rounded."""
    if thousandths < 0:
        return "-" + show(resource, -thousandths)
    if resource.startswith(_BYTES):
        for suffix, size in reversed(_BINARY.items()):
            if thousandths >= size * 1000:
                return _trimmed(thousandths / (size * 1000), 1) + suffix
        return str(-(-thousandths // 1000))
    return f"{thousandths}m" if 0 < thousandths < 1000 else _trimmed(thousandths / 1000, 3)


def _trimmed(number: float, places: int) -> str:
    return f"{number:.{places}f}".rstrip("0").rstrip(".")
