"""Version 1 cgroups, always below the caller's own, so that the caller's limits still hold."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def own() -> dict[str, Path]:
    """This process's cgroup in each hierarchy."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {
        controllers: Path("/sys/fs/cgroup", controllers.removeprefix("name="), path.lstrip("/"))
        for _, controllers, path in lines
        if controllers
    }


def make(name: str, core: int | None = None) -> list[Path]:
    groups = {controllers: parent / name for controllers, parent in own().items()}
    for group in groups.values():
        group.mkdir()
    cpuset = groups["cpuset"]
    (cpuset / "cpuset.mems").write_text((cpuset.parent / "cpuset.mems").read_text())
    cores = (cpuset.parent / "cpuset.cpus").read_text() if core is None else str(core)
    (cpuset / "cpuset.cpus").write_text(cores)
    return list(groups.values())


def join(groups: Iterable[Path]) -> None:
    for group in groups:
        (group / "cgroup.procs").write_text(str(os.getpid()))


def remove(groups: Iterable[Path]) -> None:
    """It waits a minute at most for their processes, which must have been killed, to end."""
    deadline = time.monotonic() + 60
    for group in groups:
        while group.exists() and time.monotonic() < deadline:
            with suppress(OSError):
                for folder, _, _ in os.walk(group, topdown=False):
                    os.rmdir(folder)
                break
            time.sleep(0.2)
