"""Runs every check, and gathers what the components need to know of the cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from .. import catalog
from ..errors import Problem, ProblemsError
from ..kube.cluster import ApiError, Cluster
from ..nodes import joining
from ..preflight import (
    access,
    admission,
    caches,
    capacity,
    credentials,
    data,
    distribution,
    drifted,
    exposure,
    installed,
    kubelets,
    load_balancer,
    mounts,
    neighbours,
    nodes,
    objects,
    placement,
    pod_security,
    releases,
    volumes,
)
from ..preflight.survey import Stack, Survey
from ..readiness.waiting import Awaited, PodGroup
from ..records import installation
from ..records.inventory import Item
from ..recovery import backups
from ..recovery.repairs import Repairs
from ..settings import Settings
from .parts import Found, Install, Models, Plan

__all__ = ["Found", "Install", "Models", "Plan", "make_plan"]

Check = Callable[[Survey], Iterable[Problem]]

_MADE_BY_OPERATORS = (
    "postgresql",
    "envoy_gateway_proxy",
    "envoy_ai_gateway_proxy",
    "model_router",
    "rate_limit",
    "monitoring_prometheus",
    "monitoring_alertmanager",
)


_CHECKS: tuple[Check, ...] = (
    access.version,
    access.rights,
    access.tools,
    access.chart_versions,
    objects.other_stack,
    neighbours.services,
    neighbours.borrowed_controllers,
    neighbours.gateway_api,
    objects.taken_names,
    objects.references,
    data.model_claims,
    credentials.certificate,
    credentials.issuer,
    credentials.authorities,
    credentials.pull_secret,
    distribution.dns_domain,
    distribution.openshift,
    load_balancer.addresses,
    exposure.published_by_default,
    exposure.borrowed_gateway,
    lambda survey: survey.sizes.problems,
    placement.rules,
    placement.topology_labels,
    nodes.chosen_nodes,
    nodes.empty_classes,
    nodes.racks,
    nodes.platform_taints,
    nodes.pinned_hosts,
    nodes.weak_preference,
    nodes.shut_out,
    capacity.somewhere_for_models,
    capacity.platform,
    kubelets.policies,
    admission.limits_and_quotas,
    pod_security.levels,
    volumes.storage_driver,
    volumes.single_node_claims,
    caches.claims,
    installed.unbound,
    mounts.missing,
    volumes.for_prometheus,
)


def make_plan(settings: Settings, cluster: Cluster, stack: Stack, *, adopt: bool = False) -> Plan:
    """Raises ProblemsError, with the warnings too, if anything would fail. `adopt` is for a lost or older state."""
    survey = installed.completed(Survey(distribution.detected(settings, cluster), cluster, stack))
    problems: list[Problem] = []
    rollouts, recovery, stored = capacity.Rollouts(), releases.Recovery(), data.Stored()
    with _gathering(problems):
        adopt = adopt or survey.inventory.adopting
        if stack.state() is not None:
            problems += drifted.stale_state(survey, adopting=adopt)
    if any(problem.key == "state" and not problem.warning for problem in problems):
        raise ProblemsError(problems)  # what the other checks would find follows from it

    for check in _CHECKS:
        with _gathering(problems):
            problems += check(survey)
    with _gathering(problems):
        stored = data.stored(survey, adopting=adopt)
        problems += stored.problems
    with _gathering(problems):
        rollouts = capacity.rollouts(survey)
    with _gathering(problems):
        if stack.state() is not None:
            recovery = releases.recovery(survey, adopting=adopt)
    named = {problem.key for problem in problems if not problem.warning}
    problems += [*rollouts.problems, *(one for one in recovery.problems if one.key not in named)]
    problems = list(dict.fromkeys([*problems, *rollouts.domains.problems]))
    if not all(problem.warning for problem in problems):
        raise ProblemsError(problems)

    repairs = drifted.repairs(survey, recovery, adopting=adopt)
    repairs.drift.missing |= {item.key: item for item in (*stored.restart, *caches.emptied(survey, repairs))}
    repairs.in_the_way = list(map(Item.of, rollouts.retire))
    repairs.last.delete += exposure.kserve_routes(survey)
    return Plan(
        settings=load_balancer.with_traffic_policy(survey),
        policy=replace(survey.policy, kept=rollouts.domains.kept),
        install=_install(survey, stored),
        found=Found(
            nodes=survey.nodes,
            service_namespaces=neighbours.service_namespaces(survey),
            database_instances=survey.database_instances,
            published=survey.published,
            admission_version=joining.served_version(cluster),
            foreign_gateway_api=neighbours.foreign_gateway_api(survey) is not None,
        ),
        models=Models(rollouts.stop_first, rollouts.recreate, survey.sizes.by_model, caches.in_use(survey)),
        stored=stored,
        repairs=repairs,
        awaited=_awaited(survey, rollouts.changed, repairs),
        warnings=problems,
    )


def _install(survey: Survey, stored: data.Stored) -> Install:
    cluster, settings, record = survey.cluster, survey.settings, survey.stored_record
    namespaces, services = (
        catalog.namespaces(settings),
        sorted([*settings.installs, *releases.wanted(settings)]),
    )
    new_archive = stored.archive != backups.archive_of(survey.database)
    return Install(
        stack=survey.stack.name,
        cluster_id=installation.identity(cluster),
        services=services,
        unfinished=[one for one in services if one not in record.finished],
        fingerprint=survey.platform_fingerprint,
        namespaces=namespaces,
        missing=installation.missing_namespaces(cluster, namespaces)
        + [installation.NAME] * (not record.stack),
        back_up=bool(settings.postgresql.backup and (new_archive or backups.faults(cluster))),
    )


def _awaited(survey: Survey, changed_models: set[str], repairs: Repairs) -> list[Awaited]:
    disturbed = survey.inventory.unfinished or bool(repairs.drift.changed)
    moving = disturbed or survey.platform_fingerprint != survey.record.fingerprint
    found = [
        Awaited.model(
            model, survey.serving_pods[model.name], moving=disturbed or model.name in changed_models
        )
        for model in survey.settings.running.values()
    ]
    found += [
        Awaited(pods.workload.name, groups=(PodGroup.of(pods, moving=moving),))
        for pods in survey.platform_pods
        if pods.workload.component in _MADE_BY_OPERATORS
    ]
    return found


@contextmanager
def _gathering(problems: list[Problem]) -> Iterator[None]:
    """One step's failure must not hide what the others find."""
    try:
        yield
    except ProblemsError as error:
        problems += error.problems
    except ApiError as error:
        if error.status != 403:
            raise
        if not any(problem.code == access.NO_RIGHTS and not problem.warning for problem in problems):
            problems.append(access.forbidden(error))
