"""Keycloak, which issues the tokens that the AI gateway asks for. A plain StatefulSet: its operator has no chart."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import pulumi

from node_topology import names, workloads
from node_topology.catalog import versions
from node_topology.kube.kinds import BACKEND_POLICY, HTTP_ROUTE
from node_topology.kube.objects import digest
from node_topology.names import Json
from node_topology.preflight.data import BY_HAND_ANNOTATION, Stored
from node_topology.readiness.waiting import PLATFORM_SECONDS
from node_topology.serving.containers import literal
from node_topology.settings import Client, ClusterSettings, KeycloakSettings
from node_topology.settings.base import SecretText

from . import keycloak_clients, keycloak_realm, signing
from .cloudnative_pg import CloudNativePG
from .gateway import Gateway, TokenRule
from .keycloak_clients import ADMIN
from .keys import Keys
from .providers import Password
from .routing import retry_spec
from .support.base import After, Args, Component, waiting_for
from .support.values import at

_LABELS = dict(workloads.KEYCLOAK.labels)
_USUAL_KEYS: dict[str, Json] = {
    "rsa-generated": {"priority": ["100"]},
    "rsa-enc-generated": {"priority": ["100"], "algorithm": ["RSA-OAEP"]},
    "hmac-generated": {"priority": ["100"], "algorithm": ["HS512"]},
    "aes-generated": {"priority": ["100"]},
}


@dataclass(frozen=True, kw_only=True)
class PostgreSQL:
    """Any PostgreSQL server. The database must exist, and the user must be allowed to create tables in it."""

    host: pulumi.Input[str]
    password: pulumi.Input[str] = field(repr=False)
    port: pulumi.Input[int] = 5432
    database: pulumi.Input[str] = "keycloak"
    user: pulumi.Input[str] = "keycloak"
    ssl_mode: Literal["disable", "prefer", "require"] | None = None
    """Unset, the driver's default, which is `prefer`."""


@dataclass(frozen=True, kw_only=True)
class KeycloakArgs(Args):
    host: str
    database: CloudNativePG | PostgreSQL
    gateway: Gateway | None = None
    """Where clients log in. It must not be the gateway that asks for a token."""
    settings: KeycloakSettings = field(default_factory=KeycloakSettings)
    clients: Sequence[Client] = ()
    """More clients. Their tokens open a Gateway only if its token rule lists them."""
    metrics: bool = False
    """Serve Prometheus metrics on the management port."""
    stored: Stored = field(default_factory=Stored)
    """What the platform's preflight found in a Keycloak that runs already."""
    keys: Keys | None = None
    """The platform's. With them, the tokens of the stack's clients are signed with a key that the gateway has."""

    @property
    def client_attributes(self) -> Json:
        return keycloak_realm.SIGNED_WITH_OUR_KEY if self.keys else {}

    @property
    def authorities(self) -> dict[str, str]:
        providers = self.settings.identity_providers
        return {f"{one.name}.pem": one.ca_certificate for one in providers if one.ca_certificate}

    @property
    def secret_variables(self) -> dict[str, str]:
        """By their key in the Secret."""
        return {
            f"env_{name}": str(one) for name, one in self.settings.env.items() if isinstance(one, SecretText)
        }


def image(args: KeycloakArgs) -> str:
    return args.settings.image or args.images.of(versions.KEYCLOAK_IMAGE)


def realm(args: KeycloakArgs) -> Json:
    # Keycloak fills the secrets in from the environment.
    name = args.settings.client_id
    client = keycloak_realm.client(name, "${CLIENT_SECRET}", name, args.client_attributes)
    found = {"realm": args.settings.realm, "enabled": True, "bruteForceProtected": True, "clients": [client]}
    if args.keys:
        # A realm that is imported with any key gets none of the usual ones.
        usual = [{"name": kind, "providerId": kind, "config": config} for kind, config in _USUAL_KEYS.items()]
        ours = keycloak_realm.signing_key("imported", "${REALM_PRIVATE_KEY}", "${REALM_PUBLIC_KEY}")
        found["components"] = {keycloak_realm.KEY_PROVIDER: [*usual, ours]}
    return found


