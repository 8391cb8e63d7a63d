"""Objects that must not exist, since we would write over them, and objects that must, since the config names them."""

import json
from collections.abc import Iterator

from ... import names
from ...errors import Problem, listed, nearest
from ...serving.model_pods import FINGERPRINT_ANNOTATION, namespace
from .. import installation
from .survey import Survey


def other_stack(survey: Survey) -> Iterator[Problem]:
    owner, ours = survey.record.stack, survey.stack.name
    if owner and owner != ours:
        change = json.dumps({"data": {"stack": ours}})
        patch = f"kubectl -n {installation.NAMESPACE} patch configmap {installation.NAME} -p '{change}'"
        fix = f"Use that stack, or another cluster. If you renamed the stack, run `{patch}`."
        yield Problem("cluster", f"the stack {owner} has installed the platform here", fix)


def taken_names(survey: Survey) -> Iterator[Problem]:
    """Objects that are not ours under names that we would write to."""
    if survey.settings.keycloak.install and "keycloak" not in survey.record.services:
        theirs = survey.cluster.find(
            f"/apis/apps/v1/namespaces/{names.KEYCLOAK_NAMESPACE}/statefulsets/keycloak"
        )
        theirs = theirs or survey.cluster.find(
            f"/api/v1/namespaces/{names.KEYCLOAK_NAMESPACE}/services/keycloak"
        )
        if theirs := theirs or survey.database:
            found = "the cluster already has the {kind} {metadata[namespace]}/{metadata[name]}".format(
                **theirs
            )
            yield Problem(
                "keycloak.install", found, "Set keycloak.install: false and keycloak.url, or remove it."
            )
    if not survey.settings.keycloak.install and "keycloak" in survey.record.services:
        found = "is false, which would delete this stack's Keycloak and its database"
        yield Problem("keycloak.install", found, "Leave it true, or destroy the stack first.")
    for index, model in enumerate(survey.settings.models):
        if (live := survey.live(model)) and FINGERPRINT_ANNOTATION not in live["metadata"].get(
            "annotations", {}
        ):
            found = f"{namespace(model)} already has a model {model.name}, which this stack did not make"
            yield Problem(f"models[{index}].name", found, "Choose another name, or delete that one.")


def references(survey: Survey) -> Iterator[Problem]:
    """Objects that the config names and does not make."""
    topology, issuer = survey.settings.topology, survey.settings.tls.issuer
    sections = {"platform": topology.platform, "inference": topology.inference}
    wanted = [
        (
            f"topology.{key}.priority_class",
            rules.priority_class,
            "PriorityClass",
            "scheduling.k8s.io/v1/priorityclasses",
        )
        for key, rules in (*sections.items(), *((f"overrides.{k}", v) for k, v in topology.overrides.items()))
    ]
    wanted.append(("tls.issuer", issuer, "ClusterIssuer", "cert-manager.io/v1/clusterissuers"))
    wanted.append(
        (
            "postgresql.storage_class",
            survey.settings.postgresql.storage_class,
            "StorageClass",
            "storage.k8s.io/v1/storageclasses",
        )
    )
    wanted += [
        (
            f"models[{index}].runtime_class",
            model.runtime_class,
            "RuntimeClass",
            "node.k8s.io/v1/runtimeclasses",
        )
        for index, model in enumerate(survey.settings.models)
    ]
    for key, name, kind, path in wanted:
        if name:
            there = [
                one["metadata"]["name"] for one in survey.cluster.items(f"/apis/{path}", missing_ok=True)
            ]
            if name not in there:
                close = nearest(name, there)
                fix = (
                    f"Did you mean {close}?"
                    if close
                    else f"Create it first. There is {listed(there) or 'none'}."
                )
                yield Problem(key, f'the cluster has no {kind} "{name}"', fix)
