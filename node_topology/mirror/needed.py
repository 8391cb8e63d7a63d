"""Every image and chart that a config needs. It reads no cluster."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..catalog import SERVICES, keycloak, versions
from ..catalog.entry import containers_of
from ..errors import UserError, listed
from ..names import Json
from ..policy import TopologyPolicy
from ..serving import download, model_pods
from ..settings import Images, Model, Settings
from . import own_charts
from .values import doubtful_keys


@dataclass
class Needs:
    images: list[Json] = field(default_factory=list)
    """Each has its `image`, and the name under which pods pull it from the `mirror`, if they do."""
    charts: list[Json] = field(default_factory=list)
    """Each has its `name`, `version` and `source`."""
    unknown: list[str] = field(default_factory=list)
    """Why the list may be incomplete."""


def needs(settings: Settings, project: Path) -> Needs:
    found, ours, theirs = Needs(), set[str](), set[str]()
    for entry in (entry for entry in SERVICES.values() if entry.needed(settings)):
        ours.update(entry.operand_images, entry.images if entry.installed(settings) else ())
    if settings.keycloak.install and settings.keycloak.image:
        ours.remove(keycloak.IMAGE)
        theirs.add(settings.keycloak.image)
    for model in settings.running.values():
        own = {image for image in (model.image, model.source_image) if image}
        ours |= set(_of_model(model)) - own
        theirs |= own
    for key, service in settings.services.items():
        charts = SERVICES[key].charts if service.install else ()
        found.charts += [
            {"name": one.name, "version": service.version or one.version, "source": one.source}
            for one in charts
        ]
        if charts and not service.at_pin(charts[0]):
            found.unknown.append(
                f"{key}.version is set, but the images in this list are those of version {charts[0].version}."
            )
        values = {name: value for name, value in service if name.endswith("values")}
        if keys := [f"{key}.{name}.{one}" for name in values for one in doubtful_keys(values[name])]:
            found.unknown.append(
                f"{listed(keys)} may add or change an image, which this list would lack. "
                "Look it up in the chart's values.yaml."
            )
    for chart in settings.workloads:
        name, source = (one and re.sub("://[^/]*@", "://", one) for one in (chart.chart, chart.repo))
        found.charts.append({"name": name, "version": chart.version, "source": source})
        try:
            theirs |= own_charts.images(chart, project)
        except UserError as error:
            found.unknown.append(f"The images of the workload {chart.name} are not listed. {error}")
    mirrored = dict.fromkeys(theirs) | {image: settings.images.mirrored(image) for image in ours}
    found.images = [{"image": image, "mirror": mirror} for image, mirror in sorted(mirrored.items())]
    return found


def _of_model(model: Model) -> Iterator[str]:
    for pods in model_pods.serving(model, TopologyPolicy(), Images()):
        yield from (one["image"] for one in containers_of({"spec": pods.spec}) if "image" in one)
    if not download.is_mounted(model):
        yield versions.DOWNLOAD_IMAGE
    if model.has_router:
        yield versions.LLM_ROUTER_IMAGE
