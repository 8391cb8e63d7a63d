"""Reads the scheduler's message on a Pending pod, which is the only form that its verdict takes."""

import re

from .filters import Filter

# By the reasons that kube-scheduler's plugins give. Those that no model here covers come first.
_REASONS = (
    ("exceed max volume count", Filter.VOLUME_LIMIT),
    ("cannot allocate all claims|resourceclaim|device class", Filter.DEVICE_CLAIMS),
    ("free storage|persistent ?volume|volume node affinity|volume zone|ephemeral volume", Filter.VOLUME),
    ("insufficient|too many pods", Filter.ROOM),
    ("anti-affinity", Filter.ANTI_AFFINITY),
    (r"spread constraints(?! \(missing)", Filter.SPREAD),
)
_AFTERTHOUGHTS = re.compile(r" (no new claims to deallocate|still not schedulable|preemption:).*", re.S)


def reasons(verdict: str) -> str:
    """Without the account of preemption that follows, which repeats the count of nodes."""
    return _AFTERTHOUGHTS.sub("", verdict).rstrip(". ")


def failed_filter(verdict: str) -> Filter | None:
    return next((found for words, found in _REASONS if re.search(words, reasons(verdict), re.I)), None)