def environment(args: KeycloakArgs) -> list[Json]:
    plain: dict[str, pulumi.Input[str]] = {
        "KC_DB": "postgres",
        "KC_DB_URL_HOST": args.database.host,
        "KC_DB_URL_DATABASE": args.database.database,
        "KC_DB_USERNAME": args.database.user,
        "KC_HOSTNAME": f"https://{args.host}",  # the tokens' issuer, whatever address a request came to
        "KC_HTTP_ENABLED": "true",
        "KC_PROXY_HEADERS": "xforwarded",
        "KC_HEALTH_ENABLED": "true",
        "KC_BOOTSTRAP_ADMIN_USERNAME": ADMIN,
        "KC_CACHE": "ispn",
    }
    if args.metrics:
        plain["KC_METRICS_ENABLED"] = "true"
    if isinstance(args.database, PostgreSQL):
        plain["KC_DB_URL_PORT"] = pulumi.Output.from_input(args.database.port).apply(
            lambda port: str(int(port))
        )
        if args.database.ssl_mode:
            plain["KC_DB_URL_PROPERTIES"] = f"?sslmode={args.database.ssl_mode}"
    if args.policy.high_availability:
        # It is also the timeout of each socket. A query to a lost primary would hold every login for five minutes.
        plain["KC_TRANSACTION_DEFAULT_TIMEOUT"] = "30s"
    secret = {
        "KC_DB_PASSWORD": "database_password",
        "KC_BOOTSTRAP_ADMIN_PASSWORD": "admin_password",
        "CLIENT_SECRET": "client_secret",
    }
    if args.keys:
        secret |= {"REALM_PRIVATE_KEY": "realm_private_key", "REALM_PUBLIC_KEY": "realm_public_key"}
    if args.settings.identity_providers:
        plain |= args.cluster.proxy_variables()
        # Whatever the realm's user profile allows, nobody can write their own groups.
        plain["KC_SPI_USER_PROFILE__DECLARATIVE_USER_PROFILE__READ_ONLY_ATTRIBUTES"] = (
            keycloak_realm.GROUPS_ATTRIBUTE
        )
    for name, value in args.settings.env.items():
        if isinstance(value, SecretText):
            plain.pop(name, None)
            secret[name] = f"env_{name}"
        else:
            plain[name] = literal(value)
    sources: dict[str, Json] = {
        name: {"secretKeyRef": {"name": names.KEYCLOAK_SECRET, "key": key}} for name, key in secret.items()
    }
    sources["KC_CACHE_EMBEDDED_NETWORK_BIND_ADDRESS"] = {"fieldRef": {"fieldPath": "status.podIP"}}
    return [
        *({"name": name, "value": value} for name, value in plain.items()),
        *({"name": name, "valueFrom": source} for name, source in sources.items()),
    ]


def stateful_set_spec(args: KeycloakArgs) -> Json:
    def probe(path: str, seconds: int, failures: int) -> Json:
        check = {"path": f"/health/{path}", "port": 9000}
        # On a busy node, or while the other replica leaves, an answer takes longer than the default second.
        return {"httpGet": check, "periodSeconds": seconds, "timeoutSeconds": 5, "failureThreshold": failures}

    ports = {"http": 8080, "management": 9000, "jgroups": 7800, "jgroups-fd": 57800}
    server = workloads.keycloak_server(args.settings)
    folders = {"realm": "data/import"} | ({"authorities": "conf/truststores"} if args.authorities else {})
    container = {
        "name": "keycloak",
        "image": image(args),
        "args": ["start", "--import-realm"],
        "env": environment(args),
        "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
        "startupProbe": probe("started", 2, 300),
        "readinessProbe": probe("ready", 10, 3),
        # It goes on taking logins while the gateway learns that it is stopping.
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
        "livenessProbe": probe("live", 10, 6),
        "resources": {**server.resources, "limits": {"memory": args.settings.memory or "2000Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": name, "mountPath": f"/opt/keycloak/{folder}", "readOnly": True}
            for name, folder in folders.items()
        ],
    }
    pod = {
        **args.policy.placement(server),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        **at("imagePullSecrets", args.images.pull_secrets("keycloak")),
        "containers": [container],
        "volumes": [{"name": name, "configMap": {"name": f"keycloak-{name}"}} for name in folders],
    }
    return {
        "serviceName": "keycloak-discovery",
        "replicas": args.policy.replicas(server),
        "podManagementPolicy": "Parallel",  # in order, one Pending pod would block the change that mends it
        "selector": {"matchLabels": _LABELS},
        "template": {"metadata": {"labels": _LABELS} | at("annotations", _revision(args)), "spec": pod},
    }


