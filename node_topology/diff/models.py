"""The models among a stack's resources, whether the config or the user's own code made them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..kube.objects import dig
from ..names import DOWNLOAD_LABEL
from ..serving import adapters
from ..serving.download import folder
from ..serving.model_pods import COLLECTIONS
from ..settings.vllm_arguments import flags
from .steps import Resource, entries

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
    requests_per_replica: int | None = None
    adapters: dict[str, str] = field(default_factory=dict)
    """The source of each, by its name."""
    tool_parser: str | None = None
    reasoning_parser: str | None = None


def key(resource: Resource) -> ModelKey:
    return str(resource.at("metadata", "namespace")), str(resource.at("metadata", "name"))


def models(resources: Iterable[Resource]) -> dict[ModelKey, ModelSummary]:
    servers, routes, downloads, scalers = [], {}, {}, {}
    for one in resources:
        namespace, name = key(one)
        if one.kind in COLLECTIONS:
            servers.append(one)
        elif one.kind == "AIGatewayRoute" and ".by-name" in name:
            routes[namespace, name.partition(".")[0]] = one
        elif one.kind in ("HorizontalPodAutoscaler", "ScaledObject"):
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
    scale = scaler.at("spec") if scaler else dig(spec, "predictor")
    counts = (dig(scale, "minReplicas"), dig(scale, "minReplicaCount"), dig(spec, "replicas"), 1)
    replicas = next(int(count) for count in counts if isinstance(count, int | float))
    most = dig(scale, "maxReplicas") or dig(scale, "maxReplicaCount")
    aim = str(dig(scale, "triggers", 0, "metadata", "threshold"))
    pod = dig(spec, "template") or dig(spec, "predictor")
    given = flags(map(str, entries(pod, "containers", 0, "args")))

    def argument(flag: str) -> str | None:
        return next(iter(given.get(flag, ())), None)

    return ModelSummary(
        name=name,
        served_name=routed or dig(spec, "model", "name") or argument("--served-model-name") or name,
        source=_without_credentials(_source(server, download)),
        replicas=replicas,
        max_replicas=int(most) if isinstance(most, int | float) else replicas,
        requests_per_replica=int(aim) if aim.isdecimal() else None,
        adapters=_adapters(given.get("--lora-modules", ()), pod, download),
        tool_parser=argument("--tool-call-parser"),
        reasoning_parser=argument("--reasoning-parser"),
    )


def _adapters(modules: Iterable[str], pod: object, download: Resource | None) -> dict[str, str]:
    """vLLM is given only their folders. One that no download fills is on a claim."""
    job = download and download.at("spec", "template", "spec")
    downloads = (str(dig(one, "args", 0)) for spec in (pod, job) for one in entries(spec, "initContainers"))
    sources = {f"{adapters.ROOT}/{folder(source)}": source for source in downloads}
    paths = dict(re.findall(r"(?m)^([\w./:-]+)=(/.*)$", "\n".join(modules)))
    return {
        name: sources.get(path, path.replace(f"{adapters.ROOT}/", "pvc://")) for name, path in paths.items()
    }


def _source(server: Resource, download: Resource | None) -> str:
    """An InferenceService has it wherever its download is: in a Job, in its pod, or left to KServe."""
    pod = server.at("spec", "predictor")
    variables = {dig(one, "name"): dig(one, "value") for one in entries(pod, "containers", 0, "env")}
    return str(
        server.at("spec", "model", "uri")
        or (download and download.at("spec", "template", "spec", "containers", 0, "args", 0))
        or variables.get("STORAGE_URI")
        or dig(pod, "initContainers", 0, "args", 0)
        or dig(pod, "model", "storageUri")
        or "an unknown source"
    )


def _without_credentials(source: str) -> str:
    """A pull request's comment is often public."""
    return re.sub(r"\?.*", "?...", re.sub("://[^/]*@", "://", source))
