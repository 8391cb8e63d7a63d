"""A model's `pod`: annotations, labels and volumes of the user's own."""

import re
from typing import Annotated, Any, Final, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator
from pydantic.alias_generators import to_camel

from ..errors import nearest
from ..names import CLASS_LABEL
from .base import InvalidError, LabelKey, Labels, Section, ShortName, Text, matching

_TAKEN_LABELS: Final = re.compile(
    rf"app|component|pod-template-hash|{CLASS_LABEL}|app\.kubernetes\.io/(name|component|part-of)"
    r"|(.*\.)?(kserve\.io|llm-d\.ai|leaderworkerset\.sigs\.k8s\.io|node-topology)/.*"
)
_TAKEN_VOLUMES: Final = re.compile(r"dshm|home|model-cache|tmp-dir|tls-certs|s3-ca|kserve-.*|adapter.*")
_TAKEN_FOLDERS: Final = re.compile(r"/(dev/shm|home|tmp|models|mnt|mnt/(models|adapters)(/.*)?)?")
_SOURCES: Final = (
    *("configMap", "secret", "persistentVolumeClaim", "emptyDir", "projected", "downwardAPI"),
    *("csi", "ephemeral", "image", "nfs", "hostPath"),
)
NAME_FIELDS: Final = {"configMap": "name", "secret": "secretName", "persistentVolumeClaim": "claimName"}
"""Where each of these sources names its object."""
_FREE_KEYS: Final = ("volumeAttributes", "labels", "annotations", "matchLabels")


def _as_kubernetes(value: Any) -> Any:
    """With `config_map` spelt `configMap`. The keys that the user names stay as they are."""
    if isinstance(value, list):
        return [_as_kubernetes(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    spelt = {to_camel(key).replace("Api", "API") if "_" in key else key: one for key, one in value.items()}
    return {key: one if key in _FREE_KEYS else _as_kubernetes(one) for key, one in spelt.items()}


def _volume(typed: dict[str, Any]) -> dict[str, Any]:
    volume: dict[str, Any] = _as_kubernetes(typed)
    name, sources = str(volume.get("name", "")), sorted(volume.keys() - {"name"})
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise InvalidError("is not a volume's name", "Use lower-case letters, digits and '-'.", "name")
    if _TAKEN_VOLUMES.fullmatch(name):
        raise InvalidError(
            f'"{name}" is kept for a volume that the stack or KServe adds', "Rename it.", "name"
        )
    if len(sources) != 1 or sources[0] not in _SOURCES or not isinstance(volume[sources[0]], dict):
        close = nearest(sources[0], _SOURCES) if len(sources) == 1 and sources[0] not in _SOURCES else None
        fix = (
            f"Did you mean {close}?"
            if close
            else f"Give it one of {', '.join(_SOURCES)}, as in a pod's spec."
        )
        raise InvalidError("is not a name and one source of a volume", fix)
    field = NAME_FIELDS.get(sources[0])
    if field and not re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", str(volume[sources[0]].get(field, ""))):
        found = "is missing, or is not a Kubernetes name"
        raise InvalidError(found, "Name the object to mount.", f"{sources[0]}.{field}")
    return volume | {"name": name}


class VolumeMount(Section):
    name: ShortName
    """The name of one of `volumes`."""
    mount_path: Annotated[Text, matching(r"/[^:]*", "an absolute path", "Write one such as /etc/templates.")]
    """Where vLLM sees it."""
    sub_path: Text | None = None
    """The file or folder of the volume to mount. By default, all of it."""
    read_only: bool = False
    """Mount it read-only."""


class Pod(Section):
    annotations: dict[LabelKey, Text] = Field(default_factory=dict)
    """More annotations for the pods that run vLLM."""
    labels: Labels = Field(default_factory=dict)
    """More labels for those pods. To change them, Pulumi deletes an LLMInferenceService and creates it again."""
    volumes: tuple[Annotated[dict[str, JsonValue], AfterValidator(_volume)], ...] = ()
    """More volumes, written as in a pod's spec. What they name must be in the model's namespace."""
    volume_mounts: tuple[VolumeMount, ...] = ()
    """Where vLLM's container mounts them."""

    @model_validator(mode="after")
    def _leaves_the_rest_alone(self) -> Self:
        if taken := next(filter(_TAKEN_LABELS.fullmatch, self.labels), None):
            raise InvalidError(f"has {taken}, which KServe or the stack sets", "Use another key.", "labels")
        if taken := next((key for key in self.annotations if key.startswith("node-topology/")), None):
            raise InvalidError(f"has {taken}, which the stack sets", "Use another key.", "annotations")
        names, folders = [one["name"] for one in self.volumes], set[str]()
        if len(set(names)) < len(names):
            raise InvalidError("has two entries with the same name", "Rename one of them.", "volumes")
        for index, mount in enumerate(self.volume_mounts):
            key, folder = f"volume_mounts[{index}]", "/" + mount.mount_path.strip("/")
            if mount.name not in names:
                found = f'"{mount.name}" is not the name of a volume'
                raise InvalidError(found, "Add it to pod.volumes.", f"{key}.name")
            if _TAKEN_FOLDERS.fullmatch(folder) or folder in folders:
                fix = "Choose another, such as /etc/templates."
                raise InvalidError(f"{folder} is already in use in the pod", fix, f"{key}.mount_path")
            folders.add(folder)
        return self
