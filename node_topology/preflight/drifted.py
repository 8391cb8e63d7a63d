"""Plans the repair of whatever has drifted."""

from .. import drift
from ..drift import watched
from ..kube import kinds
from ..kube.objects import holds, is_terminating
from ..names import AI_GATEWAY, AI_GATEWAY_NAMESPACE, Json
from ..records import helm
from ..records.inventory import Inventory, Item
from ..recovery import steps
from ..recovery.repairs import GATEWAY_CRDS, Repairs
from .releases import Recovery
from .survey import Survey

_BY_COMMAND = (kinds.GATEWAY.group, kinds.SECURITY_POLICY.group)


def repairs(survey: Survey, inventory: Inventory, recovery: Recovery) -> Repairs:
    cluster, installed = survey.cluster, bool(survey.record.services)
    items = [item for item in inventory.items.values() if not item.release or item.release in recovery.kept]
    if not inventory.items:
        items += drift.essentials(survey.record)
    items += _from_manifests(survey, inventory, recovery)
    found = drift.inspect(cluster, [*inventory.attempted.values(), *items])

    amiss = [*found.missing.values(), *found.changed.values()]
    due = recovery.due | {item.release for item in amiss if item.release}
    gone = {
        item.kind for item in found.missing.values() if item.kind.group in _BY_COMMAND and not item.release
    }
    crds = (kinds.CRD.path(name=f"{kind.plural}.{kind.group}") for kind in gone)
    if survey.settings.envoy_gateway.install and not all(
        cluster.find(crd, metadata_only=True) for crd in crds
    ):
        due.add(GATEWAY_CRDS)
    faults = [
        *drift.described(found, items, inventory.attempted),
        *drift.of_releases(inventory, recovery.kept, among=recovery.kept),
    ]
    unlisted = installed and not inventory.runs
    return Repairs(cluster, inventory, found, due, faults, unlisted=unlisted, releases_due=bool(due))


def restoring(plan: Repairs, recovery: Recovery) -> dict[str, Json]:
    """Patches that undo changes by hand. Helm and Pulumi put back what they set, but leave what was added.

    Where an unfinished `up` or another Helm revision has written since, the inventory is no longer the truth.
    """
    return {
        key: patch
        for key, item in sorted(
            plan.drift.changed.items(), key=lambda entry: entry[0] != drift.TOKEN_RULE.key
        )
        if key not in plan.inventory.attempted and item.release not in recovery.due
        if (patch := watched.restoring(item, plan.drift.live[key]))
    }


def failed_jobs(survey: Survey, inventory: Inventory) -> list[Item]:
    """Kubernetes never tries such a Job again, so it must be deleted and created."""
    jobs = [one for one in {**inventory.items, **inventory.attempted}.values() if one.kind == kinds.JOB]
    live = ((job, survey.cluster.find(job.key)) for job in jobs)
    return [job for job, found in live if found and holds(found, "Failed")]


def ending_budgets(survey: Survey) -> dict[str, Json]:
    """A patch that must precede Envoy Gateway's upgrade: with no rate limit service, a budget fails every route."""
    if "rate_limit" in survey.settings.installs or "rate_limit" not in survey.record.services:
        return {}
    path = kinds.BACKEND_POLICY.path(AI_GATEWAY_NAMESPACE, f"{AI_GATEWAY}-backends")
    return {path: {"spec": {"rateLimit": None}}}


def half_deleted(plan: Repairs) -> list[str]:
    """Our objects that somebody has deleted, and that a finalizer keeps for as long as they are in use."""
    return [
        key
        for key, item in plan.drift.missing.items()
        if item.kind == kinds.GATEWAY_CLASS
        and key in plan.drift.live
        and is_terminating(plan.drift.live[key])
    ]


def _from_manifests(survey: Survey, inventory: Inventory, recovery: Recovery) -> list[Item]:
    """The objects of the releases that no finished `up` has listed."""
    manifests = helm.Manifests(survey.cluster)
    return [
        watched.as_found(item, body)
        for release, history in recovery.kept.items()
        if release not in inventory.releases and release not in recovery.due
        for item, body in manifests.objects(release, history[-1])
        if steps.is_lasting(item)
    ]
