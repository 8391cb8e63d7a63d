"""The demo's two Pulumi runs, with the engine's long output boiled down to what there is to see."""

import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final, NamedTuple

from ..errors import UserError
from ..names import Json
from ..scheduler.terms import PREFERRED
from .cache import tail
from .handle import Sandbox
from .standins.objects import dig

CONFIG: Final = {
    "domain": "ai.example.com",
    "metallb": {"addresses": ["192.0.2.240-192.0.2.250"]},
    "models": [
        {"name": "qwen", "kind": "LLMInferenceService", "model": "Qwen/Qwen2.5-0.5B-Instruct"},
        {"name": "smollm", "kind": "InferenceService", "model": "HuggingFaceTB/SmolLM2-360M-Instruct"},
    ],
}
_SIGNS = {"add": "+", "delete": "-"}


class Difference(NamedTuple):
    resource: str
    field: str
    preference: str


def up(sandbox: Sandbox, project: Path, announce: Callable[[str], None]) -> None:
    """Install the stack, announcing each Helm release as it comes up."""
    sandbox.run("pulumi", "stack", "init", "dev", cwd=project)
    command = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive", "--color=never"]
    lines = []
    with sandbox.spawn(*command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as engine:
        for line in engine.stdout or ():
            lines.append(line)
            match line.split():
                case ["+", "kubernetes:helm.sh/v3:Release", name, "created", _]:
                    announce(name.removesuffix("-release"))
        if engine.wait():
            raise UserError(f"`pulumi up` failed in the sandbox:\n{tail(''.join(lines), 40)}")


def preview_flag_off(sandbox: Sandbox, project: Path) -> tuple[list[Difference], str]:
    """Every change of an affinity, and the count of all steps."""
    sandbox.run("pulumi", "config", "set", "node_topology_enabled", "false", cwd=project)
    plan = json.loads(sandbox.run("pulumi", "preview", "--json", cwd=project).stdout)
    counts = (f"{plan['changeSummary'].get(op, 0)} to {op}" for op in ("update", "replace", "delete"))
    return sorted(each for step in plan["steps"] for each in _differences(step)), f"{', '.join(counts)}."


def _differences(step: Json) -> Iterator[Difference]:
    for path, change in (step.get("detailedDiff") or {}).items():
        if path.lower().endswith("affinity"):
            was = dig(step, "oldState", "inputs", *path.split("."))
            terms = (dig(was, "nodeAffinity") or was or {}).get(PREFERRED, ())
            sign = _SIGNS.get(change["kind"], "~")
            yield Difference(step["urn"].rpartition("::")[2], f"{sign} {path}", "; ".join(map(_term, terms)))


def _term(term: Json) -> str:
    words = [
        " ".join([each["key"].rpartition("/")[2], each["operator"], *each.get("values", ())])
        for each in term["preference"]["matchExpressions"]
    ]
    return f"{', '.join(words)} ({term['weight']})"
