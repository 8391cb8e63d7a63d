"""A sandbox's folder: what is in it, and how its processes are known to be its own.

Every process of a sandbox is in one process group and holds one file lock. While the lock is held, the
recorded group id cannot have passed to anyone else, so signalling it is safe.
"""

import fcntl
import json
import os
import shutil
import signal
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from ..errors import UserError

_ENTRIES = ("bin", "control-plane", "home", "logs", "state", "kubeconfig", ".gitignore", "sandbox.json")


@dataclass(frozen=True)
class SandboxRecord:
    """How the sandbox was started. `notes` says which stand-ins it uses."""

    bare: bool = False
    without: list[str] = field(default_factory=list)
    unmanaged_images: list[str] = field(default_factory=list)
    webhooks: bool = False
    pod_security: str = "privileged"
    admission_policies: bool = False
    start_seconds: float = 0
    scheduler: bool = True
    offline: bool = False
    charts: str | None = None
    notes: list[str] = field(default_factory=list)


class Folder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().absolute()
        self.bin = self.path / "bin"
        self.control_plane = self.path / "control-plane"
        self.home = self.path / "home"
        self.logs = self.path / "logs"
        self.state = self.path / "state"
        self.kubeconfig = self.path / "kubeconfig"
        self.nodes = self.control_plane / "nodes.json"
        self._record = self.path / "sandbox.json"
        self._lock = self.path / "sandbox.lock"

    def exists(self) -> bool:
        return self._lock.is_file()

    def claim(self) -> IO[str]:
        """Make the folder ready and lock it. Whoever inherits the returned file shares the lock."""
        if odd := set(str(self.path)) & set(":#?%"):
            raise UserError(
                f"{self.path} has {min(odd)!r}, which PATH or a URL cannot hold. Choose another folder."
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not self.exists() and any(self.path.iterdir()):
                raise UserError(f"{self.path} holds other files. Give the sandbox a new or empty folder.")
            lock = self._lock.open("a")
        except OSError as error:
            raise UserError(f"Cannot use {self.path}: {error.strerror}. Choose another folder.") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise UserError(
                f"A sandbox is already running in {self.path}. Use it, or end it with "
                f"`node-topology sandbox down --dir {self.path}`."
            ) from None
        lock.truncate(0)
        self._empty()
        for folder in (self.bin, self.control_plane, self.home, self.logs, self.state):
            folder.mkdir(mode=0o700)
        (self.path / ".gitignore").write_text("*\n")
        return lock

    def write(self, record: SandboxRecord) -> None:
        self._record.write_text(json.dumps(asdict(record), indent=2))

    def read(self) -> SandboxRecord:
        try:
            return SandboxRecord(**json.loads(self._record.read_text()))
        except (OSError, ValueError, TypeError):
            raise UserError(
                f"The sandbox in {self.path} is still starting, or damaged. Wait, or end it with "
                f"`node-topology sandbox down --dir {self.path}`."
            ) from None

    def running(self) -> bool:
        try:
            with self._lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def group(self) -> int | None:
        """The id of the running sandbox's process group, which is also its supervisor's."""
        text = self._lock.read_text().strip() if self.running() else ""
        return int(text) if text.isdigit() else None

    def remove(self) -> None:
        """End the processes, and delete what the sandbox made. Anything else in the folder stays."""
        if not self.exists():
            return
        if group := self.group():
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)  # nothing in a sandbox is worth a graceful stop
        deadline = time.monotonic() + (30 if group else 0)
        while self.running():
            if time.monotonic() > deadline:
                raise UserError(f"The sandbox in {self.path} is still starting or ending. Try again shortly.")
            time.sleep(0.02)
        self._empty()
        self._lock.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def _empty(self) -> None:
        for entry in (self.path / name for name in _ENTRIES):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink(missing_ok=True)
