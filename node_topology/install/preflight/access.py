"""Can this cluster be used at all: its version, our rights in it, and the tools and charts on this machine."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ...catalog import versions
from ...errors import Problem
from .survey import Survey

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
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
    if major_minor(found) < versions.OLDEST_KUBERNETES:
        oldest = ".".join(map(str, versions.OLDEST_KUBERNETES))
        yield Problem(
            "cluster", f"Kubernetes {found} is too old for the gateways", f"Upgrade to {oldest} or later."
        )


def rights(survey: Survey) -> Iterator[Problem]:
    def allowed(verb: str, group: str, resource: str) -> bool:
        review = {"spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource}}}
        return bool(survey.cluster.create(_REVIEWS, review)["status"]["allowed"])

    if not allowed("*", "*", "*") and (refused := [f"{r[0]} {r[2]}" for r in _RIGHTS if not allowed(*r)]):
        fix = "Use credentials bound to cluster-admin: the charts install CRDs, webhooks and ClusterRoles."
        yield Problem("cluster", f"these credentials lack the rights to {', '.join(refused)}", fix)


def tools(survey: Survey) -> Iterator[Problem]:
    settings = survey.settings
    if settings.envoy_gateway.install and not shutil.which("helm"):
        yield Problem("PATH", "helm is missing", "Install it: it renders the Gateway CRDs.")
    if folder := settings.charts.directory:
        needed = [chart.name for chart in versions.CHARTS if chart.service in settings.installs]
        if missing := [name for name in needed if not Path(folder, name, "Chart.yaml").is_file()]:
            found = f'"{folder}" lacks {", ".join(missing)}'
            yield Problem("charts.directory", found, "Unpack each there with `helm pull --untar`.")


def major_minor(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))
