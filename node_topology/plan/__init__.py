"""Runs every check, and gathers what the components need to know of the cluster."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .. import catalog
from ..errors import Problem, ProblemsError
from ..kube.cluster import ApiError, Cluster
from ..names import Json
from ..nodes import joining
from ..nodes.published import PublishedPolicy
from ..policy import TopologyPolicy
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
from ..records.inventory import Inventory
from ..recovery.repairs import Repairs
from ..recovery.steps import Work
from ..serving.model_pods import Size
from ..settings import Settings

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


@dataclass(frozen=True)
class Plan:
    settings: Settings
    policy: TopologyPolicy
    stack: str
    cluster_id: str
    nodes: list[Json]
    published: PublishedPolicy | None
    installed_before: bool
    services: list[str]
    """What the install's record will list."""
    unfinished: list[str]
    """Those that no `up` has brought to its end."""
    fingerprint: str
    namespaces: Mapping[str, Mapping[str, str]]
    """With their labels."""
    missing: list[str]
    """The namespaces, and the record, that do not exist yet."""
    service_namespaces: Mapping[str, str]
    """Each service's namespace."""
    foreign_gateway_api: bool
    database_instances: int
    stop_first: frozenset[str]
    clear: list[str]
    """API paths to delete before anything else: stuck Helm records, and removed models that are in the way."""
    awaited: list[Awaited]
    """The models, and the pods that operators make. They must be running when this `up` ends."""
    warnings: list[Problem]
    recreate: frozenset[str] = frozenset()
    admission_version: str | None = None
    """Of the API server's MutatingAdmissionPolicy, if it has that."""
    sizes: Mapping[str, Size] = field(default_factory=dict)
    caches: Mapping[str, list[str]] = field(default_factory=dict)
    """By model, the folders of its cache that must be kept."""
    clear_last: list[str] = field(default_factory=list)
    """API paths to delete once everything else is done."""
    repairs: Repairs = field(default_factory=Repairs)
    work: Work = field(default_factory=Work)
    stored: data.Stored = field(default_factory=data.Stored)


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
    """Raises ProblemsError, with the warnings too, if anything would fail. `adopt` is for a lost state."""
    survey = installed.completed(Survey(distribution.detected(settings, cluster), cluster, stack))
    problems: list[Problem] = []

    for check in _CHECKS:
        with _gathering(problems):
            problems += check(survey)
    rollouts, recovery, stored, known = capacity.Rollouts(), releases.Recovery(), data.Stored(), Inventory()
    with _gathering(problems):
        known = Inventory.read(cluster)
    adopting = adopt or known.adopting
    with _gathering(problems):
        stored = data.stored(survey, known, adopting=adopting)
        problems += stored.problems
    with _gathering(problems):
        rollouts = capacity.rollouts(survey)
    with _gathering(problems):
        recovery = releases.recovery(survey, known, adopting=adopting)
    named = {problem.key for problem in problems if not problem.warning}
    problems += [*rollouts.problems, *(one for one in recovery.problems if one.key not in named)]
    problems = list(dict.fromkeys([*problems, *rollouts.domains.problems]))
    if not all(problem.warning for problem in problems):
        raise ProblemsError(problems)

    namespaces = catalog.namespaces(settings)
    services = sorted([*settings.installs, *releases.wanted(settings)])
    repairs = drifted.repairs(survey, known, recovery)
    again = [*stored.restart, *drifted.failed_jobs(survey, known), *caches.emptied(survey, repairs)]
    repairs.drift.missing |= {item.key: item for item in again}
    # Another program's model may look like one of ours.
    retire = [path for path in rollouts.retire if not known.items or path in {*known.items, *known.attempted}]
    return Plan(
        settings=load_balancer.with_traffic_policy(survey),
        policy=replace(survey.policy, kept=rollouts.domains.kept),
        stack=stack.name,
        cluster_id=installation.identity(cluster),
        nodes=survey.nodes,
        published=survey.published,
        installed_before=bool(survey.record.finished or (settings.keycloak.install and survey.database))
        and not adopt,
        services=services,
        unfinished=[one for one in services if one not in survey.stored_record.finished],
        fingerprint=survey.platform_fingerprint,
        namespaces=namespaces,
        missing=installation.missing_namespaces(cluster, namespaces)
        + [installation.NAME] * (not survey.stored_record.stack),
        service_namespaces=neighbours.service_namespaces(survey),
        foreign_gateway_api=neighbours.foreign_gateway_api(survey) is not None,
        database_instances=survey.database_instances,
        stop_first=frozenset(rollouts.stop_first),
        clear=[
            *recovery.clear,
            *retire,
            *drifted.half_deleted(repairs),
            *(item.key for item in again),
        ],
        awaited=_awaited(survey, rollouts.changed, disturbed=known.unfinished or bool(repairs.drift.changed)),
        warnings=problems,
        recreate=frozenset(rollouts.recreate),
        admission_version=joining.served_version(cluster),
        sizes=survey.sizes.by_model,
        caches=caches.in_use(survey),
        repairs=repairs,
        work=Work(
            restore=drifted.restoring(repairs, recovery) | drifted.ending_budgets(survey),
            helm=recovery.work,
            adopting=adopting,
        ),
        stored=stored,
        clear_last=exposure.kserve_routes(survey),
    )


def _awaited(survey: Survey, changed_models: set[str], *, disturbed: bool) -> list[Awaited]:
    settings, moving = survey.settings, disturbed or survey.platform_fingerprint != survey.record.fingerprint
    found = [
        Awaited.model(
            model, survey.serving_pods[model.name], moving=disturbed or model.name in changed_models
        )
        for model in settings.running.values()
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
