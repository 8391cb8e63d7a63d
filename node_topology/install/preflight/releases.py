"""Finds the Helm records that a killed `up` left behind, which would make Helm refuse the next one.

Deleting a record deletes none of the release's objects. They keep Helm's marks, so the next install adopts them.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from ...catalog import versions
from ...errors import Problem
from ...kube.kinds import SECRET
from ...names import Json
from ...settings import Settings
from .survey import Survey


@dataclass
class Recovery:
    records: list[str] = field(default_factory=list)
    """API paths of the records to delete."""
    problems: list[Problem] = field(default_factory=list)


def wanted(settings: Settings) -> dict[str, str]:
    """The settings key of each release, by `namespace/name`."""
    charts = [c for c in versions.CHARTS if c.service in settings.installs and c != versions.GATEWAY_CRDS]
    found = {f"{chart.namespace}/{chart.release}": f"{chart.service}.install" for chart in charts}
    for index, chart in enumerate(settings.workloads):
        found[f"{chart.namespace or chart.name}/{chart.name}"] = f"workloads[{index}].name"
    return found


def recovery(survey: Survey) -> Recovery:
    releases, record, plan = wanted(survey.settings), survey.record, Recovery()
    records: dict[str, list[Json]] = defaultdict(list)
    selector = f"owner=helm,name in ({','.join(key.partition('/')[2] for key in releases)})"
    for namespace in dict.fromkeys(key.partition("/")[0] for key in releases):
        path = SECRET.path(namespace)
        for secret in survey.cluster.items(path, labels=selector, metadata_only=True):
            records[f"{namespace}/{secret['metadata']['labels']['name']}"].append(secret["metadata"])
    found = [release for release in releases if release in records]

    unsure = [release for release in found if release in record.services and release not in record.finished]
    in_state = survey.stack.releases() if unsure else ()
    for release in found:
        if release not in record.services:
            found_text = f"the cluster has a Helm release {release} that this stack did not install"
            plan.problems.append(Problem(releases[release], found_text, "Use it as it is, or uninstall it."))
            continue
        unknown = release in unsure and in_state is not None and release not in in_state
        stuck = [one for one in records[release] if unknown or one["labels"]["status"].startswith("pending")]
        plan.records += [SECRET.path(one["namespace"], one["name"]) for one in stuck]
        if stuck:
            found_text = (
                f"an interrupted `up` left the Helm release {release} {stuck[-1]['labels']['status']}"
            )
            plan.problems.append(
                Problem("helm", found_text, "Let this `up` run. It finishes the release.", warning=True)
            )
        elif release in unsure and in_state is None:
            namespace, _, name = release.partition("/")
            command = f"kubectl -n {namespace} delete secret -l owner=helm,name={name}"
            fix = f"If Helm says that its name is in use, run `{command}`."
            plan.problems.append(
                Problem("helm", f"an `up` was interrupted after installing {release}", fix, True)
            )
    return plan
