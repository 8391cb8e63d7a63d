"""Runs the Helm CLI."""

import re
import subprocess
from pathlib import Path

from .errors import UserError


def output(*words: str, stdin: str = "", directory: Path | None = None) -> str:
    """What a command printed. If it fails, the error has Helm's words, without any password in an address."""
    try:
        return subprocess.run(
            ["helm", *words],
            input=stdin,
            cwd=directory,
            capture_output=True,
            text=True,
            timeout=300,
            check=True,
        ).stdout
    except FileNotFoundError:
        raise UserError("helm is not on PATH. Install it.") from None
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        said = str(error.stderr or "no answer").strip().removeprefix("Error: ")
        raise UserError(f"Helm says: {re.sub('://[^/]*@', '://', said)}") from None
