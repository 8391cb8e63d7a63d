"""Signing keys that follow from a password, so that the state holds nothing but passwords.

Neither is symmetric. The gateway's policy holds only the public half, and whoever reads it can sign nothing.
"""

import base64
import hashlib
import json
from typing import Final

from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from node_topology.names import PROJECT

KEY_ISSUER: Final = PROJECT
REALM_ALGORITHM: Final = "ES256"


def key_id(password: str) -> str:
    """It is public, so it is another hash than that from which a key follows."""
    return hashlib.sha256(f"id:{password}".encode()).hexdigest()[:24]


def api_key(signer: str, client: str, identifier: str) -> str:
    """A JWT that never expires, since Envoy cannot take either a token or a key of another kind on one listener."""
    parts = ({"alg": "EdDSA"}, {"iss": KEY_ISSUER, "azp": client, "jti": identifier})
    signed = ".".join(_encoded(json.dumps(part, separators=(",", ":")).encode()) for part in parts)
    return f"{signed}.{_encoded(_api_signer(signer).sign(signed.encode()))}"


def api_jwks(signer: str) -> str:
    public = _encoded(_api_signer(signer).public_key().public_bytes_raw())
    return json.dumps({"keys": [{"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "x": public}]})


def realm_jwks(password: str) -> str:
    point = _realm_key(password).public_key().public_numbers()
    x, y = (_encoded(number.to_bytes(32)) for number in (point.x, point.y))
    return json.dumps({"keys": [{"kty": "EC", "crv": "P-256", "alg": REALM_ALGORITHM, "x": x, "y": y}]})


def realm_private_key(password: str) -> str:
    """As Keycloak stores it."""
    der = _realm_key(password).private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    return base64.b64encode(der).decode()


def realm_public_key(password: str) -> str:
    der = _realm_key(password).public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(der).decode()


def _api_signer(password: str) -> ed25519.Ed25519PrivateKey:
    return ed25519.Ed25519PrivateKey.from_private_bytes(hashlib.sha256(password.encode()).digest())


def _realm_key(password: str) -> ec.EllipticCurvePrivateKey:
    below_the_order = int.from_bytes(hashlib.sha256(password.encode()).digest()) >> 1
    return ec.derive_private_key(below_the_order + 1, ec.SECP256R1())


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
