"""How a router picks one of a model's pods. It is KServe's default, after a filter for pods that have gone silent.

Without the filter, a pod on a lost node gets its share of the calls until Kubernetes marks the node as not ready.
"""

from typing import Final

import yaml

_FILTER: Final = "silent-pods"
_WEIGHTS: Final = {
    "queue-scorer": 2,
    "kv-cache-utilization-scorer": 2,
    "prefix-cache-scorer": 3,
    "no-hit-lru-scorer": 2,
}
# The filter also drops busy pods. No load reaches these limits, so that stays the scorers' business.
_LIMITS: Final = {"metricsStalenessThreshold": "5s", "queueDepthThreshold": 1_000_000, "headroom": 1}


def text() -> str:
    """For a model without prefill. If every pod is silent, the filter keeps them all."""
    plugins = [
        {"type": "utilization-detector", "name": _FILTER, "parameters": _LIMITS},
        *({"type": one} for one in ("single-profile-handler", *_WEIGHTS, "max-score-picker")),
    ]
    scorers = [{"pluginRef": name, "weight": weight} for name, weight in _WEIGHTS.items()]
    steps = [{"pluginRef": _FILTER}, *scorers, {"pluginRef": "max-score-picker"}]
    return yaml.safe_dump(
        {
            "apiVersion": "inference.networking.x-k8s.io/v1alpha1",
            "kind": "EndpointPickerConfig",
            "plugins": plugins,
            "schedulingProfiles": [{"name": "default", "plugins": steps}],
        }
    )
