"""The sections of the platform's services."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from ..catalog.versions import Chart
from ..kube import quantity
from ..names import LOGIN_CLIENT
from .addresses import AddressPool
from .backup import Backup
from .base import (
    Bytes,
    ChartVersion,
    Cpu,
    Image,
    InvalidError,
    Many,
    Name,
    Positive,
    Seconds,
    Secret,
    Section,
    ShortName,
    Text,
    matching,
)
from .models import EnvName, ProcessText

_KEYCLOAKS_VARIABLES = re.compile(
    r"KC_(DB(_USERNAME|_PASSWORD|_URL.*)?|HOSTNAME|HTTP_(ENABLED|PORT|RELATIVE_PATH)|PROXY_HEADERS|HEALTH_ENABLED"
    r"|BOOTSTRAP_ADMIN_.*|CACHE|CACHE_EMBEDDED_NETWORK_BIND_ADDRESS|SPI_USER_PROFILE.*_READ_ONLY_ATTRIBUTES)"
    r"|CLIENT_SECRET|REALM_P(RIVATE|UBLIC)_KEY"
)
_PLACEMENT_KEYS = (
    "affinity",
    "tolerations",
    "nodeSelector",
    "topologySpreadConstraints",
    "priorityClassName",
)


def _no_placement(values: dict[str, Any]) -> dict[str, Any]:
    for key, value in values.items():
        if key in _PLACEMENT_KEYS:
            raise InvalidError(
                f"sets {key}, which this stack sets itself from `topology`",
                f"Remove {key}, and write the rule under topology.overrides.",
            )
        if isinstance(value, dict):
            _no_placement(value)
    return values


def _client_secret(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[\w.~-]{16,255}", secret.get_secret_value(), re.ASCII):
        raise InvalidError(
            "is too short, too long, or has characters that Keycloak would change when it imports the secret",
            "Use 16 to 255 letters, digits and '._~-'.",
        )
    return secret


HelmValues = Annotated[dict[str, Any], AfterValidator(_no_placement)]
Identifier = Annotated[
    Text, matching(r"[A-Za-z0-9][-A-Za-z0-9_.]*", "an identifier", "Use letters, digits, '-', '_', '.'.", 63)
]
HttpsUrl = Annotated[
    Text,
    matching(
        r"https://[\w.:-]+(/[\w./-]*)?", "an https URL", "Write an address such as https://sso.example.com."
    ),
    AfterValidator(lambda url: url.rstrip("/")),
]


class Service(Section):
    install: bool = True
    """Set it to false to use the copy that the cluster already has. `pulumi destroy` leaves that copy."""
    values: HelmValues = Field(default_factory=dict)
    """More Helm values, which override the stack's."""
    version: ChartVersion | None = None
    """The version of the service's charts, if you want another than the tested one."""

    @model_validator(mode="after")
    def _values_need_an_install(self) -> Self:
        for key in ("values", "version"):
            if getattr(self, key) and not self.install:
                raise InvalidError(
                    "has no effect, because install is false and this stack does not install the chart",
                    f"Remove the {key}, or set install: true.",
                    key,
                )
        return self

    def at_pin(self, chart: Chart) -> bool:
        """Whether the stack installs the tested version of this chart."""
        return self.install and self.version in (None, chart.version)


class MetalLBSettings(Service):
    addresses: AddressPool = ()
    """At least two free addresses on the nodes' network, as in `192.0.2.240-192.0.2.250`. Without them, the
    gateways answer only inside the cluster."""
    auto_assign: bool = True
    """Whether other LoadBalancer Services get these addresses too, without asking for the pool by name."""


