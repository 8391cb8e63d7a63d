"""Why a pod should not be evicted, by its own word: its annotations, and data that would go with it."""

from ..names import Json
from .objects import annotations_of
from .text import text

_SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = f"{_SAFE}-local-volumes"
_KEEP_IF_FALSE = (_SAFE, "descheduler.alpha.kubernetes.io/evict")
_KEEP_UNLESS_FALSE = (
    "descheduler.alpha.kubernetes.io/prefer-no-eviction",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-evict",
)


def eviction_objection(pod: Json, *, scratch_only: bool) -> tuple[str, str] | None:
    """The objection, and what would lift it. `scratch_only` says that its volumes hold nothing of worth."""
    notes = annotations_of(pod)
    for key in (*_KEEP_IF_FALSE, *_KEEP_UNLESS_FALSE) if notes else ():
        if key in notes and (text(notes[key]).lower() == "false") == (key in _KEEP_IF_FALSE):
            return f"its annotation {key} asks that it not be evicted", "remove the annotation"
    if scratch_only or text(notes.get(_SAFE)).lower() == "true":
        return None
    for volume in (pod.get("spec") or {}).get("volumes") or ():
        if "emptyDir" in volume or "ephemeral" in volume:
            kind, name = "emptyDir" if "emptyDir" in volume else "ephemeral volume", text(volume.get("name"))
            if name not in map(str.strip, text(notes.get(_SAFE_VOLUMES)).split(",")):
                return f"the data in its {kind} {name} would be lost", f"annotate it {_SAFE}=true"
    return None
