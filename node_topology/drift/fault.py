"""What is wrong with an install, apart from where its pods are. `status` reports these, and `up` mends some."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

FaultName = Literal["missing", "changed", "orphaned", "not-created", "not-running", "failing", "overdue"]


@dataclass(frozen=True)
class Fault:
    """One object that is not as the stack wants it. The fields are those of `faults` in `status --output json`."""

    fault: FaultName
    kind: str
    namespace: str
    """Empty for an object that is in no namespace."""
    name: str
    component: str
    """The service that the object belongs to, by its key in the config."""
    detail: str
    fix: str