class PostgreSQLSettings(Service):
    install: bool = True
    """Set it to false to use the cluster's CloudNativePG operator. The stack still creates the database."""
    instances: Positive | None = None
    """The number of PostgreSQL pods. By default 1, or 2 with `high_availability`, and never fewer than already run."""
    storage: Bytes = "10Gi"
    """The size of each instance's volume. It can grow but not shrink."""
    storage_class: Name | None = None
    """The volumes' StorageClass. By default, the cluster's default."""
    cpu: Cpu = "500m"
    """Each instance's CPU request."""
    memory: Bytes = "1Gi"
    """Each instance's memory request."""
    protect: bool = True
    """Refuse `pulumi destroy`. To allow it, set this to false and run `pulumi up` first."""
    start_empty: Text | None = None
    """Go on with an empty database after its volumes were lost. `pulumi up` prints the value to set, such as
    `lost-1a2b3c4d`. A later loss needs a new value."""
    backup: Backup | None = None
    """Archive the database to S3."""


class KServeSettings(Service):
    llm_values: HelmValues = Field(default_factory=dict)
    """More Helm values for the LLMInferenceService controller."""
    runtime_values: HelmValues = Field(default_factory=dict)
    """More Helm values for KServe's presets and runtimes."""


class IdentityProvider(Section):
    name: ShortName
    """Its name on the login page. At the provider, allow the redirect URI in the output `redirect_uris`."""
    issuer: Annotated[
        Text,
        matching(r"https://[\w.:-]+(/[\w./~-]*)?", "an https URL", "Write it like https://sso.example.com."),
    ]
    """The provider's OIDC issuer, exactly as its tokens have it."""
    client_id: Annotated[Text, Field(min_length=1)]
    """The id of the client that you have registered there."""
    client_secret: Annotated[Secret, Field(min_length=1)]
    """That client's secret. Set it with `--secret`."""
    groups_claim: Annotated[Text, Field(min_length=1)] = "groups"
    """The claim that lists a person's groups. A dot leads into a nested claim, unless a backslash precedes it."""
    scopes: Many[Annotated[Text, matching(r"[!#-\[\]-~]+", "a scope", "Write one scope in each entry.")]] = ()
    """Scopes to ask for beside `openid`, `profile` and `email`. Some providers send groups only with `groups`."""
    ca_certificate: Text | None = None
    """The PEM CA of the provider's certificate, if it is a private one."""


def _within_a_session(seconds: int) -> int:
    if not 60 <= seconds <= 36_000:
        raise InvalidError(
            "is not between a minute and ten hours, when Keycloak ends a session", "Write it like 8h."
        )
    return seconds


def _enough_for_keycloak(size: str) -> str:
    if quantity.parse(size) < quantity.parse("750Mi"):
        raise InvalidError("is less than the 750Mi that Keycloak needs", "Write an amount such as 2Gi.")
    return size


def _not_the_stacks(env: dict[str, str]) -> dict[str, str]:
    for name in filter(_KEYCLOAKS_VARIABLES.fullmatch, env):
        raise InvalidError(f"sets {name}, which this stack sets itself", f"Remove {name}.")
    return env


