"""Compares Helm's records with the config and the state, and plans what makes Helm accept the next `up`."""

from dataclasses import dataclass, field

from .. import catalog
from ..catalog import versions
from ..errors import Problem
from ..kube import kinds
from ..names import Json
from ..records import helm
from ..recovery import removal
from ..recovery.changes import Changes
from ..settings import Settings
from .facts import Facts


@dataclass
class Recovery:
    changes: Changes = field(default_factory=Changes)
    due: set[str] = field(default_factory=set)
    """The releases that must be upgraded whether or not their values have changed."""
    kept: dict[str, list[Json]] = field(default_factory=dict)
    """The records of each release that the config and the state both have."""
    problems: list[Problem] = field(default_factory=list)


def wanted(settings: Settings) -> dict[str, str]:
    """The settings key of each release, by `namespace/name`."""
    charts = [c for c in catalog.CHARTS if c.service in settings.installs and c != versions.GATEWAY_CRDS]
    found = {f"{chart.namespace}/{chart.release}": f"{chart.service}.install" for chart in charts}
    for index, chart in enumerate(settings.workloads):
        found[f"{chart.namespace or chart.name}/{chart.name}"] = f"workloads[{index}].name"
    return found


def recovery(facts: Facts, *, adopting: bool) -> Recovery:
    releases, record, stored, plan = wanted(facts.settings), facts.record, facts.state.releases, Recovery()
    every = list(dict.fromkeys([*releases, *record.releases]))
    records, manifests = helm.records(facts.cluster, every), helm.Manifests(facts.cluster)
    lost = [one for one in every if one in stored and not helm.is_usable(records.get(one, []))]
    lost = [one for one in lost if one in releases or one not in records]  # Pulumi can finish an uninstall
    if lost:
        uninstall = [
            "helm uninstall {2} --namespace {0}".format(*r.partition("/")) for r in lost if r in records
        ]
        commands = "`, then `".join([*uninstall, helm.refresh_command(stored[one]["urn"] for one in lost)])
        found = (
            f"the state has {', '.join(lost)}, but Helm has no such release that it can upgrade or uninstall"
        )
        plan.problems.append(Problem("helm", found, f"Run `{commands}`, and then `pulumi up` again."))

    for release, history in records.items():
        if release in stored:
            if release in releases and release not in lost:
                _keep(plan, release, history, stored[release], manifests)
        elif release not in record.services:
            found = f"the cluster already has a Helm release {release}, which this stack did not install"
            fix = "Uninstall that release, or change this key so that the stack does not install it."
            plan.problems.append(Problem(releases[release], found, fix))
        elif release in releases or release not in record.finished:
            # Helm installs only under a name that has no records, and then adopts the objects that are left.
            if not adopting and release not in record.finished:  # a killed install, perhaps with other values
                spared = (*removal.DATA, *[kinds.SECRET] * (release in releases))
                plan.changes.delete += [
                    one for one in manifests.left(release, history) if one.kind not in spared
                ]
                found = f"an interrupted `up` left the Helm release {release} {helm.status(history[-1])}"
                fix = (
                    f"Let `pulumi up` run. It {'installs it again' if release in releases else 'removes it'}."
                )
                plan.problems.append(Problem("helm", found, fix, warning=True))
            plan.changes.delete += map(helm.item, history)
    return plan


def _keep(plan: Recovery, release: str, history: list[Json], stored: Json, manifests: helm.Manifests) -> None:
    """Helm refuses to upgrade from a pending revision, and an upgrade would leave what a failed one added."""
    plan.kept[release], newest = history, history[-1]
    if helm.status(newest) == "deployed":
        if helm.revision(newest) == stored["outputs"]["status"].get("revision"):
            return
    elif (good := helm.last_good(history)) is not newest:
        had = {item.key for item in manifests.objects(release, good)}
        added = [item for item in manifests.left(release, [newest]) if item.key not in had]
        plan.changes.roll_back[release] = helm.revision(good), added
    plan.due.add(release)
