"""The Job that makes Keycloak's realm follow the config, since Keycloak imports a realm only once."""

import json
from collections.abc import Iterable
from importlib.resources import files

import pulumi

from node_topology import names
from node_topology.catalog.entry import NAME_LABEL
from node_topology.catalog.keycloak import CLIENTS_JOB
from node_topology.names import Json
from node_topology.serving.containers import RESTRICTED, literal, variables
from node_topology.settings import Client, KeycloakSettings

from .keycloak_realm import MARK
from .support.base import Args
from .support.values import at

ADMIN = "admin"
_FOLDER = "/clients"
_FINAL = 3  # follow.sh has both


def versioned(client: Client) -> str:
    """The key of its secret. A new version is another key, and so another password."""
    return f"{client.name}.{client.secret_version}"


def job_spec(
    args: Args, settings: KeycloakSettings, image: str, revision: pulumi.Input[str], attributes: Json
) -> Json:
    """`revision` changes with the clients' files, and so runs the Job again. `attributes` are every client's."""
    plain = {
        "HOST": args.cluster.host("keycloak", names.KEYCLOAK_NAMESPACE),
        "ADMIN": ADMIN,
        "MARK": MARK,
        "REALM": settings.realm,
        "IMPORTED": settings.client_id,
        "IMPORTED_ATTRIBUTES": json.dumps(attributes),
        "KC_OPTS": "-Xmx128m -XX:TieredStopAtLevel=1",
    }
    container = {
        "name": "clients",
        "image": image,
        "command": ["bash", "-c", literal((files(__package__) / "scripts" / "follow.sh").read_text())],
        "env": [
            *variables(plain),
            *_from_secret(KC_CLI_PASSWORD="admin_password", IMPORTED_SECRET="client_secret"),
        ],
        "resources": CLIENTS_JOB.resources,
        "securityContext": RESTRICTED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "clients", "mountPath": _FOLDER, "readOnly": True}],
    }
    pod = {
        **args.policy.placement(CLIENTS_JOB),
        **at("imagePullSecrets", args.images.pull_secrets("keycloak")),
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "containers": [container],
        "volumes": [{"name": "clients", "secret": {"secretName": names.CLIENTS_SECRET}}],
    }
    metadata = {"labels": {NAME_LABEL: CLIENTS_JOB.name}, "annotations": {"node-topology/clients": revision}}
    final = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [_FINAL]}}
    return {
        "backoffLimit": 6,
        "podFailurePolicy": {"rules": [final]},
        "template": {"metadata": metadata, "spec": pod},
    }


def _from_secret(**keys: str) -> Iterable[Json]:
    for name, key in keys.items():
        yield {"name": name, "valueFrom": {"secretKeyRef": {"name": names.KEYCLOAK_SECRET, "key": key}}}
