"""Can this cluster be used at all: its version, our rights in it, and the tools and charts on this machine."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ...catalog import CHARTS
from ...catalog.envoy_gateway import OLDEST_KUBERNETES
from ...errors import Problem
from ...kube.cluster import ApiError
from ...kube.kinds import ACCESS_REVIEW
from .survey import Survey

NO_RIGHTS = "no-rights"
_RIGHTS = (
    ("list", "", "nodes"),
    ("patch", "", "nodes"),
    ("list", "", "pods"),
    ("create", "", "namespaces"),
    ("create", "", "secrets"),
    ("patch", "", "configmaps"),
    ("create", "apps", "deployments"),
    ("create", "apiextensions.k8s.io", "customresourcedefinitions"),
    ("create", "admissionregistration.k8s.io", "validatingwebhookconfigurations"),
    ("create", "rbac.authorization.k8s.io", "clusterrolebindings"),
    ("escalate", "rbac.authorization.k8s.io", "clusterroles"),
)


def version(survey: Survey) -> Iterator[Problem]:
    found = survey.cluster.get("/version")["gitVersion"]
    if major_minor(found) < OLDEST_KUBERNETES:
        oldest = ".".join(map(str, OLDEST_KUBERNETES))
        yield Problem(
            "cluster", f"Kubernetes {found} is too old for the gateways", f"Upgrade to {oldest} or later."
        )


def rights(survey: Survey) -> Iterator[Problem]:
    def allowed(verb: str, group: str, resource: str) -> bool:
        review = {"spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource}}}
        return bool(survey.cluster.create(ACCESS_REVIEW.path(), review)["status"]["allowed"])

    if not allowed("*", "*", "*") and (refused := [f"{r[0]} {r[2]}" for r in _RIGHTS if not allowed(*r)]):
        fix = "Use credentials bound to cluster-admin: the charts install CRDs, webhooks and ClusterRoles."
        yield Problem(
            "cluster", f"these credentials lack the rights to {', '.join(refused)}", fix, code=NO_RIGHTS
        )


def forbidden(error: ApiError) -> Problem:
    found = f"these credentials may not read what the checks need: {error}"
    return Problem("cluster", found, "Use credentials bound to cluster-admin.", code=NO_RIGHTS)


def tools(survey: Survey) -> Iterator[Problem]:
    settings = survey.settings
    if settings.envoy_gateway.install and not shutil.which("helm"):
        yield Problem("PATH", "helm is missing", "Install it: it renders the Gateway CRDs.")
    if folder := settings.charts.directory:
        needed = [chart.name for chart in CHARTS if chart.service in settings.installs]
        if missing := [name for name in needed if not Path(folder, name, "Chart.yaml").is_file()]:
            found = f'"{folder}" lacks {", ".join(missing)}'
            yield Problem("charts.directory", found, "Unpack each there with `helm pull --untar`.")


def major_minor(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))
