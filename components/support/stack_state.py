"""Asks the Pulumi CLI for what a program is not told. Every call only reads."""

import json
import subprocess
from functools import cache
from typing import Any

import pulumi

from node_topology.kube.cluster import Target


def full_name() -> str:
    """Of the stack that is running. On Pulumi Cloud, a bare name would mean the default organisation's."""
    organization, stack = pulumi.get_organization(), pulumi.get_stack()
    # Other backends give every stack this organisation, and in their older layout refuse a full name.
    return stack if organization in ("", "organization") else f"{organization}/{pulumi.get_project()}/{stack}"


def releases(stack: str) -> set[str] | None:
    """`namespace/name` of each Helm release in the stack's state."""
    if (resources := _resources(stack)) is None:
        return None
    return {one["id"] for one in resources if one["type"] == "kubernetes:helm.sh/v3:Release" and "id" in one}


def objects(stack: str) -> set[tuple[str, str]] | None:
    """The kind and id of each resource in the stack's state."""
    if (resources := _resources(stack)) is None:
        return None
    return {(one["type"].rpartition(":")[2], one["id"]) for one in resources if "id" in one}


def cluster_id(stack: str) -> str | None:
    """The cluster that the state was made on."""
    inputs = (one.get("inputs", {}) for one in _resources(stack) or () if one["type"].endswith(":Checkpoint"))
    return next((one["cluster_id"] for one in inputs), None)


def configured_target(stack: str) -> Target | None:
    """The cluster that the stack's config names now."""
    config = _ask(stack, "config", "--json", "--show-secrets")
    if config is None:
        return None
    return Target(
        *(config.get(f"kubernetes:{key}", {}).get("value") or None for key in ("kubeconfig", "context"))
    )


@cache
def _resources(stack: str) -> list[Any] | None:
    state = _ask(stack, "stack", "export")
    return None if state is None else (state.get("deployment") or {}).get("resources") or []


def _ask(stack: str, *arguments: str) -> Any:
    command = ["pulumi", *arguments, f"--stack={stack}", "--non-interactive"]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60, check=True)
        return json.loads(done.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
