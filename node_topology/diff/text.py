"""The changes for a terminal, and as Markdown for a pull request."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..audit.layout import columns, counted, heading, paragraphs, wrapped
from ..kube.text import printable
from .changes import Changes, ClientChange, ModelChange, RouteChange
from .clients import ClientSummary
from .models import ModelSummary
from .routes import RouteSummary

_HEADER = ("RESOURCE", "DIFF", "RULES (WEIGHT)")


def rule_lines(changes: Changes) -> list[str]:
    return columns(_HEADER, _rows(changes), width=200) if changes.placement else []


def table_text(changes: Changes) -> str:
    lists = ([heading(title), *(wrapped(line, 2) for line in lines)] for title, lines in _lists(changes))
    return paragraphs([*lists, rule_lines(changes), [f"Resources: {changes.summary}"]])


def markdown_text(changes: Changes) -> str:
    lists = (
        [f"**{title}**", "", *(f"- {_literal(line)}" for line in lines)] for title, lines in _lists(changes)
    )
    rows = [map(str.capitalize, _HEADER), ["---"] * 3, *(map(_literal, row) for row in _rows(changes))]
    table = [f"| {' | '.join(row)} |" for row in rows] if changes.placement else []
    return paragraphs([*lists, table, [f"Resources: {changes.summary}"]])


def _rows(changes: Changes) -> list[list[str]]:
    return [
        [one.resource, f"{'+' if one.change == 'add' else '-'} {one.path}", "; ".join(one.rules)]
        for one in changes.placement
    ]


def _lists(changes: Changes) -> Iterator[tuple[str, list[str]]]:
    found = {
        "Downtime": changes.downtime,
        "Models": _grouped([(one.name, _model_text(one)) for one in changes.models]),
        "Routes": _grouped([(one.name, _route_text(one)) for one in changes.routes]),
        "Clients": _grouped([(one.name, _client_text(one)) for one in changes.clients]),
        "Warnings": [_one_line(warning) for warning in changes.warnings],
        "Resources whose pods restart": [", ".join(changes.restarts)] if changes.restarts else [],
        "Resources that are deleted": [", ".join(changes.deletes)] if changes.deletes else [],
        "Labels and taints": changes.nodes,
    }
    return ((title, lines) for title, lines in found.items() if lines)


def _one_line(warning: str) -> str:
    return " ".join(re.sub(r"\.?\n\s*Fix:", ". Fix:", warning).split())


def _grouped(texts: list[tuple[str, str]]) -> list[str]:
    """A new model changes every client that may call all models, and that takes only one line."""
    names = defaultdict(list)
    for name, text in texts:
        names[text].append(name)
    return [f"{', '.join(group)}: {text}." for text, group in names.items()]


def _model_text(change: ModelChange) -> str:
    old, new = change.old, change.new
    if not (old and new):
        (model,) = filter(None, (old, new))
        verb = "added" if new else "removed"
        adapters = "".join(f", adapter {name} from {source}" for name, source in model.adapters.items())
        return f'{verb} ({model.source}, served as "{model.served_name}", {_replicas(model)}{adapters})'
    pairs = {
        "source ": (old.source, new.source),
        "served as ": (f'"{old.served_name}"', f'"{new.served_name}"'),
        "": (_replicas(old), _replicas(new)),
        "tool parser ": (old.tool_parser or "none", new.tool_parser or "none"),
        "reasoning parser ": (old.reasoning_parser or "none", new.reasoning_parser or "none"),
        **{
            f"adapter {name} ": (old.adapters.get(name, "none"), new.adapters.get(name, "none"))
            for name in old.adapters | new.adapters
        },
    }
    parts = [f"{label}{first} -> {second}" for label, (first, second) in pairs.items() if first != second]
    return "; ".join([*parts, *(["pods restart"] if change.restarts else ())])


def _replicas(model: ModelSummary) -> str:
    if model.max_replicas > model.replicas:
        aim = f" of {model.requests_per_replica} requests each" if model.requests_per_replica else ""
        return f"{model.replicas} to {model.max_replicas} replicas{aim}"
    return counted(model.replicas, "replica")


def _route_text(change: RouteChange) -> str:
    if change.old and change.new:
        return f"{_shares(change.old)} -> {_shares(change.new)}"
    (route,) = filter(None, (change.old, change.new))
    return f"{'added' if change.new else 'removed'} ({_shares(route)})"


def _shares(route: RouteSummary) -> str:
    total = sum(route.models.values())
    shares = ", ".join(f"{name} {100 * weight / total:.3g}%" for name, weight in route.models.items())
    return f"{shares}, fallback {route.fallback}" if route.fallback else shares


def _client_text(change: ClientChange) -> str:
    old, new = change.old, change.new
    if not (old and new):
        (client,) = filter(None, (old, new))
        verb = "added (may" if new else "removed (could"
        more = ["; API key"] * bool(client.key_versions) + [f"; group {client.group}"] * bool(client.group)
        return (
            f"{verb} call {', '.join(client.models) or 'no model'}; budget {_budget(client)}{''.join(more)})"
        )
    parts = []
    if gained := [name for name in new.models if name not in old.models]:
        parts.append(f"may now also call {', '.join(gained)}")
    if lost := [name for name in old.models if name not in new.models]:
        parts.append(f"may no longer call {', '.join(lost)}")
    if _budget(old) != _budget(new):
        parts.append(f"budget {_budget(old)} -> {_budget(new)}")
    if old.group != new.group:
        parts.append(f"group {old.group or 'none'} -> {new.group or 'none'}")
    if old.secret_version and old.secret_version != new.secret_version:
        parts.append(
            "new secret, so the old one stops working" if new.secret_version else "its secret stops working"
        )
    if {*new.key_versions} - {*old.key_versions}:
        parts.append("new API key")
    parts += [f"API key {one} stops working" for one in old.key_versions if one not in new.key_versions]
    return "; ".join(parts)


def _budget(client: ClientSummary) -> str:
    limits = {
        "tokens an hour": client.tokens_per_hour,
        "tokens a day": client.tokens_per_day,
        "requests a minute": client.requests_per_minute,
    }
    return " and ".join(f"{most:,} {unit}" for unit, most in limits.items() if most) or "unlimited"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&@#~]", r"\\\g<0>", printable(text))
