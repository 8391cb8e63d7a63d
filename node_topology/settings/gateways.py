"""The `gateways` section: how the gateways are exposed, and the limits of a request."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ..kube import quantity
from .base import Bytes, InvalidError, Many, Seconds, Section, Text, matching


def _within_a_window(size: str) -> str:
    if quantity.parse(size) > quantity.parse("1Gi"):
        raise InvalidError("is more than the gateway can hold in memory", "Write 1Gi or less.")
    return size


Origin = Annotated[
    Text,
    matching(
        r"\*|[a-z][a-z0-9+.-]*://(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*(:[0-9]{1,5})?",
        "an origin",
        "Write it in lower case and with no path, like https://chat.example.com or https://*.example.com.",
    ),
]


class Gateways(Section):
    service_annotations: dict[Text, Text] = Field(default_factory=dict)
    """Annotations for both gateways' Services, as cloud load balancers take them."""
    external_traffic_policy: Literal["Local", "Cluster"] | None = None
    """The `externalTrafficPolicy` of both Services. By default Local. It is Cluster for a new install with
    `metallb.addresses`, and where the load balancer would skip the gateways' nodes."""
    request_timeout: Seconds = 600
    """The longest that a call to a model may take, as in 600 or 10m. A pod that is stopping gets this long to
    finish its calls."""
    max_request_size: Annotated[Bytes, AfterValidator(_within_a_window)] = "50Mi"
    """The largest request, and the largest reply that is not streamed."""
    cors_origins: Many[Origin] = ()
    """The origins of the web pages that may call the models from a browser, or `*` for any."""
    log_tokens: bool | None = None
    """Put each call's tokens into the access log. A streamed chat reply then ends with a chunk that has only its
    usage. By default true if a client has an API key or a group. With a budget it is always on."""
    model_hosts: bool = True
    """Also serve each InferenceService at <name>-inference-services.models.<domain>. `node-topology init` sets it
    to false."""
