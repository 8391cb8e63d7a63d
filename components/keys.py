"""The clients' API keys, and the key with which Keycloak signs tokens. The gateway checks both without Keycloak."""

from collections.abc import Mapping
from dataclasses import replace

import pulumi

from node_topology.settings import Settings

from . import client_rules, signing
from .gateway_policies import TokenRule
from .providers import Password
from .support.base import Component, waiting_for


class Keys(Component):
    """`in_use` are the `passwords` of a running install, for a state that does not have them."""

    api_keys: dict[str, pulumi.Output[str]]
    """By client."""
    realm_password: pulumi.Output[str] | None = None
    """From which the realm's signing key follows."""
    passwords: dict[str, pulumi.Output[str]]

    def __init__(
        self,
        name: str,
        settings: Settings,
        in_use: Mapping[str, str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("Keys", name, opts)
        self._settings, self._in_use = settings, in_use
        self.api_keys, self.passwords = {}, {}
        self._ids: dict[str, list[pulumi.Output[str]]] = {}
        if settings.keycloak.install:
            self.realm_password = self._password(f"realm_key.{settings.keycloak.signing_key_version or 1}")
        # Also before any client has a key, because a new provider means a new listener.
        self._signer = self._password("api_signer") if settings.clients else None
        for client in settings.clients:
            # Each id is random and goes with its resource, so a client that comes back does not revive its old key.
            ids = self._ids[client.name] = [
                _public(self._password(f"api_key.{client.name}.{version}").apply(signing.key_id))
                for version in client.key_versions
            ]
            if ids:
                self.api_keys[client.name] = pulumi.Output.secret(
                    pulumi.Output.all(self._signer, client.name, ids[0]).apply(
                        lambda of: signing.api_key(*of)
                    )
                )
        self.register_outputs({})

    def added_to(self, rule: TokenRule) -> TokenRule:
        settings, realm, signer = self._settings, self.realm_password, self._signer
        return replace(
            rule,
            clients=client_rules.of_settings(settings, self._ids),
            stopped=tuple(name for name, one in settings.public_names.items() if not one.running),
            stored_jwks=None if realm is None else _public(realm.apply(signing.realm_jwks)),
            api_jwks=None if signer is None else _public(signer.apply(signing.api_jwks)),
        )

    def _password(self, key: str) -> pulumi.Output[str]:
        options = waiting_for((), parent=self)
        self.passwords[key] = Password(f"{self._prefix}-{key}", options, in_use=self._in_use.get(key)).value
        return self.passwords[key]


def _public(value: pulumi.Output[str]) -> pulumi.Output[str]:
    """One secret in an object's spec would hide all of it from a preview."""
    return pulumi.Output.unsecret(value)
