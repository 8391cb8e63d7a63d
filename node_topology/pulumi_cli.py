"""Runs the Pulumi CLI, without a terminal, for the commands that read a user's stack."""

import os
import re
import subprocess
from pathlib import Path

from .errors import UserError


def run(
    *words: str, stack: str | None = None, directory: Path | None = None, seconds: float | None = 120
) -> subprocess.CompletedProcess[str]:
    """Returns the process whatever its exit code. Without a `stack`, Pulumi takes the selected one."""
    command = ["pulumi", *words, "--non-interactive", *([f"--stack={stack}"] if stack else [])]
    try:
        return subprocess.run(
            command,
            cwd=directory,
            env={**os.environ, "PULUMI_SKIP_UPDATE_CHECK": "true"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
            check=False,
        )
    except FileNotFoundError:
        raise UserError(f"pulumi is not on PATH. Install it: this command runs {_name(command)}.") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{_name(command)} did not end within {seconds:g} seconds. Try it by hand.") from None


def output(*words: str, stack: str | None = None, directory: Path | None = None) -> str:
    """What a command printed. It must succeed."""
    done = run(*words, stack=stack, directory=directory)
    if done.returncode:
        raise failure(done)
    return done.stdout


def failure(done: subprocess.CompletedProcess[str]) -> UserError:
    said = done.stderr.strip().removeprefix("error: ")
    if re.search(r"no (current )?(stack|project)|no Pulumi\.yaml", said):
        said += "\nRun this in the project's folder, and name the stack with --stack if none is selected."
    return UserError(f"{_name(done.args)} failed: {said}")


def _name(command: list[str]) -> str:
    return f"`{' '.join(word for word in command if not word.startswith('-'))}`"