def _revision(args: KeycloakArgs) -> Json | None:
    """Keycloak reads these only as it starts. It is a password hash, since anyone who sees a pod can test guesses."""
    if not (read := args.secret_variables | args.authorities):
        return None
    text = json.dumps(read, sort_keys=True).encode()
    return {
        "node-topology/revision": hashlib.scrypt(
            text, salt=args.host.encode(), n=2**14, r=8, p=1, dklen=8
        ).hex()
    }


def route_spec(args: KeycloakArgs, gateway: Gateway) -> Json:
    paths = ["/"] if args.settings.admin_console else [f"/realms/{args.settings.realm}", "/resources"]
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": path}} for path in paths],
        "backendRefs": [{"name": "keycloak", "port": 8080}],
    }
    return {"parentRefs": [gateway.reference], "hostnames": [args.host], "rules": [rule]}


def token_rule(settings: KeycloakSettings, public_url: str, cluster: ClusterSettings) -> TokenRule:
    path = f"/realms/{settings.realm}"
    # Inside the cluster the keys come over plain HTTP, so Envoy need not trust the private CA.
    server = settings.url or f"http://{cluster.host('keycloak', names.KEYCLOAK_NAMESPACE)}:8080"
    keys = f"{server}{path}/protocol/openid-connect/certs"
    return TokenRule(public_url + path, settings.client_id, keys, settings.ca_certificate)


def _key_file(password: str) -> str:
    key = keycloak_realm.signing_key(
        signing.key_id(password), signing.realm_private_key(password), signing.realm_public_key(password)
    )
    return json.dumps(key | {"providerType": keycloak_realm.KEY_PROVIDER})


