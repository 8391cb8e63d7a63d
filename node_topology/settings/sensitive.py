"""Which config is sensitive. Error messages, Pulumi's state and rehearsals all ask here.

A *secret* field always holds a credential. A *free-form* field is one in which a user may have put a credential
where we cannot see it: Helm values, a model's `env` and `args`, and a PEM bundle.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import SecretStr
from pydantic.alias_generators import to_snake
from pydantic.fields import FieldInfo

from ..errors import Problem
from .base import SecretText, Section, beside_written, key_at, section_in
from .stack import Settings

Sensitivity = Literal["secret", "helm-values", "process", "pem"]
"""`process` is a model's environment or arguments."""

_BY_NAME: dict[str, Sensitivity] = {
    "env": "process",
    "args": "process",
    "certificate": "pem",
}
_PROCESS_KEY = re.compile(r"(extra)?(env(vars?|s)?|args)", re.IGNORECASE)
_LABELS_KEY = re.compile(r".*(labels|selector)", re.IGNORECASE)


def sensitivity(path: Sequence[int | str]) -> Sensitivity | None:
    """Of the value at a path such as `("models", 0, "hf_token")`, or anywhere inside such a value."""
    section: type[Section] = Settings
    keyed = False  # the next part is a name that the user chose, as under `topology.overrides`
    for part in path:
        if isinstance(part, int) or keyed:
            keyed = False
            continue
        name = part if part in section.model_fields else to_snake(part)
        if not (field := section.model_fields.get(name)):
            return None
        if not (inner := section_in(field.annotation)):
            return _of_field(name, field)
        section, keyed = inner, get_origin(field.annotation) is dict
    return None


def with_secrets_marked(value: Any, written: Any, path: tuple[int | str, ...]) -> Any:
    """A copy of `value`, the config at `path`, in which each secret in a free-form field is a SecretText.

    Pulumi tells a program only which top-level keys hold a secret. `written` is what the stack's file has at the
    same path, where a secret is `{secure: ...}`. A value counts as secret unless the file has it there in plain
    text, so one from an ESC environment or from `--config-file` is never given away.
    """
    if isinstance(value, dict):
        known = {str(key): entry for key, entry in written.items()} if isinstance(written, dict) else {}
        return {key: with_secrets_marked(entry, known.get(key), (*path, key)) for key, entry in value.items()}
    if isinstance(value, list):
        entries = dict(enumerate(written)) if isinstance(written, list) else {}
        return [with_secrets_marked(entry, entries.get(i), (*path, i)) for i, entry in enumerate(value)]
    secret = isinstance(value, str) and value != written and sensitivity(path) in ("helm-values", "process")
    return SecretText(value) if secret else value


def unkept_secrets(value: Any, written: Any, path: tuple[int | str, ...]) -> Iterator[Problem]:
    """Warns of each secret in a key, such as `domain`, whose value becomes a plain part of Kubernetes objects."""
    found = (
        "is set with --secret, but previews, the state and the cluster show this key's value in plain text"
    )
    for one, in_file, at in beside_written(value, written, path):
        if isinstance(one, str) and isinstance(in_file, dict) and not sensitivity(at):
            yield Problem(key_at(at), found, "Keep credentials out of it, and set it without --secret.", True)


def with_process_values_masked(config: Any, mask: Callable[[str], str]) -> Any:
    """A copy in which each environment value and argument, a model's or in Helm values, is `mask(value)`.

    Those are where charts take credentials in plain text, and none bears on placement. Labels are kept, even
    one named `env`.
    """

    def walk(value: Any, path: tuple[int | str, ...]) -> Any:
        match sensitivity(path), value:
            case "process", dict():
                return {name: _masked(entry, mask) for name, entry in value.items()}
            case "process", _:
                return _masked(value, mask)
            case "helm-values", _:
                return _masked_in_values(value, mask)
            case _, dict():
                return {key: walk(entry, (*path, str(key))) for key, entry in value.items()}
            case _, list() | tuple():
                return [walk(entry, (*path, index)) for index, entry in enumerate(value)]
        return value

    return walk(config, ())


def _of_field(name: str, field: FieldInfo) -> Sensitivity | None:
    if _holds(field.annotation, SecretStr):
        return "secret"
    return "helm-values" if _holds(field.annotation, Any) else _BY_NAME.get(name)


def _holds(annotation: Any, wanted: Any) -> bool:
    return annotation is wanted or any(_holds(inner, wanted) for inner in get_args(annotation))


def _masked_in_values(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_masked_in_values(entry, mask) for entry in value]
    if not isinstance(value, dict):
        return value
    found = dict(value)
    for key, entry in value.items():
        if _PROCESS_KEY.fullmatch(str(key)):
            found[key] = _masked(entry, mask)
        elif not _LABELS_KEY.fullmatch(str(key)):
            found[key] = _masked_in_values(entry, mask)
    return found


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Variables as a map or as Kubernetes' list of `name` and `value`, or a list of arguments."""
    if isinstance(value, list | tuple):
        return [_masked(entry, mask) for entry in value]
    if isinstance(value, dict) and "name" in value and value.keys() & {"value", "valueFrom"}:
        return {**value, "value": mask(str(value["value"]))} if "value" in value else value
    if isinstance(value, dict):
        return {key: _masked(entry, mask) for key, entry in value.items()}
    return mask(value) if isinstance(value, str) else value
