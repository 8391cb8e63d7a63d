"""Reads the stack's config, and keeps its secrets and this machine's paths out of the state."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config

from node_topology import settings as settings_module
from node_topology.errors import Problem, ProblemsError, nearest
from node_topology.names import PROJECT
from node_topology.settings import Settings
from node_topology.settings.sensitive import free_texts

from .fetched_charts import fetch

CHARTS_VARIABLE = "NODE_TOPOLOGY_CHARTS"
_OWN_FOLDER = Path(".node-topology")
_SHORTEST_PART = 8  # a shorter secret is looked for only as a whole value


def settings() -> Settings:
    keys = {*runtime_config.get_config_env(), *runtime_config.CONFIG.get()}
    # Pulumi accepts any key silently, and one under a misspelt prefix would be lost.
    prefixes = {key: key.partition(":")[0] for key in sorted(keys)}
    misspelt = [
        Problem(key, "has an unknown prefix", f"Did you mean {PROJECT}:{key.partition(':')[2]}?")
        for key, prefix in prefixes.items()
        if prefix != PROJECT
        and key.partition(":")[2] in Settings.model_fields
        and nearest(prefix, [PROJECT], 0.85)
    ]
    if misspelt:
        raise ProblemsError(misspelt)
    own = [key for key, prefix in prefixes.items() if prefix == PROJECT]
    loaded = settings_module.load({key.partition(":")[2]: runtime_config.get_config(key) for key in own})
    directory = loaded.charts.directory or (not loaded.charts.registry and os.environ.get(CHARTS_VARIABLE))
    if not directory:
        return loaded
    return loaded.model_copy(
        update={"charts": settings_module.Charts(directory=os.path.expanduser(directory))}
    )


def with_project_charts(loaded: Settings) -> Settings:
    """Reach every chart at a path in the project, since a release's state holds its chart's path."""
    if loaded.charts.directory:
        directory = _linked(loaded.charts.directory, "charts")
    else:
        fetched = _own_folder() / "fetched"
        fetched.mkdir(exist_ok=True)
        fetch(loaded, fetched)
        directory = f"./{fetched}"
    charts = settings_module.Charts(directory=directory)
    workloads = tuple(
        one.model_copy(update={"chart": _linked(one.chart, f"workload-{one.name}")})
        if one.chart.startswith(("/", "~"))
        else one
        for one in loaded.workloads
    )
    return loaded.model_copy(update={"charts": charts, "workloads": workloads})


def _own_folder() -> Path:
    folder = _OWN_FOLDER / pulumi.get_stack()
    if not folder.is_dir():
        folder.mkdir(parents=True)
        (_OWN_FOLDER / ".gitignore").write_text("*\n")
    return folder


def _linked(path: str, name: str) -> str:
    folder = Path(path).expanduser()
    if not folder.is_absolute():
        return path if path.startswith(".") else f"./{path}"  # Helm would read charts/x as repository/chart
    link = _own_folder() / name
    if not link.is_symlink() or link.readlink() != folder:
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
    return f"./{link}"


def concealing(
    loaded: Settings,
) -> Callable[[pulumi.ResourceTransformationArgs], pulumi.ResourceTransformationResult | None]:
    """A transformation that encrypts free-form values (Helm values, `env`, `args`) of a section with a secret.

    Pulumi tells a program only that a section holds a secret, not which value is the one.
    """
    sections = [key for key in Settings.model_fields if runtime_config.is_config_secret(f"{PROJECT}:{key}")]
    texts = set(free_texts(loaded.model_dump(include=set(sections))))
    parts = [
        piece for text in texts for piece in text.replace("$", "'").split("'") if len(piece) >= _SHORTEST_PART
    ]

    def conceal(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: conceal(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [conceal(entry) for entry in value]
        secret = isinstance(value, str) and (value in texts or any(part in value for part in parts))
        return pulumi.Output.secret(value) if secret else value

    def transform(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        if not texts or not args.type_.startswith("kubernetes:"):
            return None
        props: Any = args.props
        fields = props if isinstance(props, dict) else vars(props)
        fields.update({key: conceal(fields[key]) for key in ("values", "spec") if key in fields})
        return pulumi.ResourceTransformationResult(props, args.opts)

    return transform
