"""From raw stack config to Settings, with every mistake reported by its key, its value and the fix."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_origin

from pydantic import ValidationError
from pydantic.alias_generators import to_snake
from pydantic_core import ErrorDetails

from ..errors import Problem, ProblemsError, did_you_mean, nearest
from .base import InvalidError, Section, key_at, section_in
from .clients import no_models
from .sensitive import sensitivity
from .stack import Settings

_NOT_A_MAP = ("is not a map", "Write its keys under it, or set each with `pulumi config set --path`.")
_NOT_A_NUMBER = ("is not a whole number", "Write digits, such as 2.")
_NOT_A_FLAG = ("is not true or false", "Write true or false.")
_URL_WITH_CREDENTIALS = re.compile(r"@(?!sha256:)|://.*\?")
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
    "too_long": ("has too many entries", "Keep at most {max_length}."),
    "greater_than_equal": ("is too small", "Write {ge} or more."),
    "less_than_equal": ("is too large", "Write {le} or less."),
}


def load(config: Mapping[str, Any]) -> Settings:
    """Validate the project's own keys, without their `node-topology:` prefix."""
    typed = {key: decoded(value) for key, value in config.items()}
    try:
        settings = Settings.model_validate(typed)
    except ValidationError as error:
        raise ProblemsError(map(_problem, _causes(error.errors()))) from None
    # Any other empty key means its default. This one's default would allow every model.
    unlisted = [no_models(key) for key in empty_keys(typed) if re.fullmatch(r"clients\[\d+\]\.models", key)]
    if problems := list(dict.fromkeys([*settings.problems(), *unlisted])):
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


def empty_keys(value: Any, section: type[Section] = Settings, path: str = "") -> Iterator[str]:
    """The keys of a valid config that have nothing after their colon."""
    for typed, entry in value.items() if isinstance(value, dict) else ():
        name = to_snake(str(typed))
        key, field = f"{path}.{name}".lstrip("."), section.model_fields.get(name)
        if entry is None or (entry == "" and field and field.default != ""):
            yield key
        elif field and (inner := section_in(field.annotation)):
            if isinstance(entry, list | tuple):
                parts = {f"{key}[{index}]": one for index, one in enumerate(entry)}
            elif isinstance(entry, dict) and get_origin(field.annotation) is dict:
                parts = {f"{key}.{chosen}": one for chosen, one in entry.items()}
            else:
                parts = {key: entry}
            for below, one in parts.items():
                yield from empty_keys(one, inner, below)


def _causes(errors: list[ErrorDetails]) -> Iterator[ErrorDetails]:
    """Leave out "this list is empty" where it is only so because its entries are wrong."""
    for error in errors:
        depth = len(error["loc"])
        inner = any(other["loc"][:depth] == error["loc"] and other is not error for other in errors)
        if not (error["type"] == "too_short" and inner):
            yield error


def _problem(error: ErrorDetails) -> Problem:
    location, kind, context = error["loc"], error["type"], error.get("ctx", {})
    key = key_at([part for part in location if part != "[key]"])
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
        found = f"is not one of {', '.join(choices)}"
        fix = did_you_mean(str(error["input"]), choices, "Write one of those values.")
    elif error["input"] is None:
        return Problem(key, "is empty", "Give it a value, or remove it.")
    elif kind in _EXPLANATIONS:
        found, fix = (text.format(**context) for text in _EXPLANATIONS[kind])
    else:
        found, fix = "is not valid", f"{error['msg']}."
    return Problem(key, f"{_shown(error['input'], location)} {found}", fix)


def _shown(value: Any, location: Sequence[int | str]) -> str:
    """The value, unless it may hold a secret."""
    entries = value if isinstance(value, list) else [value]
    nested = any(isinstance(entry, dict | list) or "{" in str(entry) for entry in entries)
    text = json.dumps(value, default=str)
    if nested or sensitivity(location) or _URL_WITH_CREDENTIALS.search(text[:2000]):
        return "its value"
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
    alike = [key for key in keys if not _differs_by_a_word(to_snake(word), key)]
    return did_you_mean(word, alike, f"Remove it. The keys here are {', '.join(keys)}.")


def _differs_by_a_word(typed: str, key: str) -> bool:
    """tokens_per_month is no misspelling of tokens_per_hour: renaming it would change what its value means."""
    mine, known = typed.split("_"), key.split("_")
    return len(mine) == len(known) and not all(nearest(a, [b], 0.5) for a, b in zip(mine, known, strict=True))
