"""Every image and chart that a config needs. It reads no cluster."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..catalog import SERVICES, keycloak, versions
from ..catalog.entry import containers_of
from ..errors import UserError
from ..names import Json
from ..policy import TopologyPolicy
from ..serving import download, model_pods
from ..settings import Images, Model, Settings
from . import own_charts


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
        if service.version:
            found.unknown.append(
                f"{key}.version is set, and the images listed are those of {charts[0].version}."
            )
        if _names_an_image(service.model_dump()):
            found.unknown.append(f"The Helm values of {key} name images, which are not listed.")
    for chart in settings.workloads:
        found.charts.append({"name": chart.chart, "version": chart.version, "source": chart.repo})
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


def _names_an_image(values: Json) -> bool:
    return any(
        (str(key).lower().endswith(("image", "images", "registry")) and bool(value))
        or (isinstance(value, dict) and _names_an_image(value))
        for key, value in values.items()
    )
