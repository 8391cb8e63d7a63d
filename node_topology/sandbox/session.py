"""Runs a command so that nothing it started outlives it.

A killed Pulumi engine leaves its plugins running. They have process groups of their own, but share its session.
"""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


@contextmanager
def running(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """`options` are Popen's. If the command still runs at the end of the `with`, its whole session is ended."""
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.returncode is None:  # not reaped, so the session's id is still its own
                os.kill(process.pid, signal.SIGKILL)
                for member in _processes():
                    with suppress(ProcessLookupError, PermissionError):
                        if os.getsid(member) == process.pid:
                            os.kill(member, signal.SIGKILL)
                process.wait()


def _processes() -> list[int]:
    if os.path.isdir("/proc"):
        listing = os.listdir("/proc")
    else:
        listing = subprocess.check_output(["ps", "-Ao", "pid="], text=True).split()
    return [int(entry) for entry in listing if entry.isdigit() and int(entry)]