class Keycloak(Component):
    """Runs Keycloak with one realm and one client. Its database is a CloudNativePG, or any other PostgreSQL.

    server = PostgreSQL(host="db.example.com", password=pulumi.Config().require_secret("password"))
    keycloak = Keycloak("keycloak", KeycloakArgs(policy=policy, host="auth.example.com", database=server))
    """

    admin_password: pulumi.Output[str]
    client_secret: pulumi.Output[str]
    client_secrets: dict[str, pulumi.Output[str]]
    """Those of `clients`, by name."""
    client_id: str
    issuer: str
    """The issuer that its tokens name."""
    token_url: str
    token_rule: TokenRule
    """For a Gateway that is to accept its tokens."""

    def __init__(self, name: str, args: KeycloakArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Keycloak", name, opts)
        settings, namespace, child = args.settings, names.KEYCLOAK_NAMESPACE, waiting_for((), parent=self)
        given = settings.client_secret.get_secret_value() if settings.client_secret else None
        in_use = args.stored.passwords
        notes = {BY_HAND_ANNOTATION: "true"} if args.stored.changed_by_hand else {}
        changed = settings.admin_password.get_secret_value() if settings.admin_password else None
        self.admin_password = Password(
            f"{name}-admin-password", child, changed, in_use=in_use.get("admin_password")
        ).value
        self.client_secret = Password(
            f"{name}-client-secret", child, given, in_use=in_use.get("client_secret")
        ).value
        credentials: dict[str, pulumi.Input[str]] = {
            "admin_password": self.admin_password,
            "database_password": args.database.password,
            "realm": settings.realm,
            "client_id": settings.client_id,
            "client_secret": self.client_secret,
            **args.secret_variables,
        }
        if args.keys and (seed := args.keys.realm_password) is not None:
            credentials |= args.keys.passwords  # for a state that has been lost
            credentials["realm_private_key"] = seed.apply(signing.realm_private_key)
            credentials["realm_public_key"] = seed.apply(signing.realm_public_key)
        realm_file = {f"{settings.realm}-realm.json": json.dumps(realm(args), indent=2)}
        service = {"selector": _LABELS, "ports": [{"name": "http", "port": 8080}]}
        # Pulumi would wait for a Service's pods, and the StatefulSet waits for them already.
        no_wait = {"pulumi.com/skipAwait": "true"}
        headless = {"spec": {**service, "clusterIP": "None"}}
        self.client_secrets = {}
        for client in (one for one in args.clients if not one.group):
            key = keycloak_clients.versioned(client)
            password = Password(f"{name}-client.{key}", child, in_use=in_use.get(key))
            credentials[key] = self.client_secrets[client.name] = password.value
        needs = [
            args.database.cluster if isinstance(args.database, CloudNativePG) else None,
            self._secret(
                "credentials", f"{namespace}/{names.KEYCLOAK_SECRET}", credentials, annotations=notes
            ),
            self._pull_secret(args.images, namespace, "keycloak"),
            self._object("realm", "v1:ConfigMap", f"{namespace}/keycloak-realm", {"data": realm_file}),
            self._object(
                "discovery", "v1:Service", f"{namespace}/keycloak-discovery", headless, annotations=no_wait
            ),
        ]
        if args.authorities:
            trusted = {"data": args.authorities}
            needs.append(
                self._object("authorities", "v1:ConfigMap", f"{namespace}/keycloak-authorities", trusted)
            )
        spec = stateful_set_spec(args)
        server = self._object(
            "server",
            "apps/v1:StatefulSet",
            f"{namespace}/keycloak",
            {"spec": spec},
            labels=_LABELS,
            after=needs,
        )
        front = self._object(
            "service", "v1:Service", f"{namespace}/keycloak", {"spec": service}, annotations=no_wait
        )
        # Once it has run, it stays: it must also delete the last client.
        if (
            args.clients
            or settings.identity_providers
            or settings.signing_key_version
            or args.stored.clients_follow
        ):
            self._follow_clients(args, [server, front])
        self._budget(workloads.KEYCLOAK, spec["replicas"])
        if args.gateway:
            self._route(args, args.gateway, spec["replicas"])
        self.token_rule = token_rule(settings, f"https://{args.host}", args.cluster)
        self.client_id, self.issuer = settings.client_id, self.token_rule.issuer
        self.token_url = f"{self.issuer}/protocol/openid-connect/token"
        outputs = ("admin_password", "client_id", "client_secret", "client_secrets", "issuer", "token_url")
        self.register_outputs({key: getattr(self, key) for key in outputs})

    def _route(self, args: KeycloakArgs, gateway: Gateway, replicas: int) -> None:
        full_name, after = f"{names.KEYCLOAK_NAMESPACE}/keycloak", [gateway.ready]
        self._object(
            "route", HTTP_ROUTE.qualified, full_name, {"spec": route_spec(args, gateway)}, after=after
        )
        if replicas > 1:
            # Envoy tries a lost pod until it is marked as not ready, and again whenever no other is ready.
            body = {"spec": retry_spec("keycloak")}
            self._object("retry", BACKEND_POLICY.qualified, full_name, body, after=after)

    def _follow_clients(self, args: KeycloakArgs, after: After) -> None:
        imported, full_name = args.settings.client_id, f"{names.KEYCLOAK_NAMESPACE}/{names.CLIENTS_SECRET}"
        attributes = args.client_attributes
        wanted = {name: (secret, names.CLIENTS_AUDIENCE) for name, secret in self.client_secrets.items()}
        files: dict[str, pulumi.Input[str]] = {
            f"{name}.json": secret.apply(
                partial(keycloak_realm.client_file, name, audience=audience, attributes=attributes)
            )
            for name, (secret, audience) in {**wanted, imported: (self.client_secret, imported)}.items()
        }
        if args.settings.identity_providers or any(one.group for one in args.clients):
            files[f"{names.LOGIN_CLIENT}.json"] = keycloak_realm.login_file(
                args.settings.login_duration, attributes
            )
        for provider in args.settings.identity_providers:
            files |= keycloak_realm.provider_files(provider)
        if args.keys and args.keys.realm_password is not None:
            files[f"{keycloak_realm.SIGNING_KEY}.key"] = args.keys.realm_password.apply(_key_file)
        after = [*after, self._secret("clients", full_name, files)]
        spec = keycloak_clients.job_spec(
            args, args.settings, image(args), pulumi.Output.all(**files).apply(digest), attributes
        )
        self._job("clients-job", full_name, spec, PLATFORM_SECONDS, after)
