"""Generates docs/configuration.md from the settings, so that the two cannot drift apart."""

import json
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import JsonValue, SecretStr
from pydantic.fields import FieldInfo

from .base import Section, section_in
from .clients import MOST_BYTES, MOST_CLIENTS
from .stack import Settings

_INTRODUCTION = """\
# Configuration

`make docs` generates this page from the settings.

Keys go under `config:` in `Pulumi.<stack>.yaml`, each top-level one with the prefix `node-topology:`. Each stack
has its own. To set one from the shell, run `pulumi config set --path topology.enforcement strict`, with `--secret`
for a secret. `no`, `off` and `"False"` all mean false, a number may be quoted, and a key pasted from Kubernetes
YAML, such as `tolerationSeconds`, is read as `toleration_seconds`. Any other key is an error.

A key that is empty or has no effect gets a warning. So does a value that YAML changes, such as `1.10` without quotes,
which it reads as 1.1. A client's empty `models` is an error, because the default would allow every model.

The cluster is the one that `kubernetes:kubeconfig`, `kubernetes:context` or `KUBECONFIG` names.

## Secrets

`--secret` works for every key of the type secret, for each entry of a model's `env` and `args`, and for each Helm
value. These are encrypted in the state and hidden in previews. A model gets them through the Secret `<name>-env`, and
restarts when one changes. Any other key ends up in plain text, so `--secret` on it gets a warning.

Pulumi tells a program only which top-level keys hold a secret, so the program reads `Pulumi.<stack>.yaml` to see which
values below them are plain. If such a key comes from an ESC environment or `--config-file`, all of its variables,
arguments and Helm values count as secrets.

## Limits

| What | At most | Why |
|---|---|---|
| Entries in `clients` | {clients} | One Job updates them in Keycloak, one after another. |
| The clients' lists of models | {rules} kB | etcd stores no object above 1.5 MiB. |
| The whole config, as JSON | 128 KiB | Pulumi passes it in one environment variable, which Linux limits. |

Clients with the same models share their rules. In each different list, a model takes 6 bytes and twice the length of
its served name. A config past one of the first two limits is refused. Past the last one, Pulumi cannot start the
program and fails with `argument list too long`, so every run warns from 80% of it.
"""
_SUFFIXES: dict[Any, str] = {tuple: "[]", dict: ".<name>"}
_SCALARS: dict[Any, str] = {
    bool: "boolean",
    int: "integer",
    str: "text",
    SecretStr: "secret",
    Any: "anything",
    JsonValue: "anything",
}


def markdown() -> str:
    places: dict[type[Section], list[str]] = {}
    _visit(Settings, "", places)
    parts = [_INTRODUCTION.format(clients=MOST_CLIENTS, rules=MOST_BYTES // 1000)]
    for section, paths in places.items():
        rows = [_row(name, field) for name, field in section.model_fields.items()]
        where = f"Under {', '.join(f'`{path}`' for path in paths)}.\n\n" if section is not Settings else ""
        table = "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows])
        parts.append(f"## {section.__name__}\n\n{where}{table}\n")
    return "\n".join(parts)


def _visit(section: type[Section], path: str, places: dict[type[Section], list[str]]) -> None:
    if section in places:
        places[section].append(path)
        return
    places[section] = [path]
    for name, field in section.model_fields.items():
        if inner := section_in(field.annotation):
            suffix = _SUFFIXES.get(get_origin(field.annotation), "")
            _visit(inner, f"{path}.{name}{suffix}".lstrip("."), places)


def _row(name: str, field: FieldInfo) -> str:
    default = field.get_default(call_default_factory=True)
    if field.is_required():
        shown = "required"
    else:
        empty = default is None or isinstance(default, Section) or default in ((), {}, "")
        shown = "" if empty else f"`{json.dumps(default).strip(chr(34))}`"
    meaning = " ".join((field.description or "").split()).replace("<", "&lt;")
    return f"| `{field.alias or name}` | {_type(field.annotation)} | {shown} | {meaning} |"


def _type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (Annotated, Union, UnionType):
        return _type(next(argument for argument in arguments if argument is not NoneType))
    if origin is tuple:
        return f"list of {_type(arguments[0])}"
    if origin is dict:
        return f"map of {_type(arguments[1])}"
    return _SCALARS.get(annotation) or f"[{annotation.__name__}](#{annotation.__name__.lower()})"


if __name__ == "__main__":
    print(markdown(), end="")
