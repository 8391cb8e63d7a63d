"""`pulumi up` in the sandbox, given up as soon as it can only wait for a pod that fits nowhere."""

import time
from collections.abc import Callable
from pathlib import Path

from ..errors import UserError
from ..sandbox import Sandbox
from ..sandbox.cache import tail
from .watch import PodWatch, is_unschedulable

_LEAST_QUIET = 6.0
_PATIENCE = 300.0
# These allow --event-log, and write the copy's state once in place of after every step.
_OPTIONS = dict.fromkeys(("PULUMI_DEBUG_COMMANDS", "PULUMI_EXPERIMENTAL", "PULUMI_SKIP_CHECKPOINTS"), "true")


def up(sandbox: Sandbox, project: Path, pods: PodWatch, meanwhile: Callable[[], None] = lambda: None) -> bool:
    """True if it finished, False if it would wait for ever. `meanwhile` is called ten times a second."""
    events, log = project / "events.json", project / "up.log"
    events.write_text("")
    command = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive", f"--event-log={events}"]
    with (
        log.open("w") as output,
        events.open() as news,
        sandbox.spawn(*command, cwd=project, env=_OPTIONS, stdout=output, stderr=output) as engine,
    ):
        began = stepped_at = time.monotonic()
        quiet = _PATIENCE
        while engine.poll() is None:
            meanwhile()
            time.sleep(0.1)
            if '"resOutputsEvent"' in news.read():
                stepped_at = time.monotonic()
                # The time that the program took to start tells how busy this machine is.
                quiet = min(quiet, max(_LEAST_QUIET, 2 * (stepped_at - began)))
            idle = time.monotonic() - max(stepped_at, pods.changed_at)
            if idle > quiet and any(map(is_unschedulable, pods.ours())):
                return False
            if idle > _PATIENCE:
                raise UserError(
                    f"`pulumi up` made no progress in the sandbox. It last said:\n{tail(log.read_text(), 20)}"
                )
    if engine.returncode:
        reasons = log.read_text().rpartition("Diagnostics:")[2].partition("\nResources:")[0]
        raise UserError(
            f"`pulumi up` failed in the sandbox. Your cluster was not touched. It said:\n{tail(reasons, 30)}"
        )
    return True
