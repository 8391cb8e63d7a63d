"""Which of a user's Helm values could make one of our charts run an image that the catalog does not list.

Any switch may add a container, as Grafana's `persistence.enabled` does. So a value counts unless it is known not to.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

_NO_IMAGE_BELOW = re.compile(
    r"resources|replicas|replicaCount|.*labels|.*annotations|.*Probe|.*securityContext|podDisruptionBudget"
    r"|(image)?Pull(Policy|Secrets)|log(Level|Format|ging)?|(extra)?(env|args)|featureGates|serviceAccount"
    r"|retention(Size)?|storageSpec|remoteWrite|externalUrl|.*Interval|.*Timeout(Seconds)?|ingress|service"
    r"|additionalPrometheusRulesMap|additionalScrapeConfigs|additionalDataSources|defaultRules|grafana\.ini",
    re.IGNORECASE,
)
_NO_IMAGE_AT = {("alertmanager", "config"), ("alertmanager", "templateFiles")}
_PROCESS = re.compile("(extra)?(env|args)", re.IGNORECASE)


def doubtful_keys(values: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Dotted, such as `nodeExporter.enabled`."""
    key = path[-1] if path else ""
    if _PROCESS.fullmatch(key) and re.search(
        "image|reloader", json.dumps(values, default=str), re.IGNORECASE
    ):
        yield ".".join(path)  # an operator is told in this way what to run
    elif _NO_IMAGE_BELOW.fullmatch(key) or path in _NO_IMAGE_AT or (key == "enabled" and values is False):
        return
    elif isinstance(values, dict):
        for name, value in values.items():
            yield from doubtful_keys(value, (*path, str(name)))
    elif values != []:
        yield ".".join(path)
