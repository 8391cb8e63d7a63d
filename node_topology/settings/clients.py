"""The `clients` section: who may call which models, and how much."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Final

from pydantic import Field

from ..errors import Problem, nearest
from .base import Integer, Many, Positive, Section, ShortName, Text
from .models import Model

# The SecurityPolicy's CRD takes no more values for a claim and for a header, and etcd no object above 1.5 MiB.
MOST_CLIENTS: Final = 128
MOST_MODELS_A_CLIENT: Final = 256
MOST_BYTES: Final = 1_400_000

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
    """The client's id in Keycloak, and its key in the output `clients`."""
    models: Many[Text] = ()
    """The models that the client may call, by `name` or `served_name`. Without this key, it may call all of them.
    Either way it can have at most 256."""
    tokens_per_hour: Annotated[Integer, Field(ge=1, le=2**32 - 1)] | None = None
    """The client's budget of prompt and reply tokens, over all models. Without this key, it has no limit."""
    secret_version: Positive = 1
    """Raise it to give the client a new secret."""

    def may_call(self, *names: str) -> bool:
        """Whether it may call the model that has these names."""
        return not self.models or any(name in self.models for name in names)

    def served_names(self, models: Sequence[Model]) -> tuple[str, ...]:
        """Of those of the models that it may call."""
        return tuple(one.public_name for one in models if self.may_call(one.name, one.public_name))


def no_models(key: str) -> Problem:
    fix = "List its models. To allow every model, remove the key. To allow none, remove the client."
    return Problem(key, "is empty", fix)


def wrong_models(key: str, client: Client, models: Sequence[Model]) -> Iterator[Problem]:
    if "models" in client.model_fields_set and not client.models:
        yield no_models(key)
    named, served = {one.name: one for one in models}, {one.public_name: one for one in models}
    for name in client.models:
        first, second = named.get(name), served.get(name)
        if not (first or second):
            close = nearest(name, named | served)
            fix = f"Did you mean {close}?" if close else "Remove it, or add that model to `models`."
            yield Problem(key, f'"{name}" is not the name of a model', fix)
        elif first and second and first is not second and {first.public_name, second.name} - {*client.models}:
            found = f'"{name}" is the name of one model, and the served_name of the model {second.name}'
            fix = f"Write {first.public_name} for the first, or {second.name} for the second."
            yield Problem(key, found, fix)


def past_the_limits(clients: Sequence[Client], models: Sequence[Model]) -> Iterator[Problem]:
    if len(clients) > MOST_CLIENTS:
        found = f"has {len(clients)} entries, and the gateway's rules can name at most {MOST_CLIENTS} clients"
        yield Problem("clients", found, "Let applications with the same models and budget share a client.")
        return
    lists = {client.served_names(models): index for index, client in enumerate(clients)}
    for names, index in lists.items():
        if len(names) > MOST_MODELS_A_CLIENT:
            found = (
                f"allows {len(names)} models, and a gateway's rule can name at most {MOST_MODELS_A_CLIENT}"
            )
            yield Problem(f"clients[{index}].models", found, "List only the models that this client needs.")
    size = sum(len(f'"{name}","/v1/models/{name}",') for names in lists for name in names)
    if size > MOST_BYTES:
        found = (
            f"the clients' lists of models make {size // 1000} kB of gateway rules, "
            f"and the cluster can store at most {MOST_BYTES // 1000} kB"
        )
        yield Problem(
            "clients", found, "Give more clients the same list, or shorten the models' served names."
        )


class RateLimitSettings(Section):
    install: bool = True
    """Set it to false if an Envoy Gateway of your own already has global rate limiting."""
    fail_closed: bool = False
    """Refuse the calls of clients with a budget while their tokens cannot be counted."""
