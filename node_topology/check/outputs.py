"""Where the platform answers and how to log in, from `pulumi stack output`."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Self

from .. import pulumi_cli
from ..errors import UserError
from ..names import Json
from .tasks import TASKS

SECRET_VARIABLE: Final = "NODE_TOPOLOGY_CLIENT_SECRET"
_AUTHORITIES: Final = ("ca_certificate", "keycloak_ca_certificate")


def stack_outputs(stack: str | None, *, secrets: bool) -> Json:
    flags = ["--json", *["--show-secrets"] * secrets]
    return dict(json.loads(pulumi_cli.output("stack", "output", *flags, stack=stack)))


def authorities(outputs: Json) -> str | None:
    return "\n".join(filter(None, map(outputs.get, _AUTHORITIES))) or None


@dataclass(frozen=True)
class ApiKey:
    client: str
    key: str = field(repr=False)
    models: tuple[str, ...]
    """Those that it may call. Empty for all."""


@dataclass(frozen=True)
class Endpoints:
    api_url: str
    api_address: str
    token_url: str
    token_address: str | None
    """None for a Keycloak that is not ours, which is reached by its name."""
    client_id: str
    client_secret: str = field(repr=False)
    ca_certificate: str | None
    tasks: Mapping[str, str]
    """By the name that clients send: a model's, an adapter's or a route's."""
    keys: tuple[ApiKey, ...] = ()

    @classmethod
    def of_stack(cls, stack: str | None) -> Self:
        return cls.of_outputs(stack_outputs(stack, secrets=True))

    @classmethod
    def of_outputs(cls, outputs: Json) -> Self:
        if not all(outputs.get(key) for key in ("api_url", "api_address", "token_url", "client_id")):
            raise UserError("The stack's outputs have no gateway address. Let `pulumi up` finish first.")
        if not isinstance(outputs.get("models"), list):
            raise UserError("The stack's outputs do not list its models. Let `pulumi up` finish first.")
        tasks = {name: outputs.get("model_tasks", {}).get(name, "chat") for name in outputs["models"]}
        if unknown := set(tasks.values()) - TASKS.keys():
            raise UserError(f"This release cannot check the task {min(unknown)}. Upgrade node-topology.")
        if not (secret := os.environ.get(SECRET_VARIABLE) or outputs.get("client_secret")):
            raise UserError(
                f"The stack uses your own Keycloak, so it lacks the secret of the client {outputs['client_id']}. "
                f"Put that secret in the variable {SECRET_VARIABLE}."
            )
        return cls(
            api_url=outputs["api_url"],
            api_address=outputs["api_address"],
            token_url=outputs["token_url"],
            token_address=outputs.get("keycloak_address"),
            client_id=outputs["client_id"],
            client_secret=secret,
            ca_certificate=authorities(outputs),
            tasks=tasks,
            keys=tuple(
                ApiKey(name, one["api_key"], tuple(one.get("models", ())))
                for name, one in outputs.get("clients", {}).items()
                if one.get("api_key")
            ),
        )
