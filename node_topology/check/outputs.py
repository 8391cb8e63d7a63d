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
    """By the name that clients send."""

    @classmethod
    def of_stack(cls, stack: str | None) -> Self:
        text = pulumi_cli.output("stack", "output", "--json", "--show-secrets", stack=stack)
        return cls.of_outputs(json.loads(text))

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
            ca_certificate="\n".join(filter(None, map(outputs.get, _AUTHORITIES))) or None,
            tasks=tasks,
        )