class KeycloakSettings(Section):
    install: bool = True
    """Set it to false to accept the tokens of an existing Keycloak at `url`. No database is installed then."""
    url: HttpsUrl | None = None
    """With install: false, the existing Keycloak's address."""
    ca_certificate: Text | None = None
    """The PEM CA of that Keycloak's certificate, if it is a private one."""
    realm: Identifier = "inference"
    """The realm that issues tokens. Keycloak creates it only at its first start."""
    client_id: Identifier = "inference-api"
    """The stack's own client, which may call every model. Tokens must have this name as their audience."""
    client_secret: Annotated[Secret, AfterValidator(_client_secret)] | None = None
    """That client's secret. By default the stack generates one. Set it with `--secret`."""
    admin_password: Secret | None = None
    """The current password of `admin`, if you changed it or restored another stack's database. Set it with
    `--secret`."""
    changed_by_hand: bool = False
    """Set it to true after you have changed the realm, client id or client secret in Keycloak itself, so that `up`
    accepts the same change in this config. It allows one change."""
    admin_console: bool = True
    """Publish Keycloak's admin console at the gateway. `node-topology init` sets it to false."""
    replicas: Positive | None = None
    """The number of Keycloak pods. By default 1, or 2 with `high_availability`."""
    image: Image | None = None
    """Keycloak's image. By default, the tested version."""
    memory: Annotated[Bytes, AfterValidator(_enough_for_keycloak)] | None = None
    """Each pod's memory request and limit. By default it asks for 1700Mi and may use 2000Mi."""
    env: Annotated[dict[EnvName, ProcessText], AfterValidator(_not_the_stacks)] = Field(default_factory=dict)
    """More environment variables, such as `KC_LOG_LEVEL`. Each can be set with `--secret`."""
    identity_providers: tuple[IdentityProvider, ...] = ()
    """OIDC providers with which people log in, such as your company's single sign-on."""
    login_duration: Annotated[Seconds, AfterValidator(_within_a_session)] = 28_800
    """How long a token from `node-topology login` lasts, as in 8h. Someone who leaves a group can call until then."""
    signing_key_version: Positive | None = None
    """Raise it to replace the key that signs the tokens of the stack's clients. Unset, it is 1."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.install and self.url:
            found = "names an existing Keycloak, but keycloak.install is true, so this stack would install its own"
            raise InvalidError(
                found, "Set keycloak.install: false to use that one, or remove the URL.", "url"
            )
        if self.install and self.ca_certificate:
            found = "is for an existing Keycloak, but keycloak.install is true"
            raise InvalidError(found, "Remove it. For the gateways' own CA, see tls.", "ca_certificate")
        if not self.install and not self.url:
            found = (
                "is missing. With keycloak.install: false, the gateway needs an existing Keycloak to trust"
            )
            raise InvalidError(
                found, "Set it to that Keycloak's address, such as https://sso.example.com.", "url"
            )
        if realm := re.fullmatch(r"(https://.+?)/realms/([^/]+).*", self.url or ""):
            fix = f"Write {realm[1]}, and set keycloak.realm: {realm[2]}."
            raise InvalidError(f'"{self.url}" is the address of a realm, not of the server', fix, "url")
        if self.identity_providers and not self.install:
            found = "is set, but keycloak.install is false, and this stack does not change your Keycloak"
            raise InvalidError(
                found, "Remove it, and connect the provider in that Keycloak.", "identity_providers"
            )
        if len({one.name for one in self.identity_providers}) < len(self.identity_providers):
            raise InvalidError(
                "has two entries with the same name", "Rename one of them.", "identity_providers"
            )
        if self.client_id == LOGIN_CLIENT:
            raise InvalidError(
                "is the client through which people log in", "Choose another name.", "client_id"
            )
        if self.install and self.realm == "master":
            raise InvalidError(
                '"master" is the realm that administers Keycloak', "Choose another name.", "realm"
            )
        return self


class Tls(Section):
    issuer: Name | None = None
    """A cert-manager ClusterIssuer of your own, in place of the private CA."""
    certificate: Text | None = None
    """A PEM certificate chain of your own, for the domain and auth.<domain>."""
    key: Secret | None = None
    """That certificate's PEM key. Set it with `--secret`."""
    ca_certificate: Text | None = None
    """The CA of your own issuer or certificate. Clients get it from the output `ca_certificate`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.issuer and self.certificate:
            raise InvalidError(
                "cannot be used together with tls.certificate", "Remove one of the two.", "issuer"
            )
        if self.certificate and not self.key:
            fix = "Run `pulumi config set --secret --path tls.key < tls.key`."
            raise InvalidError("is missing, and tls.certificate cannot be used without its key", fix, "key")
        if self.key and not self.certificate:
            fix = "Run `pulumi config set --path tls.certificate < tls.crt`, or remove tls.key."
            raise InvalidError("is missing, although tls.key is set", fix, "certificate")
        return self


class Preflight(Section):
    check_fit: bool = True
    """Set it to false on a cluster that adds nodes on demand. A pod that fits on no node is then only a warning."""
    check_size: bool = True
    """Ask the Hugging Face hub whether each new or changed model exists and fits its memory."""
