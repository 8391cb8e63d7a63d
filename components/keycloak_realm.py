"""What the stack keeps in Keycloak's realm, as Keycloak's admin API represents it."""

import json
from typing import Final

from node_topology.names import CLIENTS_AUDIENCE, LOGIN_CLIENT, PROJECT, Json
from node_topology.settings import IdentityProvider

from .signing import REALM_ALGORITHM

MARK: Final = "Managed by node-topology"
SIGNING_KEY: Final = PROJECT
KEY_PROVIDER: Final = "org.keycloak.keys.KeyProvider"
SIGNED_WITH_OUR_KEY: Final[Json] = {"access.token.signed.response.alg": REALM_ALGORITHM}
"""A client's attributes. The realm's other clients keep Keycloak's own RSA key."""
GROUPS_ATTRIBUTE: Final = "provider_groups"
"""A user's groups at the identity provider, as of the last login there. It is also the claim's name."""


def client(client_id: str, secret: str, audience: str, attributes: Json) -> Json:
    """It logs in with its secret alone."""
    return {
        "clientId": client_id,
        "secret": secret,
        "publicClient": False,
        "serviceAccountsEnabled": True,
        "standardFlowEnabled": False,
        "directAccessGrantsEnabled": False,
        "protocolMappers": [_audience(audience)],
        **({"attributes": attributes} if attributes else {}),
    }


def client_file(client_id: str, secret: str, audience: str, attributes: Json) -> str:
    return json.dumps(client(client_id, secret, audience, attributes) | {"description": MARK})


def login_file(seconds: int, attributes: Json) -> str:
    """The client of `node-topology login`. Its tokens name a person's groups, and open nothing without one."""
    provided = {"claim.name": GROUPS_ATTRIBUTE, "user.attribute": GROUPS_ATTRIBUTE, "multivalued": "true"}
    through = {"claim.name": "identity_provider", "user.session.note": "identity_provider"}
    own = {
        "oauth2.device.authorization.grant.enabled": "true",
        "access.token.lifespan": str(seconds),
        "use.refresh.tokens": "false",
    }
    return json.dumps(
        {
            "clientId": LOGIN_CLIENT,
            "description": MARK,
            "publicClient": True,
            "standardFlowEnabled": False,
            "directAccessGrantsEnabled": False,
            "fullScopeAllowed": False,  # or a realm administrator's token would also administer the realm
            "defaultClientScopes": ["basic", "profile"],
            "optionalClientScopes": [],  # microprofile-jwt would put roles into `groups`
            "attributes": attributes | own,
            "protocolMappers": [
                _audience(CLIENTS_AUDIENCE),
                _mapper("groups", "group-membership", {"claim.name": "groups", "full.path": "false"}),
                _mapper(GROUPS_ATTRIBUTE, "usermodel-attribute", provided),
                _mapper("identity_provider", "usersessionmodel-note", through),
            ],
        }
    )


def signing_key(name: str, private: str, public: str) -> Json:
    """Keycloak generates such a key only if it is given none."""
    config = {
        "ecdsaPrivateKey": private,
        "ecdsaPublicKey": public,
        "ecdsaEllipticCurveKey": "P-256",
        "priority": "100",
    }
    return {
        "name": f"{SIGNING_KEY}-key-{name}",
        "providerId": "ecdsa-generated",
        "config": {key: [value] for key, value in config.items()},
    }


def provider_files(provider: IdentityProvider) -> dict[str, str]:
    config = {
        "description": MARK,
        "issuer": provider.issuer,
        "clientId": provider.client_id,
        "clientSecret": provider.client_secret.get_secret_value(),
        "clientAuthMethod": "client_secret_post",
        "defaultScope": " ".join(dict.fromkeys(("openid", "profile", "email", *provider.scopes))),
        "validateSignature": "true",
        "useJwksUrl": "true",
        "pkceEnabled": "true",
        "pkceMethod": "S256",
        "syncMode": "FORCE",
    }
    discovery = f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration"
    bodies = {
        "provider": {"config": config, "alias": provider.name, "providerId": "oidc", "enabled": True},
        "discovery": {"providerId": "oidc", "fromUrl": discovery},
        "mapper": {
            "name": "groups",
            "identityProviderAlias": provider.name,
            "identityProviderMapper": "oidc-user-attribute-idp-mapper",
            "config": {
                "claim": provider.groups_claim,
                "user.attribute": GROUPS_ATTRIBUTE,
                "syncMode": "FORCE",
            },
        },
    }
    return {f"{provider.name}.{kind}": json.dumps(body) for kind, body in bodies.items()}


def _audience(audience: str) -> Json:
    return _mapper("audience", "audience", {"included.custom.audience": audience})


def _mapper(name: str, kind: str, config: Json) -> Json:
    return {
        "name": name,
        "protocol": "openid-connect",
        "protocolMapper": f"oidc-{kind}-mapper",
        "config": {**config, "access.token.claim": "true"},
    }
