"""The secret values in a model's `env` and `args`, which reach its pods through a Secret."""

import functools
import hashlib
import json
from collections.abc import Mapping

from ..names import Json
from ..settings import Model
from ..settings.base import SecretText
from .containers import variables


def secret_name(model: Model) -> str:
    return f"{model.name}-env"


def argument_variable(index: int) -> str:
    """The variable that holds `args[index]`."""
    return f"NODE_TOPOLOGY_ARG_{index}"


def of_arguments(model: Model) -> dict[str, str]:
    return {argument_variable(i): arg for i, arg in enumerate(model.args) if isinstance(arg, SecretText)}


def data(model: Model) -> dict[str, str]:
    """The Secret's data. Empty if the model needs no Secret."""
    values = model.env | of_arguments(model)
    return {name: str(value) for name, value in values.items() if isinstance(value, SecretText)}


def environment(model: Model, values: Mapping[str, str]) -> list[Json]:
    """A container's `env`, in which each secret value is a reference to the Secret."""
    return [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": secret_name(model), "key": name}}}
        if isinstance(value, SecretText)
        else variables({name: value})[0]
        for name, value in sorted(values.items())
    ]


def revision(model: Model) -> str:
    """Changes with the Secret's data. A pod reads its variables only when it starts, so its spec must change too."""
    secrets = data(model)
    return _slow_digest(json.dumps(secrets, sort_keys=True), model.name) if secrets else ""


@functools.cache
def _slow_digest(text: str, salt: str) -> str:
    """A password hash, since whoever can read the pod or a preview could test guesses against it."""
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8).hex()
