"""The Job that makes Keycloak's clients follow the config, since Keycloak imports its realm only once."""

import json
from collections.abc import Iterable

import pulumi

from node_topology import names
from node_topology.catalog.entry import NAME_LABEL
from node_topology.catalog.keycloak import CLIENTS_JOB
from node_topology.names import Json
from node_topology.serving.containers import RESTRICTED, literal, variables
from node_topology.settings import Client, KeycloakSettings

from .support.base import Args
from .support.values import at

ADMIN = "admin"
_MARK = "Managed by node-topology"
_FOLDER = "/clients"
_FINAL = 3  # any other failure is tried again, since Keycloak or its database may be restarting

# Each file in the folder is one client, under its id. An update keeps the client's service account, and so its `sub`.
_SCRIPT = f"""set -euo pipefail
admin() {{ /opt/keycloak/bin/kcadm.sh "$@" --config /tmp/kcadm.config; }}
answers() (
  exec 3<>"/dev/tcp/$HOST/8080" && printf 'GET /realms/master HTTP/1.0\\r\\nHost: keycloak\\r\\n\\r\\n' >&3 &&
    read -r -t 30 _ code _ <&3 && [ "$code" = 200 ]
)
until answers 2>/dev/null; do sleep 2; done
if ! said=$(admin config credentials --server "http://$HOST:8080" --realm master --user {ADMIN} 2>&1); then
  echo "$said" >&2
  [[ $said == *invalid_grant* ]] || exit 1
  echo "Keycloak refuses the password of {ADMIN}. If it has been changed, set keycloak.admin_password." >&2
  exit {_FINAL}
fi
listed=$(admin get clients -r "$REALM" --fields id,clientId,description --format csv --noquotes)
declare -A ids ours
while IFS=, read -r id name description; do
  [ -z "$name" ] || ids[$name]=$id
  [ "$description" != "{_MARK}" ] || ours[$name]=$id
done <<<"$listed"
for name in "${{!ours[@]}}"; do
  [ -e "{_FOLDER}/$name.json" ] || admin delete "clients/${{ours[$name]}}" -r "$REALM"
done
for file in {_FOLDER}/*.json; do
  name=${{file##*/}} && name=${{name%.json}}
  if [ -z "${{ids[$name]:-}}" ]; then
    admin create clients -r "$REALM" --file "$file"
  elif [ -n "${{ours[$name]:-}}" ]; then
    admin update "clients/${{ids[$name]}}" -r "$REALM" --file "$file"
  elif [ "$name" = "$IMPORTED" ]; then
    printf '{{"secret": "%s"}}' "$IMPORTED_SECRET" | admin update "clients/${{ids[$name]}}" -r "$REALM" --merge --file -
  else
    echo "Keycloak has a client $name that the stack did not create. Delete it there, or choose another name." >&2
    exit {_FINAL}
  fi
done
"""


def representation(client_id: str, secret: str, audience: str) -> Json:
    """A client that logs in with its secret alone."""
    mapper = {
        "name": "audience",
        "protocol": "openid-connect",
        "protocolMapper": "oidc-audience-mapper",
        "config": {"included.custom.audience": audience, "access.token.claim": "true"},
    }
    return {
        "clientId": client_id,
        "secret": secret,
        "publicClient": False,
        "serviceAccountsEnabled": True,
        "standardFlowEnabled": False,
        "directAccessGrantsEnabled": False,
        "protocolMappers": [mapper],
    }


def file(client_id: str, secret: str, audience: str) -> str:
    return json.dumps(representation(client_id, secret, audience) | {"description": _MARK})


def versioned(client: Client) -> str:
    """The key of its secret. A new version is another key, and so another password."""
    return f"{client.name}.{client.secret_version}"


def job_spec(args: Args, settings: KeycloakSettings, image: str, revision: pulumi.Input[str]) -> Json:
    """`revision` changes with the clients' files, and so runs the Job again."""
    plain = {
        "HOST": args.cluster.host("keycloak", names.KEYCLOAK_NAMESPACE),
        "REALM": settings.realm,
        "IMPORTED": settings.client_id,
        "KC_OPTS": "-Xmx128m -XX:TieredStopAtLevel=1",
    }
    container = {
        "name": "clients",
        "image": image,
        "command": ["bash", "-c", literal(_SCRIPT)],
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
