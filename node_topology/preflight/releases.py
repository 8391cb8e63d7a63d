"""Compares Helm's records with the config and the state, and plans what makes Helm accept the next `up`.

Deleting a record deletes none of the release's objects. They keep Helm's marks, so the next install adopts them.
"""

from dataclasses import dataclass, field
from functools import cache

from .. import catalog
from ..catalog import versions
from ..errors import Problem
from ..names import Json
from ..records import helm
from ..records.inventory import Inventory
from ..recovery.steps import HelmWork
from ..settings import Settings
from .survey import Survey


@dataclass
class Recovery:
    clear: list[str] = field(default_factory=list)
    """API paths of the records to delete."""
    work: HelmWork = field(default_factory=HelmWork)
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


def recovery(survey: Survey, inventory: Inventory, *, adopting: bool) -> Recovery:
    releases, record, plan = wanted(survey.settings), survey.record, Recovery()
    every = list(dict.fromkeys([*releases, *record.releases]))
    records, state = helm.records(survey.cluster, every), cache(survey.stack.releases)
    for release in every:
        history = records.get(release, [])
        uids = [one["metadata"]["uid"] for one in history]
        if release not in record.services and inventory.leaving.get(release) not in uids:
            if history:
                found = f"the cluster already has a Helm release {release}, which this stack did not install"
                fix = "Uninstall that release, or change this key so that the stack does not install it."
                plan.problems.append(Problem(releases[release], found, fix))
            continue
        finished, usable = release in record.finished and not adopting, helm.is_usable(history)
        as_left = usable and inventory.releases.get(release, uids[-1]) == uids[-1]
        stored = None if finished and as_left else state()
        in_state = finished or usable if stored is None else release in stored
        if stored is None and not finished and usable and release in releases:
            plan.problems.append(_state_unread(release))

        if release not in releases:
            if not in_state:
                plan.work.orphaned.append(release)
            elif not history:  # Pulumi's uninstall fails on a release that Helm does not have
                plan.work.afresh.append(release)
        elif in_state:
            _keep(plan, release, history, as_left=as_left)
        elif history:
            plan.clear += map(helm.path, history)
            if not adopting and release not in record.finished:
                plan.work.reinstall.append(release)
        if history and not adopting and (helm.is_stuck(history[-1]) or not in_state):
            plan.problems.append(_interrupted(release, history[-1], wanted=release in releases))
    return plan


def _keep(plan: Recovery, release: str, history: list[Json], *, as_left: bool) -> None:
    plan.kept[release] = history
    if not helm.is_usable(history):
        plan.work.afresh.append(release)
    elif helm.status(history[-1]) != "deployed":
        plan.work.fold.append(release)
        plan.clear += [helm.path(record) for record in history if helm.is_stuck(record)]
    elif as_left:
        return
    plan.due.add(release)


def _interrupted(release: str, newest: Json, *, wanted: bool) -> Problem:
    found = f"an interrupted `up` left the Helm release {release} {helm.status(newest)}"
    fix = "Let `pulumi up` run. It " + ("finishes the release." if wanted else "uninstalls the release.")
    return Problem("helm", found, fix, warning=True)


def _state_unread(release: str) -> Problem:
    namespace, _, name = release.partition("/")
    found = f"`pulumi stack export` failed, so it is not known whether the state has the release {release}"
    command = f"kubectl -n {namespace} delete secret -l owner=helm,name={name}"
    return Problem("helm", found, f"If Helm says that its name is in use, run `{command}`.", warning=True)
