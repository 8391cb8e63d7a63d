"""What an explanation is, and whose config its fix names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from .. import catalog
from ..catalog.entry import COMPONENT_LABEL
from ..catalog.recognise import Identity

Kind = Literal["starting", "bad-name", "no-image", "cannot-start", "crashed", "rejected", "evicted"]
"""Only `starting` is no failure. The kubelet tries again after each of the others but `bad-name`."""

_LONGEST_QUOTE = 400


class Explanation(NamedTuple):
    """`detail` has no capital and no full stop, so that it can follow a pod's name. `fix` is whole sentences."""

    kind: Kind
    detail: str
    fix: str
    container: str = ""


@dataclass(frozen=True)
class Subject:
    """Whose pod it is. `identity` is None for one that is neither the platform's nor a model's."""

    identity: Identity | None = None
    of_job: bool = False
    prefill: bool = False

    @classmethod
    def of(cls, identity: Identity | None, workload_kind: str, labels: Mapping[str, str]) -> Self:
        return cls(identity, workload_kind == "Job", "prefill" in labels.get(COMPONENT_LABEL, ""))

    @property
    def model(self) -> str | None:
        """The model that the pod serves or downloads. A router does neither."""
        identity = self.identity
        return identity.model if identity and identity.component == identity.model else None

    @property
    def serves(self) -> bool:
        return bool(self.model) and not self.of_job

    def key(self, name: str) -> str:
        """One of the model's keys, for a sentence."""
        return f"`{'prefill.' * (self.prefill and name == 'memory')}{name}` of the model {self.model}"

    @property
    def values_key(self) -> str | None:
        """The key of the Helm values that make the pod, if one of our charts does."""
        for entry in catalog.SERVICES.values() if self.identity else ():
            components = {one.component for one in entry.workloads}
            if entry.charts and self.identity and self.identity.component in components:
                return f"{entry.key}.values"
        return None


def quoted(message: str) -> str:
    """Somebody else's words on one line, without their full stop. A long text loses its middle."""
    line, half = " ".join(message.split()).rstrip("."), _LONGEST_QUOTE // 2
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:half]} ... {line[-half:]}"


def said(reason: str, message: str) -> str:
    """Such as `ErrImagePull: not found`."""
    return ": ".join(filter(None, (reason, quoted(message))))
