"""The parts that a model's containers share."""

from collections.abc import Mapping
from typing import Final

from ..kube.objects import pruned
from ..names import Json

SECCOMP: Final[Json] = {"seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED: Final[Json] = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    **SECCOMP,
}
LAST_LOG_LINES: Final[Json] = {"terminationMessagePolicy": "FallbackToLogsOnError"}
"""Puts a failed container's last log lines into its pod's status, where `up` and `status` read them."""


def fixed_resources(cpu: str, memory: str) -> Json:
    """The kubelet pins a pod's CPUs only if every container of it has requests equal to its limits."""
    return {"resources": {key: {"cpu": cpu, "memory": memory} for key in ("requests", "limits")}}


def variables(values: Mapping[str, str]) -> list[Json]:
    return [pruned({"name": name, "value": literal(value)}) for name, value in sorted(values.items())]


def literal(text: str) -> str:
    """The kubelet expands $(NAME) in arguments and values, and turns $$ into $."""
    return text.replace("$", "$$")
