"""The user's cache of programs: where it is, and how one entry is made exactly once."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import UserError
from . import session

_COMPLETE = ".complete"
_REMIND_SECONDS = 30
_RETRY_SECONDS = 24 * 3600


def say(message: str) -> None:
    """Progress goes to standard error, so that a command's output stays its own."""
    print(message, file=sys.stderr, flush=True)


def root() -> Path:
    if chosen := os.environ.get("NODE_TOPOLOGY_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "node-topology"


def found(name: str) -> Path | None:
    """The entry's folder, if it was made to the end."""
    return root() / name if (root() / name / _COMPLETE).exists() else None


def entry(name: str, make: Callable[[Path], object]) -> Path:
    """The entry's folder. If it is missing, `make` creates it while other processes wait."""
    folder = root() / name
    if found(name):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_name(f"{folder.name}.lock").open("w")
    except OSError as error:
        raise UserError(
            f"Cannot write to {root()}: {error.strerror}. Set NODE_TOPOLOGY_CACHE to a writable folder."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another process that is installing {folder.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not found(name):
            shutil.rmtree(folder, ignore_errors=True)
            try:
                make(folder)
                (folder / _COMPLETE).touch()
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return folder


def optional(name: str, make: Callable[[Path], object], *, offline: bool) -> Path | None:
    """Like `entry`, for a download that has a substitute. A failure is not tried again for a day."""
    failed = root() / f"{name}.failed"
    if offline or (failed.exists() and time.time() - failed.stat().st_mtime < _RETRY_SECONDS):
        return found(name)
    try:
        return entry(name, make)
    except UserError as error:
        with suppress(OSError):
            failed.write_text(f"{error}\n")
        say(f"  that did not work, so a substitute is used (the reason is in {failed})")
        return None


def step(
    doing: str,
    command: Sequence[str | Path],
    *,
    fix: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> None:
    """Run a long command, showing that it is alive. Its output appears only if it fails."""
    say(doing)
    began = time.monotonic()
    with tempfile.TemporaryFile() as log:
        variables = {**os.environ, **(env or {})}
        with session.running(
            command, cwd=cwd, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process:
            while process.poll() is None and (timeout is None or time.monotonic() - began < timeout):
                try:
                    process.wait(min(_REMIND_SECONDS, timeout or _REMIND_SECONDS))
                except subprocess.TimeoutExpired:
                    say(f"  still at it after {time.monotonic() - began:.0f} s")
        if process.returncode:
            log.seek(0)
            raise UserError(f"{doing} failed:\n{tail(log.read().decode(errors='replace'))}\n{fix}")


def tail(text: str, lines: int = 8) -> str:
    """The end of a log, indented for an error message."""
    return "\n".join(f"  {line[:400]}" for line in text.strip().splitlines()[-lines:]) or "  (no output)"
