"""What will happen: the stack, a change or a drain, tried on a copy of the cluster with the real scheduler."""

from .outcome import Change, Rehearsal
from .run import rehearse
from .text import outcome_text

Outcome = Rehearsal  # its name in 0.1.0

__all__ = ["Change", "Outcome", "Rehearsal", "outcome_text", "rehearse"]
