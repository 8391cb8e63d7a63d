"""Runs every check, and gathers what the components need to know of the cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from .. import catalog
from ..errors import Problem, ProblemsError
from ..kube.cluster import Cluster, ForbiddenError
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
from ..preflight.facts import Facts, Stack
from ..readiness.waiting import Awaited, PodGroup
from ..records import installation
from ..records.inventory import Item
from ..recovery import backups
from ..recovery.repairs import Repairs
from ..settings import Settings
from .parts import Found, Install, Models, Plan

__all__ = ["Found", "Install", "Models", "Plan", "make_plan"]

Check = Callable[[Facts], Iterable[Problem]]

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
    load_balancer.moving_address,
    exposure.published_by_default,
    exposure.borrowed_gateway,
    lambda facts: facts.sizes.problems,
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
    facts = installed.completed(Facts(distribution.detected(settings, cluster), cluster, stack))
    problems: list[Problem] = []
    rollouts, recovery, stored = capacity.Rollouts(), releases.Recovery(), data.Stored()
    with _gathering(problems):
        adopt = adopt or facts.inventory.adopting
        if stack.state() is not None:
            problems += drifted.stale_state(facts, adopting=adopt)
    if any(problem.key == "state" and not problem.warning for problem in problems):
        raise ProblemsError(problems)  # what the other checks would find follows from it

    for check in _CHECKS:
        with _gathering(problems):
            problems += check(facts)
    with _gathering(problems):
        stored = data.stored(facts, adopting=adopt)
        problems += stored.problems
    with _gathering(problems):
        rollouts = capacity.rollouts(facts)
    with _gathering(problems):
        if stack.state() is not None:
            recovery = releases.recovery(facts, adopting=adopt)
    named = {problem.key for problem in problems if not problem.warning}
    problems += [*rollouts.problems, *(one for one in recovery.problems if one.key not in named)]
    problems = list(dict.fromkeys([*problems, *rollouts.domains.problems]))
    if not all(problem.warning for problem in problems):
        raise ProblemsError(problems)

    repairs = drifted.repairs(facts, recovery, adopting=adopt)
    repairs.drift.missing |= {item.key: item for item in (*stored.restart, *caches.emptied(facts, repairs))}
    repairs.in_the_way = list(map(Item.of, rollouts.retire))
    repairs.last.delete += exposure.kserve_routes(facts)
    return Plan(
        settings=load_balancer.with_traffic_policy(facts),
        policy=replace(facts.policy, kept=rollouts.domains.kept),
        install=_install(facts, stored),
        found=Found(
            nodes=facts.nodes,
            service_namespaces=neighbours.service_namespaces(facts),
            database_instances=facts.database_instances,
            published=facts.published,
            admission_version=joining.served_version(cluster),
            foreign_gateway_api=neighbours.foreign_gateway_api(facts) is not None,
        ),
        models=Models(rollouts.stop_first, rollouts.recreate, facts.sizes.by_model, caches.in_use(facts)),
        stored=stored,
        repairs=repairs,
        awaited=_awaited(facts, rollouts.changed, repairs),
        warnings=problems,
    )


def _install(facts: Facts, stored: data.Stored) -> Install:
    cluster, settings, record = facts.cluster, facts.settings, facts.stored_record
    namespaces = catalog.namespaces(settings)
    services = sorted([*settings.installs, *releases.wanted(settings)])
    new_archive = stored.archive != backups.archive_of(facts.database)
    return Install(
        stack=facts.stack.name,
        cluster_id=installation.identity(cluster),
        services=services,
        unfinished=[one for one in services if one not in record.finished],
        fingerprint=facts.platform_fingerprint,
        namespaces=namespaces,
        missing=installation.missing_namespaces(cluster, namespaces)
        + [installation.NAME] * (not record.stack),
        back_up=bool(settings.postgresql.backup and (new_archive or backups.faults(cluster))),
    )


def _awaited(facts: Facts, changed_models: set[str], repairs: Repairs) -> list[Awaited]:
    disturbed = facts.inventory.unfinished or bool(repairs.drift.changed)
    moving = disturbed or facts.platform_fingerprint != facts.record.fingerprint
    found = [
        Awaited.model(model, facts.serving_pods[model.name], moving=disturbed or model.name in changed_models)
        for model in facts.settings.running.values()
    ]
    found += [
        Awaited(pods.workload.name, groups=(PodGroup.of(pods, moving=moving),))
        for pods in facts.platform_pods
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
    except ForbiddenError as error:
        if not any(problem.code == access.NO_RIGHTS and not problem.warning for problem in problems):
            problems.append(access.forbidden(error))
