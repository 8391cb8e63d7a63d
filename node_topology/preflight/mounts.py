"""Whether the claims of a model's adapters exist, and what its `pod.volumes` name."""

from collections.abc import Iterator
from typing import Final

from ..errors import Problem
from ..kube.kinds import CLAIM, CONFIG_MAP, SECRET
from ..serving.model_pods import namespace
from ..settings.pod import NAME_FIELDS
from . import changes
from .facts import Facts

_KINDS: Final = {"configMap": CONFIG_MAP, "secret": SECRET, "persistentVolumeClaim": CLAIM}


def missing(facts: Facts) -> Iterator[Problem]:
    """A volume's is only a warning, since the user's own program may create it in the same `up`."""
    for model in changes.models_with_new_pods(facts):
        key, home = changes.config_key(facts, model.name), namespace(model)
        for index, adapter in enumerate(model.adapters):
            if adapter.claim and not facts.cluster.find(CLAIM.path(home, adapter.claim), metadata_only=True):
                found = f"there is no PersistentVolumeClaim {home}/{adapter.claim}"
                fix = "Create that claim, and put the adapter's files in it."
                yield Problem(f"{key}.adapters[{index}].model", found, fix)
        for index, volume in enumerate(model.pod.volumes):
            for source, kind in _KINDS.items():
                given = volume.get(source)
                if not isinstance(given, dict) or given.get("optional"):
                    continue
                name = str(given[NAME_FIELDS[source]])
                if not facts.cluster.find(kind.path(home, name), metadata_only=True):
                    found = (
                        f"there is no {kind.name} {home}/{name}, and the model's new pods will wait for it"
                    )
                    yield Problem(f"{key}.pod.volumes[{index}]", found, "Create it in that namespace.", True)
