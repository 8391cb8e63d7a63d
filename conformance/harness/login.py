"""A client of Keycloak, and the check of a token that Envoy would make.

Outside the serving scenario no proxy runs, so requests go to Keycloak's Service with the gateway's headers.
"""

import base64
import http.client
import json
from urllib.parse import urlencode, urlsplit

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from node_topology.kube.cluster import Cluster
from node_topology.names import KEYCLOAK_NAMESPACE, Json


def ask_for_token(cluster: Cluster, url: str, **form: str) -> tuple[int, Json]:
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    status, body = through_gateway(cluster, "POST", url, urlencode(form), headers)
    return status, json.loads(body)


def through_gateway(
    cluster: Cluster, method: str, url: str, body: str | None, headers: dict[str, str]
) -> tuple[int, bytes]:
    parts = urlsplit(url)
    inside = parts._replace(scheme="http", netloc=f"keycloak.{KEYCLOAK_NAMESPACE}.svc:8080").geturl()
    forwarded = {"Host": parts.netloc, "X-Forwarded-Proto": parts.scheme, **headers}
    return _request(cluster, method, inside, body, forwarded)


def verified_claims(cluster: Cluster, token: str, keys_url: str) -> Json:
    """Raises unless a key from `keys_url`, an address inside the cluster, has signed the token."""
    header, claims, signature = token.split(".")
    about = json.loads(_decoded(header))
    keys = json.loads(_request(cluster, "GET", keys_url, None, {})[1])["keys"]
    (key,) = [each for each in keys if each["kid"] == about["kid"] and each["alg"] == about["alg"] == "RS256"]
    public = rsa.RSAPublicNumbers(*(int.from_bytes(_decoded(key[part])) for part in "en")).public_key()
    public.verify(_decoded(signature), f"{header}.{claims}".encode(), padding.PKCS1v15(), SHA256())
    return dict(json.loads(_decoded(claims)))


def _request(
    cluster: Cluster, method: str, url: str, body: str | None, headers: dict[str, str]
) -> tuple[int, bytes]:
    parts = urlsplit(url)
    name, namespace = (parts.hostname or "").split(".")[:2]
    address = cluster.get(f"/api/v1/namespaces/{namespace}/services/{name}")["spec"]["clusterIP"]
    connection = http.client.HTTPConnection(address, parts.port, timeout=120)
    try:
        connection.request(method, f"{parts.path}?{parts.query}", body, {"Host": parts.netloc, **headers})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def _decoded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
