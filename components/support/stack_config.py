"""Reads the stack's config, and keeps its secrets and this machine's paths out of the state."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pulumi
import yaml
from pulumi.runtime import config as runtime_config

from node_topology import settings as settings_module
from node_topology.errors import Problem, ProblemsError, nearest
from node_topology.names import PROJECT
from node_topology.settings import Settings
from node_topology.settings.doubts import doubts, misread_numbers
from node_topology.settings.loading import decoded
from node_topology.settings.sensitive import unkept_secrets, with_secrets_marked

from .fetched_charts import fetch

CHARTS_VARIABLE = "NODE_TOPOLOGY_CHARTS"
_OWN_FOLDER = Path(".node-topology")
_LARGEST_CONFIG = 128 * 1024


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
    config, problems = _own_config([key for key, prefix in prefixes.items() if prefix == PROJECT])
    loaded = settings_module.load(config)
    problems += (*doubts(config, loaded), *_near_the_size_limit())
    if not all(problem.warning for problem in problems):
        raise ProblemsError(problems)
    for problem in problems:
        pulumi.log.warn(str(problem))
    directory = loaded.charts.directory or (not loaded.charts.registry and os.environ.get(CHARTS_VARIABLE))
    if not directory:
        return loaded
    return loaded.model_copy(
        update={"charts": settings_module.Charts(directory=os.path.expanduser(directory))}
    )


def _own_config(keys: list[str]) -> tuple[dict[str, Any], list[Problem]]:
    """The values by key without its prefix, with the secrets marked, and the problems that only the file shows."""
    config, problems, written = {}, list[Problem](), _stack_file()
    for key in keys:
        name = key.partition(":")[2]
        value, entry = decoded(runtime_config.get_config(key)), written.get(key, written.get(name))
        problems += misread_numbers(value, entry, (name,))
        if runtime_config.is_config_secret(key):
            value = with_secrets_marked(value, entry, (name,))
            problems += unkept_secrets(value, entry, (name,))
        config[name] = value
    return config, problems


def _near_the_size_limit() -> Iterator[Problem]:
    """Past the limit this program never starts, so it can only warn beforehand."""
    if (size := len(os.environb.get(b"PULUMI_CONFIG", b""))) > 0.8 * _LARGEST_CONFIG:
        found = (
            f"takes {size // 1024} KiB. Pulumi passes it to the program in one environment variable, and on Linux "
            f'fails with "argument list too long" above {_LARGEST_CONFIG // 1024} KiB'
        )
        yield Problem("config", found, "Remove keys that repeat a default, and shorten long values.", True)


def _stack_file() -> dict[str, Any]:
    """The `config` of Pulumi.<stack>.yaml, with every value as text. Empty if it cannot be read."""

    def read(path: Path) -> Any:
        try:
            return yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        except (OSError, yaml.YAMLError):
            return {}

    for folder in (Path.cwd(), *Path.cwd().parents):
        for suffix in ("yaml", "yml"):
            if project := read(folder / f"Pulumi.{suffix}"):
                home = folder / project.get("stackConfigDir", ".")
                return read(home / f"Pulumi.{pulumi.get_stack()}.{suffix}").get("config") or {}
    return {}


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
