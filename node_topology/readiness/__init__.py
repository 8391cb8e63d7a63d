"""Why a pod is not running and what to change, in the same words for `pulumi up` and `status`."""

from .explanation import Explanation, Subject
from .jobs import explain_job
from .pods import explain, explain_restarts, explain_stop, failed_pulls

__all__ = [
    "Explanation",
    "Subject",
    "explain",
    "explain_job",
    "explain_restarts",
    "explain_stop",
    "failed_pulls",
]
