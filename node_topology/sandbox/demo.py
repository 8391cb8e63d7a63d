"""The demo's two Pulumi runs, with the engine's long output boiled down to what there is to see."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Final

from ..diff import Changes
from ..errors import UserError
from .cache import tail
from .handle import Sandbox

CONFIG: Final = {
    "domain": "ai.example.com",
    "metallb": {"addresses": ["192.0.2.240-192.0.2.250"]},
    "models": [
        {"name": "qwen", "kind": "LLMInferenceService", "model": "Qwen/Qwen2.5-0.5B-Instruct"},
        {"name": "smollm", "kind": "InferenceService", "model": "HuggingFaceTB/SmolLM2-360M-Instruct"},
    ],
}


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


def preview_flag_off(sandbox: Sandbox, project: Path) -> Changes:
    sandbox.run("pulumi", "config", "set", "node_topology_enabled", "false", cwd=project)
    return Changes.of(json.loads(sandbox.run("pulumi", "preview", "--json", cwd=project).stdout))
