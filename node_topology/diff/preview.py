"""Runs `pulumi preview`, which writes nothing."""

import json
import subprocess

from ..errors import UserError
from .changes import Changes


def preview(stack: str | None) -> Changes:
    command = ["pulumi", "preview", "--json", "--non-interactive", *([f"--stack={stack}"] if stack else [])]
    try:
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    except FileNotFoundError:
        raise UserError("pulumi is not on PATH. Install it: this command runs `pulumi preview`.") from None
    try:
        plan = json.loads(done.stdout)
    except ValueError:
        raise UserError(
            f"`pulumi preview` failed: {done.stderr.strip().removeprefix('error: ')}\n"
            "Run this in the project's folder, and name the stack with --stack if none is selected."
        ) from None
    if done.returncode:
        errors = [one["message"].strip() for one in plan.get("diagnostics", ()) if one["severity"] == "error"]
        raise UserError("\n".join(["`pulumi preview` failed.", *errors]))
    return Changes.of(plan)
