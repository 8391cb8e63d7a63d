"""The config that a rehearsal runs: the user's, with `--set` applied and every secret left behind."""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from ..errors import UserError
from ..names import CLASSES, PROJECT, Json
from ..settings import Settings, load
from ..settings.sensitive import sensitivity, with_process_values_masked
from .stack import is_secret

WITHHELD = "withheld-from-the-rehearsal"
_STEP = re.compile(r'\[(\d+)\]|\["([^"]+)"\]|(?:^|\.)([^.\[\]]+)')
_SALT = secrets.token_bytes(16)


def wanted(config: Json, assignments: Iterable[str]) -> Settings:
    """The stack file's config after each `KEY=VALUE`, whose key is a path as `pulumi config set --path` takes."""
    changed = _withheld(config)
    for assignment in assignments:
        _assign(changed, assignment)
    return _load(changed)


def deployed(plain: Json, current: Json, nodes: Collection[str]) -> Settings:
    """The last `up`'s config, such that it can be installed once more on the nodes that there are now.

    Pulumi's history does not mark secrets inside a map. Whatever the stack file keeps secret is withheld, and
    Helm values, where a secret can be anywhere, are taken from that file.
    """
    config = dump(_load(_like(plain, current)))
    config["preflight"] = {"check_fit": False}
    for section in filter(None, (config.get("topology", {}).get(name) for name in CLASSES)):
        section["nodes"] = [name for name in section.get("nodes", ()) if name in nodes]
    return load(config)


def dump(settings: Settings) -> Json:
    """Secret fields come out as stars."""
    config: Json = settings.model_dump(mode="json", by_alias=True, exclude_unset=True)
    config.get("keycloak", {}).pop("client_secret", None)
    return config


def for_sandbox(settings: Settings, project: Path) -> Json:
    """Without what has no bearing on placement and would not work in a copy: certificates, mirrors, restores."""
    config = {key: value for key, value in dump(settings).items() if key not in ("tls", "charts", "cluster")}
    config.get("images", {}).pop("pull_secret", None)
    config.get("keycloak", {}).pop("ca_certificate", None)
    for key in ("restore_from", "restore_time"):
        config.get("postgresql", {}).get("backup", {}).pop(key, None)
    for chart in config.get("workloads", ()):
        if not chart.get("repo") and (folder := project / os.path.expanduser(chart["chart"])).exists():
            chart["chart"] = str(folder.resolve())
    masked: Json = with_process_values_masked(config, _hash)
    return masked


def _load(config: Json) -> Settings:
    settings = load(config)
    if settings.tls.certificate:  # it cannot be checked without its key
        return load({key: value for key, value in config.items() if key != "tls"})
    return settings


def _withheld(value: Any) -> Any:
    if is_secret(value):
        return WITHHELD
    if isinstance(value, dict):
        return {key: _withheld(each) for key, each in value.items()}
    return [_withheld(each) for each in value] if isinstance(value, list) else value


def _like(old: Any, current: Any, path: tuple[int | str, ...] = ()) -> Any:
    if is_secret(current):
        return WITHHELD
    if isinstance(old, dict):
        now = current if isinstance(current, dict) else {}
        return {
            key: _withheld(now.get(key))
            if sensitivity((*path, key)) == "helm-values" and isinstance(each, dict)
            else _like(each, now.get(key), (*path, key))
            for key, each in old.items()
        }
    if not isinstance(old, list):
        return old
    entries = current if isinstance(current, list) else []
    if any(map(is_secret, entries)):
        return _withheld(entries)
    named = {each.get("name"): each for each in entries if isinstance(each, dict)}
    return [
        _like(each, named.get(each.get("name")), (*path, 0)) if isinstance(each, dict) else each
        for each in old
    ]


def _hash(value: str) -> str:
    """Salted, and yet a changed value still restarts its pod."""
    return f"withheld-{hashlib.sha256(_SALT + value.encode()).hexdigest()[:12]}"


def _assign(config: Json, assignment: str) -> None:
    key, equals, text = assignment.removeprefix(f"{PROJECT}:").partition("=")
    steps = list(_STEP.finditer(key))
    if not equals or not steps or "".join(step[0] for step in steps) != key or steps[0][1]:
        raise UserError(
            f"--set {key}: write KEY=VALUE, such as topology.enforcement=strict or 'models[0].cpu=8'."
        )
    if ":" in steps[0][0]:
        raise UserError(f"--set {key}: only this project's own keys can be tried. Set that one in the stack.")
    path = [int(step[1]) if step[1] else step[2] or step[3] for step in steps]
    config.update(_with(config, path, _typed(text, key), key))


def _with(container: Any, path: list[Any], value: Any, key: str) -> Any:
    if not path:
        return value
    if isinstance(container, str) and container.lstrip().startswith(("{", "[")):
        container = _typed(container.lstrip(), key)
    step, rest = path[0], path[1:]
    if isinstance(step, str) and isinstance(container, dict | None):
        return {**(container or {}), step: _with((container or {}).get(step), rest, value, key)}
    if isinstance(step, str) or not isinstance(container, list | None):
        shape = "map" if isinstance(step, str) else "list"
        raise UserError(
            f"--set {key}: what comes before {json.dumps(step)} is not a {shape}. Check the path."
        )
    entries = list(container or ())
    if step > len(entries):
        raise UserError(f"--set {key}: that index is past the list's end. Use one up to {len(entries)}.")
    entries[step : step + 1] = [_with(next(iter(entries[step:]), None), rest, value, key)]
    return entries


def _typed(text: str, key: str) -> Any:
    if text.startswith(("{", "[")):
        try:
            return yaml.safe_load(text)
        except yaml.YAMLError:
            raise UserError(f"--set {key}: the value is not a valid list or map. Write it as JSON.") from None
    if re.fullmatch(r"0|[1-9][0-9]*", text):
        return int(text)
    return {"true": True, "false": False}.get(text, text)
