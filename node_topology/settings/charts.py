"""Where charts and images come from, and the user's own charts."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..names import PROJECT, Json, NodeClass
from .base import ChartVersion, InvalidError, Labels, Many, Secret, Section, ShortName, Text, matching


class Charts(Section):
    directory: Text | None = None
    """A folder of unpacked charts, each under its own name. By default, the variable `NODE_TOPOLOGY_CHARTS`."""
    registry: (
        Annotated[
            Text,
            BeforeValidator(lambda url: url if "://" in str(url) else f"oci://{url}"),
            matching(
                r"(oci|https?)://[\w.:/-]+", "a chart registry", "Write oci://host/path, with no password."
            ),
            AfterValidator(lambda url: url.rstrip("/")),
        ]
        | None
    ) = None
    """A mirror that has each chart under its own name: oci://host/path, or a Helm repository's URL."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.directory and self.registry:
            raise InvalidError(
                "cannot be used together with charts.directory", "Remove one of the two.", "registry"
            )
        return self


class Images(Section):
    registry: (
        Annotated[
            Text, matching(r"[\w.-]+(:\d+)?(/[\w./-]*)?", "a registry", "Write host/path, with no scheme.")
        ]
        | None
    ) = None
    """A mirror, which replaces the host of every image that the stack chooses."""
    pull_secret: Secret | None = None
    """A Docker config.json with the registries' credentials, for every pod. Set it with `--secret`."""

    def pull_secrets(self, owner: str) -> list[Json] | None:
        """A pod's `imagePullSecrets`. Each service, gateway and model has a copy of the Secret under its name."""
        return [{"name": f"{PROJECT}-pull-{owner.replace('_', '-')}"}] if self.pull_secret else None

    def mirrored(self, image: str) -> str | None:
        """The mirror's copy of `image`, which names its host. None with no mirror."""
        return f"{self.registry.rstrip('/')}/{image.partition('/')[2]}" if self.registry else None

    def of(self, image: str) -> str:
        return self.mirrored(image) or image


ValuesPath = Annotated[
    Text, matching(r"\.|[\w-]+(\.[\w-]+)*", "a values path", "Join the keys with dots, as in server.pod.")
]


class ChartPods(Section):
    path: ValuesPath
    """Where the chart's values take affinity, tolerations and nodeSelector, as in `server.pod`. `.` is the top
    level."""
    match_labels: Labels = Field(default_factory=dict)
    """These pods' labels. `spread`, and affinity among the same pods, need them."""
    daemon_set: bool = False
    """Set it for a DaemonSet. Its pods get only tolerations, so that they run on the nodes of both classes."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, data: Any) -> Any:
        return {"path": data or "."} if isinstance(data, str) else data


class UserChart(Section):
    name: ShortName
    """The Helm release's name, and its key in `topology.overrides`."""
    chart: Text
    """A name in `repo`, an oci:// address, or a folder."""
    version: ChartVersion | None = None
    """The chart's version. Quote it if it looks like a number."""
    repo: Text | None = None
    """A Helm repository's URL."""
    namespace: ShortName | None = None
    """The release's namespace. By default, its name."""
    node_class: NodeClass = Field("platform", alias="class")
    """The class of nodes that its pods run on."""
    paths: Annotated[Many[ChartPods], Field(min_length=1)]
    """One entry for each pod template of the chart. An entry can be just its `path`."""
    values: dict[str, Any] = Field(default_factory=dict)
    """Helm values. The stack adds affinity, tolerations and nodeSelector at each of `paths`."""
