"""The `clients` section: who may call which models, and how much."""

from typing import Annotated

from pydantic import Field

from .base import Integer, Many, Positive, Section, ShortName, Text

KEYCLOAKS_OWN = (
    "account",
    "account-console",
    "admin-cli",
    "broker",
    "realm-management",
    "security-admin-console",
)


class Client(Section):
    name: ShortName
    """Its client id in Keycloak, and its key in the output `clients`."""
    models: Many[Text] = ()
    """The names of the models that it may call. Unset, all of them."""
    tokens_per_hour: Annotated[Integer, Field(ge=1, le=2**32 - 1)] | None = None
    """Its budget of prompt and reply tokens, over all models. Unset, it has no limit."""
    secret_version: Positive = 1
    """Raise it to give the client a new secret."""

    def may_call(self, *names: str) -> bool:
        """Whether it may call the model that has these names."""
        return not self.models or any(name in self.models for name in names)


class RateLimitSettings(Section):
    install: bool = True
    """false where an Envoy Gateway of your own has global rate limiting already."""
    fail_closed: bool = False
    """Refuse the calls of clients with a budget while their tokens cannot be counted."""
