"""Moves strays to the nodes of their class, one at a time, and only where that is safe and will last."""

from .plan import Left, Move
from .run import Outcome, preview, rebalance

__all__ = ["Left", "Move", "Outcome", "preview", "rebalance"]
