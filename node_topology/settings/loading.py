"""From raw stack config to Settings, with every mistake reported by its key, its value and the fix."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import Problem, ProblemsError, nearest
from .base import InvalidError, Section, section_in
from .sensitive import sensitivity
from .stack import Settings

_NOT_A_MAP = ("is not a map", "Write its keys under it, or set each with `pulumi config set --path`.")
_NOT_A_NUMBER = ("is not a whole number", "Write digits, such as 2.")
_NOT_A_FLAG = ("is not true or false", "Write true or false.")
_EXPLANATIONS = {
    "bool_parsing": _NOT_A_FLAG,
    "bool_type": _NOT_A_FLAG,
    "int_parsing": _NOT_A_NUMBER,
    "int_type": _NOT_A_NUMBER,
    "int_from_float": _NOT_A_NUMBER,
    "model_type": _NOT_A_MAP,
    "dict_type": _NOT_A_MAP,
    "tuple_type": ("is not a list", "Start each entry with '- ', or use `--path 'key[0]...'`."),
    "string_type": ("is a list or a map, but text is expected", "Write a single value."),
    "too_short": ("is empty", "Add at least one entry."),
    "greater_than_equal": ("is too small", "Write {ge} or more."),
    "less_than_equal": ("is too large", "Write {le} or less."),
}


def load(config: Mapping[str, Any]) -> Settings:
    """Validate the project's own keys, without their `node-topology:` prefix."""
    try:
        settings = Settings.model_validate({key: decoded(value) for key, value in config.items()})
    except ValidationError as error:
        raise ProblemsError(map(_problem, _causes(error.errors()))) from None
    if problems := list(settings.problems()):
        raise ProblemsError(problems)
    return settings.resolved()


def decoded(value: Any) -> Any:
    """Pulumi hands maps and lists over as JSON text."""
    if isinstance(value, str) and (value.lstrip().startswith(("{", "[")) or value == "null"):
        try:
            return json.loads(value)
        except ValueError:
            pass  # reported by the field, as the wrong type
    return value


def _causes(errors: list[ErrorDetails]) -> Iterator[ErrorDetails]:
    """Leave out "this list is empty" where it is only so because its entries are wrong."""
    for error in errors:
        depth = len(error["loc"])
        inner = any(other["loc"][:depth] == error["loc"] and other is not error for other in errors)
        if not (error["type"] == "too_short" and inner):
            yield error


def _problem(error: ErrorDetails) -> Problem:
    location, kind, context = error["loc"], error["type"], error.get("ctx", {})
    key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location if p != "[key]").lstrip(".")
    if kind == "extra_forbidden":
        return Problem(key, "is not a known key", _unknown_key_fix(location))
    if kind == "missing":
        return Problem(key, "is missing", "Set it: it has no default.")
    if isinstance(cause := context.get("error"), InvalidError):
        if cause.key:
            return Problem(f"{key}.{cause.key}".lstrip("."), cause.found, cause.fix)
        found, fix = cause.found, cause.fix
    elif kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        close = nearest(str(error["input"]), choices)
        found = f"is not one of {', '.join(choices)}"
        fix = f"Did you mean {close}?" if close else "Write one of those values."
    elif kind in _EXPLANATIONS:
        found, fix = (text.format(**context) for text in _EXPLANATIONS[kind])
    else:
        found, fix = "is not valid", f"{error['msg']}."
    return Problem(key, f"{_shown(error['input'], location)} {found}", fix)


def _shown(value: Any, location: Sequence[int | str]) -> str:
    """The value, unless it may hold a secret."""
    entries = value if isinstance(value, list) else [value]
    nested = any(isinstance(entry, dict | list) or "{" in str(entry) for entry in entries)
    if nested or sensitivity(location):
        return "its value"
    text = json.dumps(value, default=str)
    return text if len(text) <= 100 else f"{text[:97]}..."


def _unknown_key_fix(location: Sequence[int | str]) -> str:
    word = str(location[-1])
    if len(location) == 1 and re.split(r"[.\[]", word)[0] in Settings.model_fields:
        return f"Run `pulumi config rm '{word}'`, then set it again with `pulumi config set --path`."
    section: type[Section] = Settings
    for part in location[:-1]:
        if part in section.model_fields:
            section = section_in(section.model_fields[str(part)].annotation) or section
    keys = [field.alias or name for name, field in section.model_fields.items()]
    close = nearest(word, keys)
    return f"Did you mean {close}?" if close else f"Remove it. The keys here are {', '.join(keys)}."
