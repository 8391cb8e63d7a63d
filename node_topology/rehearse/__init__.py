"""What will happen: the stack, a change or a drain, tried on a copy of the cluster with the real scheduler."""

from .outcome import Change, Outcome
from .run import rehearse
from .text import outcome_text

__all__ = ["Change", "Outcome", "outcome_text", "rehearse"]
