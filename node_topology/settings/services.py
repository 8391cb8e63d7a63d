"""The sections of the platform's services."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from .addresses import AddressPool
from .backup import Backup
from .base import (
    Bytes,
    ChartVersion,
    Cpu,
    Image,
    InvalidError,
    Name,
    Positive,
    Secret,
    Section,
    Text,
    matching,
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
