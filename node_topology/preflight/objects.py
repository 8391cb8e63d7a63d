"""Objects that must not exist, since we would write over them, and objects that must, since the config names them."""

import json
from collections.abc import Iterator

from ..catalog.cert_manager import OWN_ISSUERS
from ..errors import Problem, did_you_mean, listed
from ..kube.kinds import (
    CLUSTER_ISSUER,
    PRIORITY_CLASS,
    RUNTIME_CLASS,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
    Kind,
)
from ..names import KEYCLOAK_NAMESPACE
from ..records import installation
from ..serving.model_pods import namespace
from . import changes
from .facts import Facts


def other_stack(facts: Facts) -> Iterator[Problem]:
    owner, ours = facts.record.stack, facts.stack.name
    if owner and owner != ours:
        change = json.dumps({"data": {"stack": ours}})
        patch = f"kubectl -n {installation.NAMESPACE} patch configmap {installation.NAME} -p '{change}'"
        found = f"the stack {owner} has already installed the platform here, and a cluster can have only one"
        fix = f"Use that stack, or another cluster. If you renamed the stack, run `{patch}`."
        yield Problem("cluster", found, fix, code="other-stack")


def taken_names(facts: Facts) -> Iterator[Problem]:
    """Objects that are not ours under names that we would write to."""
    ours = "keycloak" in facts.record.services
    if facts.settings.keycloak.install and not ours:
        there = (
            facts.cluster.find(kind.path(KEYCLOAK_NAMESPACE, "keycloak")) for kind in (STATEFUL_SET, SERVICE)
        )
        if theirs := next(filter(None, there), None) or facts.database:
            what = "{kind} {metadata[namespace]}/{metadata[name]}".format(**theirs)
            found = f"the cluster already has the {what}, and this stack did not create it"
            fix = "To use that Keycloak, set keycloak.install: false and keycloak.url. Otherwise, remove it first."
            yield Problem("keycloak.install", found, fix, code="already-installed")
    if not facts.settings.keycloak.install and ours:
        found = "is false, which would delete this stack's Keycloak and its database"
        fix = "Set it back to true. To move to another Keycloak, destroy the stack first."
        yield Problem("keycloak.install", found, fix, code="uninstall")
    for index, model in facts.settings.running.items():
        if (live := facts.live(model)) and not changes.fingerprint(live):
            found = (
                f"the model {namespace(model)}/{model.name} already exists, and this stack did not create it"
            )
            fix = "Choose another name, or delete that model."
            yield Problem(f"models[{index}].name", found, fix, code="already-installed")


def references(facts: Facts) -> Iterator[Problem]:
    """Objects that the config names and does not make."""
    if (issuer := facts.settings.tls.issuer) in OWN_ISSUERS:
        found = (
            f'"{issuer}" is part of this stack\'s private CA, which is removed as soon as tls.issuer is set'
        )
        fix = "Remove tls.issuer to use the private CA, or name a ClusterIssuer of your own."
        yield Problem("tls.issuer", found, fix, code="removes-issuer")
    for key, name, kind in _references(facts):
        if not name:
            continue
        items = facts.cluster.items(kind.path(), metadata_only=True, missing_ok=True)
        if name not in (there := [one["metadata"]["name"] for one in items]):
            others = f", or use one of {listed(there)}" if there else ""
            fix = did_you_mean(name, there, f"Create it first{others}.")
            yield Problem(key, f'the cluster has no {kind.name} "{name}"', fix, code="not-found")


def _references(facts: Facts) -> Iterator[tuple[str, str | None, Kind]]:
    settings, topology = facts.settings, facts.settings.topology
    yield "topology.platform.priority_class", topology.platform.priority_class, PRIORITY_CLASS
    yield "topology.inference.priority_class", topology.inference.priority_class, PRIORITY_CLASS
    for name, override in topology.overrides.items():
        yield f"topology.overrides.{name}.priority_class", override.priority_class, PRIORITY_CLASS
    if settings.tls.issuer not in OWN_ISSUERS:
        yield "tls.issuer", settings.tls.issuer, CLUSTER_ISSUER
    yield "postgresql.storage_class", settings.postgresql.storage_class, STORAGE_CLASS
    if "monitoring" in settings.installs:
        yield "monitoring.storage_class", settings.monitoring.storage_class, STORAGE_CLASS
    for index, model in settings.running.items():
        yield f"models[{index}].runtime_class", model.runtime_class, RUNTIME_CLASS
        if model.cache:
            yield f"models[{index}].cache.storage_class", model.cache.storage_class, STORAGE_CLASS
