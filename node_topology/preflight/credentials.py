"""The certificates and registry credentials in the config, and the issuer that it names."""

import json
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from .. import names
from ..errors import Problem, listed
from ..kube.kinds import CERTIFICATE, CLUSTER_ISSUER
from ..kube.objects import is_ready
from ..serving import download
from .facts import Facts

_RENEW_WITHIN = timedelta(days=14)


def certificate(facts: Facts) -> Iterator[Problem]:
    settings, tls = facts.settings, facts.settings.tls
    if not (tls.certificate and tls.key):
        return
    from cryptography import x509  # slow to import, and seldom needed
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        chain = x509.load_pem_x509_certificates(tls.certificate.encode())
        leaf = chain[0]
        hosts = leaf.extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        ).value.get_values_for_type(x509.DNSName)
    except (ValueError, x509.ExtensionNotFound):
        fix = "Run `pulumi config set --path tls.certificate < tls.crt`."
        yield Problem("tls.certificate", "is not a PEM certificate with host names", fix)
        return
    try:
        matches = (
            load_pem_private_key(tls.key.get_secret_value().encode(), None).public_key() == leaf.public_key()
        )
    except (ValueError, TypeError):
        matches = False
    if not matches:
        fix = "Run `pulumi config set --secret --path tls.key < tls.key`."
        yield Problem("tls.key", "is not the certificate's unencrypted PEM key", fix)
    for host in (settings.domain, *[settings.auth_host] * settings.keycloak.install):
        if host not in hosts and f"*.{host.partition('.')[2]}" not in hosts:
            yield Problem(
                "tls.certificate",
                f"is for {listed(hosts)}, not {host}",
                f"Have the certificate issued for {host} too.",
            )
    now = datetime.now(UTC)
    for number, one in enumerate(chain, 1):
        which = f'certificate {number} of {len(chain)}, "{one.subject.rfc4514_string()}",'
        start, end = one.not_valid_before_utc, one.not_valid_after_utc
        fix = "Set a chain in which every certificate is valid. Envoy Gateway serves nothing with any other."
        if now < start:
            yield Problem("tls.certificate", f"{which} is not valid before {start:%Y-%m-%d %H:%M} UTC", fix)
        elif end < now + _RENEW_WITHIN:
            found = f"{which} {'expired' if end < now else 'expires'} on {end:%Y-%m-%d %H:%M} UTC"
            yield Problem("tls.certificate", found, fix, warning=end >= now)


def issuer(facts: Facts) -> Iterator[Problem]:
    name = facts.settings.tls.issuer
    found = facts.cluster.find(CLUSTER_ISSUER.path(name=name)) if name else None
    if not found or not (acme := found["spec"].get("acme")):
        return
    if any("dns01" in solver for solver in acme.get("solvers", ())):
        return
    issued = facts.cluster.find(CERTIFICATE.path(names.AI_GATEWAY_NAMESPACE, f"{names.AI_GATEWAY}-tls"))
    if not (issued and is_ready(issued) and issued["spec"]["issuerRef"]["name"] == name):
        why = (
            f'"{name}" has no DNS-01 solver, and HTTP-01 cannot work here: the gateways do not listen on port 80, '
            "and they get their addresses only once they have their certificates"
        )
        yield Problem("tls.issuer", why, "Add a dns01 solver to the issuer, or bring tls.certificate.")


def authorities(facts: Facts) -> Iterator[Problem]:
    settings = facts.settings
    given = {
        "keycloak.ca_certificate": settings.keycloak.ca_certificate,
        "cluster.s3_ca_certificate": settings.cluster.s3_ca_certificate,
        **{
            f"keycloak.identity_providers[{index}].ca_certificate": one.ca_certificate
            for index, one in enumerate(settings.keycloak.identity_providers)
        },
    }
    for key, text in given.items():
        try:
            if text:
                ssl.create_default_context(cadata=text)
        except (ssl.SSLError, TypeError):
            yield Problem(key, "is not a PEM certificate", f"Run `pulumi config set --path {key} < ca.crt`.")
    for index, model in settings.running.items():
        if download.ca_config_map(model, settings.cluster) and not download.is_ours(model):
            found = f"KServe adds {model.name}'s download step, which does not get cluster.s3_ca_certificate"
            fix = "Set kserve_download: false, unless KServe has that CA in its own config."
            yield Problem(f"models[{index}].kserve_download", found, fix, warning=True)


def pull_secret(facts: Facts) -> Iterator[Problem]:
    if not (secret := facts.settings.images.pull_secret):
        return
    try:
        entries = json.loads(secret.get_secret_value())["auths"].values()
        usable = any(entry.get("auth") or entry.get("password") for entry in entries)
    except (ValueError, KeyError, TypeError, AttributeError):
        usable = False
    if not usable:
        found = "is not a Docker config.json with credentials in its `auths`. Nodes cannot use a credential helper"
        fix = (
            "Run `DOCKER_CONFIG=. docker login REGISTRY` in an empty folder, "
            "and then `pulumi config set --secret --path images.pull_secret < config.json`."
        )
        yield Problem("images.pull_secret", found, fix)
