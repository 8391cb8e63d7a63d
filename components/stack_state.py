"""Asks the Pulumi CLI for the two things that a program is not told. Both calls only read."""

import json
import subprocess
from typing import Any

from node_topology.kube.cluster import Target


def releases(stack: str) -> set[str] | None:
    """`namespace/name` of each Helm release in the stack's state."""
    state = _ask(stack, "stack", "export")
    if state is None:
        return None
    resources = (state.get("deployment") or {}).get("resources") or ()
    return {one["id"] for one in resources if one["type"] == "kubernetes:helm.sh/v3:Release" and "id" in one}


def configured_target(stack: str) -> Target | None:
    """The cluster that the stack's config names now."""
    config = _ask(stack, "config", "--json", "--show-secrets")
    if config is None:
        return None
    return Target(
        *(config.get(f"kubernetes:{key}", {}).get("value") or None for key in ("kubeconfig", "context"))
    )


def _ask(stack: str, *arguments: str) -> Any:
    command = ["pulumi", *arguments, f"--stack={stack}", "--non-interactive"]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60, check=True)
        return json.loads(done.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
