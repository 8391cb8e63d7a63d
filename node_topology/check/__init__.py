"""Calls the platform as a client would, from the stack's outputs: the proof that its models answer."""

from .outputs import Endpoints
from .steps import Step, run

__all__ = ["Endpoints", "Step", "run"]
