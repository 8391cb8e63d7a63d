"""The `clients` section: who may call which models, and how much."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Final, Self

from pydantic import Field, model_validator

from ..errors import Problem, did_you_mean
from .base import Integer, InvalidError, Many, Positive, Section, ShortName, Text, matching
from .models import Model

MOST_CLIENTS: Final = 128
MOST_BYTES: Final = (
    1_200_000  # of lists of models. With the rest of the rules, that stays below etcd's 1.5 MiB.
)

Limit = Annotated[Integer, Field(ge=1, le=2**32 - 1)]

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
    """The models, adapters and routes that the client may call, a model by its `name` or `served_name`. Without this
    key, it may call all of them."""
    api_key: bool = False
    """Give the client a key that does not expire, in the output `clients`."""
    group: (
        Annotated[
            Text, matching(r"[^\s\x00-\x1f]([^\x00-\x1f]*\S)?", "a group's name", "Write it as tokens do.")
        ]
        | None
    ) = None
    """The people of this group get the client's models and share its limits. The client then has no secret."""
    tokens_per_hour: Limit | None = None
    """The client's budget of prompt and reply tokens, over all models. Without this key, it has no limit."""
    tokens_per_day: Limit | None = None
    """The same for a day, which starts at 00:00 UTC."""
    requests_per_minute: Limit | None = None
    """The most calls that the client may start in a minute, over all models."""
    secret_version: Positive = 1
    """Raise it to give the client a new secret and a new API key."""
    previous_key_version: Positive | None = None
    """The `secret_version` from before a rotation. Its API key goes on working until you remove this key."""

    @model_validator(mode="after")
    def _an_earlier_key(self) -> Self:
        if self.previous_key_version and not self.api_key:
            fix = "Remove it, or set api_key: true."
            raise InvalidError(
                "has no effect, because the client has no API key", fix, "previous_key_version"
            )
        if (self.previous_key_version or 0) >= self.secret_version:
            found = f"is not below secret_version, which is {self.secret_version}"
            raise InvalidError(found, "Raise secret_version to make the new key.", "previous_key_version")
        return self

    @property
    def has_budget(self) -> bool:
        return bool(self.tokens_per_hour or self.tokens_per_day)

    @property
    def key_versions(self) -> tuple[int, ...]:
        """Of its valid API keys, the current one first."""
        return tuple(filter(None, (self.secret_version, self.previous_key_version))) if self.api_key else ()

    def may_call(self, *names: str) -> bool:
        """Whether it may call the model that has these names."""
        return not self.models or any(name in self.models for name in names)

    def served_names(self, models: Sequence[Model], public_names: Collection[str]) -> tuple[str, ...]:
        """Those of `public_names` that it may send. A model's `name` stands for its served name."""
        served = {one.name: one.public_name for one in models if one.name not in public_names}
        listed = {served.get(name, name) for name in self.models}
        return tuple(name for name in public_names if name in listed or not listed)


def no_models(key: str) -> Problem:
    fix = "List its models. To allow every model, remove the key. To allow none, remove the client."
    return Problem(key, "is empty", fix)


def wrong_models(
    key: str, client: Client, models: Sequence[Model], names: Collection[str]
) -> Iterator[Problem]:
    """`names` are all that callers may send."""
    if "models" in client.model_fields_set and not client.models:
        yield no_models(key)
    named, served = {one.name: one for one in models}, {one.public_name: one for one in models}
    for name in client.models:
        first, second = named.get(name), served.get(name)
        if not (first or name in names):
            fix = did_you_mean(name, [*named, *names], "Remove it, or add that model to `models`.")
            yield Problem(key, f'"{name}" is not the name of a model, an adapter or a route', fix)
        elif first and second and first is not second and {first.public_name, second.name} - {*client.models}:
            found = f'"{name}" is the name of one model, and the served_name of the model {second.name}'
            fix = f"Write {first.public_name} for the first, or {second.name} for the second."
            yield Problem(key, found, fix)


def past_the_limits(
    clients: Sequence[Client], models: Sequence[Model], names: Collection[str]
) -> Iterator[Problem]:
    if len(clients) > MOST_CLIENTS:
        found = f"has {len(clients)} entries, and a stack can have at most {MOST_CLIENTS} clients"
        yield Problem("clients", found, "Let applications with the same models and budget share a client.")
        return
    lists = {client.served_names(models, names) for client in clients}
    size = 2 * sum(len(f'"{name}",') for listed in lists for name in listed)  # each of two filters has a copy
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
    """Refuse the calls of clients with a limit while their calls and tokens cannot be counted."""
