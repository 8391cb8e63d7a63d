"""Looks at the cluster, writing nothing, and either stops with every problem or returns the plan."""

from .plan import Plan, make_plan
from .survey import Stack

__all__ = ["Plan", "Stack", "make_plan"]
