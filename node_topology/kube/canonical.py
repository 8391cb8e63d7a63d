"""Quantities in Kubernetes' own spelling.

Admission webhooks rewrite any other, and Pulumi would then see a change in every preview.
"""

from . import quantity


def cpu(text: str) -> str:
    return _largest_unit(quantity.parse(text), 1000, ("m", "", "k", "M"))


def size(text: str) -> str:
    whole_bytes = -(-quantity.parse(text) // 1000)
    if text.endswith("i") and whole_bytes % 1024 == 0:
        return _largest_unit(whole_bytes, 1024, ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"))
    return _largest_unit(whole_bytes, 1000, ("", "k", "M", "G", "T", "P", "E"))


def _largest_unit(amount: int, base: int, units: tuple[str, ...]) -> str:
    power = max(power for power in range(len(units)) if amount % base**power == 0)
    return f"{amount // base**power}{units[power]}"
