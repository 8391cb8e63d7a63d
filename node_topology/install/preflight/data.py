"""Checks that protect stored data: volumes, the imported realm, and the user's own certificate."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime

from ... import names
from ...errors import Problem, listed
from ...kube import quantity
from ...kube.kinds import CLAIM, SECRET, STORAGE_CLASS
from ...serving.model_pods import namespace
from .survey import Survey

_DEFAULT = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


def database(survey: Survey) -> Iterator[Problem]:
    wanted, live = survey.settings.postgresql, survey.database
    if not survey.settings.keycloak.install:
        return
    if live:
        size, running = live["spec"]["storage"]["size"], live["spec"]["instances"]
        if quantity.parse(wanted.storage) < quantity.parse(size):
            found = f'"{wanted.storage}" is less than the volumes\' {size}, and they cannot shrink'
            yield Problem("postgresql.storage", found, f"Write {size} or more.")
        if survey.database_instances < running:
            found = f"{survey.database_instances} is fewer than {running}: a replica and its volume will be deleted"
            yield Problem(
                "postgresql.instances",
                found,
                f"To keep it, set postgresql.instances to {running}.",
                warning=True,
            )
    elif not wanted.storage_class:
        classes = [one["metadata"] for one in survey.cluster.items(STORAGE_CLASS.path())]
        if not any(one.get("annotations", {}).get(key) == "true" for one in classes for key in _DEFAULT):
            there = listed(one["name"] for one in classes)
            fix = f"Set it to one of {there}." if there else "Install a storage provisioner first."
            yield Problem(
                "postgresql.storage_class", "is unset, and the cluster has no default StorageClass", fix
            )


def realm(survey: Survey) -> Iterator[Problem]:
    keycloak = survey.settings.keycloak
    if not keycloak.install or keycloak.changed_by_hand or not survey.database:
        return
    secret = survey.cluster.find(SECRET.path(names.KEYCLOAK_NAMESPACE, names.KEYCLOAK_SECRET))
    imported = {
        key: base64.b64decode(value).decode() for key, value in (secret or {}).get("data", {}).items()
    }
    given = keycloak.client_secret and keycloak.client_secret.get_secret_value()
    for key, value in (
        ("realm", keycloak.realm),
        ("client_id", keycloak.client_id),
        ("client_secret", given),
    ):
        if value and imported.get(key, value) != value:
            found = "has changed, but Keycloak imports its realm only once and would keep the old one"
            fix = "Change it back. Or make the change in Keycloak first, then set keycloak.changed_by_hand: true."
            yield Problem(f"keycloak.{key}", found, fix)


def model_claims(survey: Survey) -> Iterator[Problem]:
    for index, model in enumerate(survey.settings.models):
        if not model.claim:
            continue
        key, name = f"models[{index}].model", f"{namespace(model)}/{model.claim}"
        claim = survey.cluster.find(CLAIM.path(namespace(model), model.claim))
        if not claim:
            yield Problem(
                key, f"there is no PersistentVolumeClaim {name}", "Create it, with the model's files."
            )
        elif not {"ReadOnlyMany", "ReadWriteMany"} & set(claim["spec"]["accessModes"]) and (
            model.has_router or model.multi_node
        ):
            found = f"{name} mounts on one node only, but the router or the workers need it on others"
            yield Problem(key, found, "Use a ReadOnlyMany or ReadWriteMany claim, or do without them.")


def certificate(survey: Survey) -> Iterator[Problem]:
    settings, tls = survey.settings, survey.settings.tls
    if not (tls.certificate and tls.key):
        return
    from cryptography import x509  # slow to import, and seldom needed
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        leaf = x509.load_pem_x509_certificates(tls.certificate.encode())[0]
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
                "tls.certificate", f"is for {listed(hosts)}, not {host}", "Have it issued for that too."
            )
    if leaf.not_valid_after_utc < datetime.now(UTC):
        yield Problem("tls.certificate", f"expired on {leaf.not_valid_after_utc:%Y-%m-%d}", "Renew it.", True)
