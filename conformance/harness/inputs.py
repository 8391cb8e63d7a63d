"""What a kubelet hands to a container: its environment, its arguments and its volumes' files."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from node_topology.names import Json

from .mirror import Mirror


class MissingError(Exception):
    """The pod needs a Secret or ConfigMap that is not there. It waits, as it would on a real node."""


@dataclass(frozen=True)
class Sources:
    secrets: Mirror
    config_maps: Mirror

    def environment(self, pod: Json, container: Json, address: str) -> dict[str, str]:
        env: dict[str, str] = {}
        for source in container.get("envFrom", ()):
            secret = "secretRef" in source
            data = self._data(pod, source["secretRef" if secret else "configMapRef"], secret)
            env |= {source.get("prefix", "") + key: value.decode() for key, value in data.items()}
        for variable in container.get("env", ()):
            origin = variable.get("valueFrom", {})
            if reference := origin.get("secretKeyRef") or origin.get("configMapKeyRef"):
                data = self._data(pod, reference, "secretKeyRef" in origin)
                if reference["key"] in data:
                    env[variable["name"]] = data[reference["key"]].decode()
                elif not reference.get("optional"):
                    raise MissingError(f"{reference['name']} has no key {reference['key']}")
            elif origin:
                env[variable["name"]] = _field(pod, origin["fieldRef"]["fieldPath"], address)
            else:
                env[variable["name"]] = expand(variable.get("value", ""), env)
        return env

    def files(self, pod: Json, volume: Json) -> dict[str, bytes]:
        """None for a volume that starts empty."""
        reference = volume.get("secret") or volume.get("configMap")
        if not reference:
            return {}
        data = self._data(pod, reference, "secret" in volume)
        return {item["path"]: data[item["key"]] for item in reference.get("items", ())} or data

    def _data(self, pod: Json, reference: Json, secret: bool) -> dict[str, bytes]:
        name = reference.get("name") or reference["secretName"]
        found = (self.secrets if secret else self.config_maps).get(pod["metadata"]["namespace"], name)
        if found is None and not reference.get("optional"):
            raise MissingError(f"{'Secret' if secret else 'ConfigMap'} {name} does not exist")
        data = (found or {}).get("data", {})
        return {key: base64.b64decode(value) if secret else value.encode() for key, value in data.items()}


def expand(text: str, env: Mapping[str, str]) -> str:
    """Kubernetes's `$(NAME)`, which `$$` escapes."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda match: env.get(match[1], match[0]) if match[1] else "$", text)


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Only what has changed, and whole: operators watch their certificates."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != content:
            partial = folder.with_name(f"{folder.name}.partial")
            partial.write_bytes(content)
            partial.rename(path)


def _field(pod: Json, path: str, address: str) -> str:
    if path == "status.podIP":
        return address
    part, _, key = path.partition(".")
    if match := re.fullmatch(r"(\w+)\['(.+)'\]", key):
        return str(pod[part].get(match[1], {}).get(match[2], ""))
    return str(pod[part].get(key, ""))
