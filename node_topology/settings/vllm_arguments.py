"""Reads a model's `args` as vLLM will, so that they can be compared with its keys."""

from collections.abc import Iterable

_ALIASES = {"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-q": "--quantization"}
_SCALES = {"k": 10**3, "m": 10**6, "K": 2**10, "M": 2**20}


def flags(args: Iterable[str]) -> dict[str, list[str]]:
    """The values of each flag, by its long name with dashes. Of a flag given twice, the last counts."""
    found: dict[str, list[str]] = {}
    values: list[str] = []
    for arg in args:
        if arg.startswith("-") and not arg[1:].isdigit():
            name, equals, value = arg.partition("=")
            values = found[_ALIASES.get(name, name.replace("_", "-"))] = [value] if equals else []
        else:
            values.append(arg)
    return found


def count(text: str | None) -> int | None:
    """A positive number as vLLM takes it: 8192, 8k or 8K. None for anything else, such as `auto`."""
    try:
        number = (
            int(float(text[:-1]) * _SCALES[text[-1]]) if text and text[-1] in _SCALES else int(text or "")
        )
    except (ValueError, OverflowError):
        return None
    return number if number > 0 else None
