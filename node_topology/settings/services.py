"""The sections of the platform's services."""

import ipaddress
import itertools
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from .base import Bytes, Cpu, Image, InvalidError, Many, Name, Positive, Secret, Section, Text, matching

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
            raise InvalidError(f"sets {key}, which the policy owns", "Move it to topology.overrides.")
        if isinstance(value, dict):
            _no_placement(value)
    return values


def _span(text: str) -> tuple[int, int, int]:
    """The IP version and the first and last address of a range or a network."""
    if "-" not in text:
        network = ipaddress.ip_network(text, strict=False)
        return network.version, int(network[0]), int(network[-1])
    first, last = map(ipaddress.ip_address, text.split("-"))
    if first.version != last.version:
        raise ValueError(text)
    return first.version, int(first), int(last)


def _address_range(value: str) -> str:
    text = "".join(value.split())
    try:
        _, first, last = _span(text)
    except ValueError:
        raise InvalidError(
            "is not an address range", "Write 192.0.2.240-192.0.2.250 or 192.0.2.240/29."
        ) from None
    if first > last:
        raise InvalidError("ends before it starts", f"Write {'-'.join(reversed(text.split('-')))}.")
    return text if "-" in text or "/" in text else f"{text}-{text}"


def _pool(ranges: tuple[str, ...]) -> tuple[str, ...]:
    spans = sorted(map(_span, ranges))
    if any(a[0] == b[0] and a[2] >= b[1] for a, b in itertools.pairwise(spans)):
        raise InvalidError("has ranges that overlap", "List each address once.")
    if sum(last - first + 1 for _, first, last in spans) == 1:
        raise InvalidError("is one address, and there are two gateways", "Give at least two.")
    return ranges


def _client_secret(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[\w.~-]{16,255}", secret.get_secret_value(), re.ASCII):
        raise InvalidError(
            "would not survive the realm's import", "Use 16 to 255 letters, digits and '._~-'."
        )
    return secret


HelmValues = Annotated[dict[str, Any], AfterValidator(_no_placement)]
Identifier = Annotated[
    Text, matching(r"[A-Za-z0-9][-A-Za-z0-9_.]*", "an identifier", "Use letters, digits, '-', '_', '.'.", 63)
]
HttpsUrl = Annotated[
    Text,
    matching(r"https://[\w.:-]+(/[\w./-]*)?", "an https URL", "Write one such as https://sso.example.com."),
    AfterValidator(lambda url: url.rstrip("/")),
]


class Service(Section):
    install: bool = True
    """false uses the one that the cluster has, and destroy leaves it."""
    values: HelmValues = Field(default_factory=dict)
    """More Helm values, on top of ours."""

    @model_validator(mode="after")
    def _values_need_an_install(self) -> Self:
        if self.values and not self.install:
            raise InvalidError("has no effect with install: false", "Remove one of the two.", "values")
        return self


class MetalLBSettings(Service):
    addresses: Annotated[Many[Annotated[Text, AfterValidator(_address_range)]], AfterValidator(_pool)] = ()
    """Free addresses on the nodes' network, two at least. With none, our MetalLB exposes nothing."""


class PostgreSQLSettings(Service):
    install: bool = True
    """false uses the cluster's CloudNativePG operator. The database is ours either way."""
    instances: Positive | None = None
    """Unset: 1, or 2 with high_availability, and never fewer than there are."""
    storage: Bytes = "10Gi"
    """Each instance's volume. It can grow but not shrink."""
    storage_class: Name | None = None
    """Unset, the cluster's default."""
    cpu: Cpu = "500m"
    """Each instance's request."""
    memory: Bytes = "1Gi"
    """Each instance's request."""
    protect: bool = True
    """Refuse `pulumi destroy`. To allow it, set false and run `pulumi up` first."""


class KServeSettings(Service):
    llm_values: HelmValues = Field(default_factory=dict)
    """More Helm values for the LLMInferenceService controller."""
    runtime_values: HelmValues = Field(default_factory=dict)
    """More Helm values for KServe's presets and runtimes."""


class KeycloakSettings(Section):
    install: bool = True
    """false trusts the Keycloak at `url`, and installs no database."""
    url: HttpsUrl | None = None
    """With install: false, the existing Keycloak's address."""
    realm: Identifier = "inference"
    """The realm that issues tokens. It is imported once."""
    client_id: Identifier = "inference-api"
    """The client, and the audience that tokens must have."""
    client_secret: Annotated[Secret, AfterValidator(_client_secret)] | None = None
    """Unset, one is made. Set it with `--secret`."""
    changed_by_hand: bool = False
    """Accept a new realm, client_id or client_secret, because Keycloak has been given it by hand."""
    admin_console: bool = True
    """Serve the admin console at the gateway too. false, which `init` writes, serves only the realm."""
    replicas: Positive | None = None
    """Unset: 1, or 2 with high_availability."""
    image: Image | None = None
    """Unset, the tested version."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.install == bool(self.url):
            raise InvalidError("goes with install: false", "Set both, or neither.", "url")
        if self.install and self.realm == "master":
            raise InvalidError('"master" is Keycloak\'s own realm', "Choose another name.", "realm")
        return self


class Tls(Section):
    issuer: Name | None = None
    """A cert-manager ClusterIssuer of your own, in place of the private CA."""
    certificate: Text | None = None
    """A PEM certificate chain of your own, for the domain and auth.<domain>."""
    key: Secret | None = None
    """Its PEM key. Set it with `--secret`."""
    ca_certificate: Text | None = None
    """With either, what the `ca_certificate` output should give clients."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.issuer and self.certificate:
            raise InvalidError("is set beside tls.certificate", "Keep one.", "issuer")
        if bool(self.certificate) != bool(self.key):
            raise InvalidError("goes with tls.certificate", "Set both, or neither.", "key")
        return self


class Preflight(Section):
    check_fit: bool = True
    """false turns "fits on no node" into a warning, for a cluster that autoscales from zero."""
    check_size: bool = True
    """Ask the Hugging Face hub whether each new or changed model exists and fits its memory."""
