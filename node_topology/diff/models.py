"""The models among a stack's resources, whether the config or the user's own code made them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..names import DOWNLOAD_LABEL
from ..serving.model_pods import COLLECTIONS
from .steps import Resource, at, entries

ModelKey = tuple[str, str]
"""The namespace and the name."""


@dataclass(frozen=True)
class ModelSummary:
    name: str
    served_name: str
    source: str
    replicas: int
    max_replicas: int
    """Above `replicas` if the model autoscales."""


def key(resource: Resource) -> ModelKey:
    return str(resource.at("metadata", "namespace")), str(resource.at("metadata", "name"))


def models(resources: Iterable[Resource]) -> dict[ModelKey, ModelSummary]:
    servers, routes, downloads, scalers = [], {}, {}, {}
    for one in resources:
        namespace, name = key(one)
        if one.kind in COLLECTIONS:
            servers.append(one)
        elif one.kind == "AIGatewayRoute":
            routes[namespace, name.removesuffix(".by-name")] = one
        elif one.kind == "HorizontalPodAutoscaler":
            scalers[namespace, name] = one
        elif one.kind == "Job" and (
            model := one.at("spec", "template", "metadata", "labels", DOWNLOAD_LABEL)
        ):
            downloads[namespace, model] = one
    return {
        key(one): _summary(one, *(parts.get(key(one)) for parts in (routes, downloads, scalers)))
        for one in servers
    }


def _summary(
    server: Resource, route: Resource | None, download: Resource | None, scaler: Resource | None
) -> ModelSummary:
    name, spec = key(server)[1], server.at("spec")
    routed = route and route.at("spec", "rules", 0, "matches", 0, "headers", 0, "value")
    scale = scaler.at("spec") if scaler else at(spec, "predictor")
    counts = (at(scale, "minReplicas"), at(spec, "replicas"), 1)
    replicas = next(int(count) for count in counts if isinstance(count, int | float))
    most = at(scale, "maxReplicas")
    return ModelSummary(
        name=name,
        served_name=routed or at(spec, "model", "name") or name,
        source=_without_credentials(_source(server, download)),
        replicas=replicas,
        max_replicas=int(most) if isinstance(most, int | float) else replicas,
    )


def _source(server: Resource, download: Resource | None) -> str:
    """An InferenceService has it wherever its download is: in a Job, in its pod, or left to KServe."""
    pod = server.at("spec", "predictor")
    variables = {at(one, "name"): at(one, "value") for one in entries(pod, "containers", 0, "env")}
    return str(
        server.at("spec", "model", "uri")
        or (download and download.at("spec", "template", "spec", "containers", 0, "args", 0))
        or variables.get("STORAGE_URI")
        or at(pod, "initContainers", 0, "args", 0)
        or at(pod, "model", "storageUri")
        or "an unknown source"
    )


def _without_credentials(source: str) -> str:
    """A pull request's comment is often public."""
    return re.sub(r"\?.*", "?...", re.sub("://[^/]*@", "://", source))
