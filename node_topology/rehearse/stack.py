"""The user's stack, only ever read: its cluster, its config now, and the config of its last `up`."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from .. import pulumi_cli
from ..errors import UserError, listed
from ..kube.cluster import Target
from ..names import Json


@dataclass(frozen=True)
class UserStack:
    """`entries` is its config as the files have it, so a secret is still `{"secure": ...}`."""

    directory: Path
    name: str
    project: str
    entries: Json
    has_environments: bool

    @classmethod
    def find(cls, directory: Path, name: str | None) -> Self:
        folders = (directory.resolve(), *directory.resolve().parents)
        files = (folder / f"Pulumi.{suffix}" for folder in folders for suffix in ("yaml", "yml"))
        if not (file := next(filter(Path.is_file, files), None)):
            raise UserError(f"There is no Pulumi.yaml in {folders[0]} or above. Run this in your project.")
        project = _read(file)
        home, prefix = file.parent / project.get("stackConfigDir", "."), f"{project.get('name')}:"
        stacks = {
            path.stem.removeprefix("Pulumi."): path for path in sorted(home.glob(f"Pulumi.*{file.suffix}"))
        }
        name = name or _selected(file.parent, list(stacks))
        if not (path := stacks.get(name.rpartition("/")[2])):
            raise UserError(
                f"The stack {name} has no Pulumi.{name.rpartition('/')[2]}{file.suffix} in {home.resolve()}. "
                f"Name another with --stack. The stacks here are: {listed(stacks) or 'none'}."
            )
        stack = _read(path)
        defaults = {key: _default(value) for key, value in (project.get("config") or {}).items()}
        given = [*defaults.items(), *(stack.get("config") or {}).items()]
        entries = {key if ":" in key else prefix + key: value for key, value in given if value is not None}
        return cls(file.parent, name, prefix[:-1], entries, bool(stack.get("environment")))

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]

    def pulumi(self, *words: str) -> str:
        return pulumi_cli.output(*words, stack=self.name, directory=self.directory)

    def config(self) -> Json:
        return self._own(self.entries)

    def target(self) -> Target:
        """A secret kubeconfig is decrypted to reach the cluster, and goes nowhere else."""
        kubeconfig, context = (self._plain(f"kubernetes:{key}") for key in ("kubeconfig", "context"))
        if kubeconfig and not Target(kubeconfig).inline:
            kubeconfig = str(self.directory / os.path.expanduser(kubeconfig))
        return Target(kubeconfig, context)

    def deployed(self) -> Json:
        """The config of the last `up` that succeeded, or else of the last one, with its secrets in plain."""
        entries = self._last_update()
        if any(entry.get("secret") for entry in entries.values()):  # one secret hides its whole key
            entries = self._last_update("--show-secrets")
        return self._own(
            {key: entry.get("objectValue", entry.get("value")) for key, entry in entries.items()}
        )

    def _last_update(self, *flags: str) -> Json:
        history = self.pulumi("stack", "history", "--json", "--page-size=50", *flags)
        updates = [each for each in json.loads(history) if each.get("kind") == "update"]
        if not updates:
            raise UserError("the stack's history has no `up`")
        last = next((each for each in updates if each.get("result") == "succeeded"), updates[0])
        return last.get("config") or {}

    def _own(self, entries: Json) -> Json:
        prefix = f"{self.project}:"
        return {key.removeprefix(prefix): value for key, value in entries.items() if key.startswith(prefix)}

    def _plain(self, key: str) -> str | None:
        value = self.entries.get(key)
        if not is_secret(value):
            return json.dumps(value) if isinstance(value, dict) else value and str(value)
        try:
            return self.pulumi("config", "get", key).strip()
        except UserError as error:
            raise UserError(f"{key} is a secret, and {error}") from None


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["secure"]


def _default(declared: Any) -> Any:
    """Pulumi.yaml gives a key either its value or a declaration."""
    return declared.get("value", declared.get("default")) if isinstance(declared, dict) else declared


def _read(path: Path) -> Json:
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise UserError(
            f"{path} is not valid YAML. Correct {f'line {mark.line + 1}' if mark else 'it'}."
        ) from None
    if not isinstance(content, dict) or not isinstance(content.get("config") or {}, dict):
        raise UserError(f"{path} is not a Pulumi file. It must be a map, with its keys under `config:`.")
    return content


def _selected(directory: Path, stacks: list[str]) -> str:
    if len(stacks) == 1:
        return stacks[0]
    try:
        return pulumi_cli.output("stack", "--show-name", directory=directory).strip()
    except UserError:
        raise UserError(
            f"No stack is selected. Name one with --stack. The stacks here are: {listed(stacks) or 'none'}."
        ) from None
