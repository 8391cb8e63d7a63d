"""Moves pods to where the policy wants them, one at a time, and only where that is safe and will last."""

from .freeing import Goal
from .plan import Left, Move
from .run import Outcome, free_node, preview, rebalance

__all__ = ["Goal", "Left", "Move", "Outcome", "free_node", "preview", "rebalance"]
