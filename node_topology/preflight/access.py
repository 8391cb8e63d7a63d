"""Can this cluster be used at all: its version, our rights in it, and the tools and charts on this machine."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..catalog import CHARTS, SERVICES
from ..catalog.envoy_gateway import OLDEST_KUBERNETES, SUPPORTED_KUBERNETES
from ..errors import Problem
from ..kube import kinds
from ..kube.cluster import ApiError, Cluster
from ..kube.kinds import Kind
from .facts import Facts

NO_RIGHTS = "no-rights"
_EVERYTHING = Kind("*/*", "*", "*")
_RIGHTS = (
    ("list", kinds.NODE),
    ("patch", kinds.NODE),
    ("list", kinds.POD),
    ("create", kinds.NAMESPACE),
    ("create", kinds.SECRET),
    ("patch", kinds.CONFIG_MAP),
    ("create", kinds.DEPLOYMENT),
    ("create", kinds.CRD),
    ("create", kinds.VALIDATING_WEBHOOK),
    ("create", kinds.CLUSTER_ROLE_BINDING),
    ("escalate", kinds.CLUSTER_ROLE),
)


def version(facts: Facts) -> Iterator[Problem]:
    found = facts.cluster.get("/version")["gitVersion"]
    if major_minor(found) < OLDEST_KUBERNETES:
        fix = f"Upgrade the cluster to {'.'.join(map(str, OLDEST_KUBERNETES))} or later."
        yield Problem("cluster", f"Kubernetes {found} is too old for Envoy Gateway", fix, code="too-old")
    elif major_minor(found) < SUPPORTED_KUBERNETES:
        fix = f"Upgrade the cluster to {'.'.join(map(str, SUPPORTED_KUBERNETES))} or later."
        yield Problem(
            "cluster", f"Envoy Gateway's makers do not support Kubernetes {found}", fix, warning=True
        )


def rights(facts: Facts) -> Iterator[Problem]:
    """A preview writes nothing, so there the lack of write rights is only a warning."""
    if allowed(facts.cluster, "*", _EVERYTHING):
        return
    if refused := [
        f"{verb} {kind.plural}" for verb, kind in _RIGHTS if not allowed(facts.cluster, verb, kind)
    ]:
        found = f"these credentials lack the rights to {', '.join(refused)}"
        fix = (
            "Run `pulumi up` as a cluster-admin, because the charts install CRDs, webhooks and ClusterRoles."
        )
        yield Problem("cluster", found, fix, warning=facts.stack.preview, code=NO_RIGHTS)


def forbidden(error: ApiError) -> Problem:
    found = f"these credentials lack the rights to read what the checks need: {error}"
    fix = "A preview needs the rights to get and list everything, Secrets included. `up` needs cluster-admin."
    return Problem("cluster", found, fix, code=NO_RIGHTS)


def allowed(cluster: Cluster, verb: str, kind: Kind, namespace: str = "") -> bool:
    attributes = {"verb": verb, "group": kind.group, "resource": kind.plural, "namespace": namespace}
    review = cluster.create(kinds.ACCESS_REVIEW.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])


def tools(facts: Facts) -> Iterator[Problem]:
    settings = facts.settings
    if (settings.envoy_gateway.install or not settings.charts.directory) and not shutil.which("helm"):
        yield Problem(
            "PATH", "helm is not on it", "Install Helm. It fetches the charts and renders the Gateway CRDs."
        )
    if folder := settings.charts.directory:
        needed = [chart.name for chart in CHARTS if chart.service in settings.installs]
        if missing := [name for name in needed if not Path(folder, name, "Chart.yaml").is_file()]:
            found = f'the folder "{folder}" lacks the charts {", ".join(missing)}'
            yield Problem("charts.directory", found, "Unpack each of them there with `helm pull --untar`.")


def chart_versions(facts: Facts) -> Iterator[Problem]:
    for key, service in facts.settings.services.items():
        tested = SERVICES[key].charts[0].version
        if service.version and service.version.removeprefix("v") != tested.removeprefix("v"):
            found = f"{service.version} has not been tested with this platform"
            yield Problem(
                f"{key}.version", found, f"To use the tested {tested}, remove the key.", warning=True
            )


def major_minor(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))
