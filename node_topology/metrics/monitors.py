"""The PodMonitors. Each target's `job` is `node-topology/<name>`, and a model's also has the label `model`."""

import re
from typing import Final

from .. import names
from ..catalog import keycloak, postgresql
from ..catalog.entry import COMPONENT_LABEL, NAME_LABEL, Workload
from ..names import PREDICTOR_LABEL, PROJECT, Json

TOKEN_SECRET: Final = f"{PROJECT}-metrics"
_GATEWAY: Final = "gateway.envoyproxy.io/owning-gateway"


def job(name: str) -> str:
    return f"{PROJECT}/{name}"


def prometheus_label(label: str) -> str:
    """As Prometheus spells a Kubernetes label."""
    return re.sub(r"\W", "_", label)


def specs(envoy_namespace: str) -> dict[str, Json]:
    """By name. They select by labels, so a new model needs no new one."""
    # A worker has no HTTP server. In a decode pod, vLLM is behind a sidecar.
    parts = [
        f"llminferenceservice-workload{role}{stage}" for role in ("", "-leader") for stage in ("", "-prefill")
    ]
    server = [
        _keep("container_name", "main|kserve-container"),
        _keep("container_port_number", "8000|8001|8080"),
    ]
    proxies = _selector(
        {
            f"{_GATEWAY}-name": [names.AI_GATEWAY, names.PLATFORM_GATEWAY],
            f"{_GATEWAY}-namespace": [names.AI_GATEWAY_NAMESPACE, names.GATEWAY_NAMESPACE],
        }
    )
    routers = _selector({COMPONENT_LABEL: ["llminferenceservice-router-scheduler"]})
    token = {"credentials": {"name": TOKEN_SECRET, "key": "token"}}
    return {
        "llm": _monitor(
            "vllm",
            names.LLM_NAMESPACE,
            _selector({COMPONENT_LABEL: parts}),
            [*server, _copy(NAME_LABEL, "model")],
        ),
        "predictors": _monitor(
            "vllm",
            names.PREDICTOR_NAMESPACE,
            _selector({PREDICTOR_LABEL: []}),
            [*server, _copy(PREDICTOR_LABEL, "model")],
        ),
        "routers": _monitor(
            "routers",
            names.LLM_NAMESPACE,
            routers,
            [_copy(NAME_LABEL, "model")],
            port="metrics",
            authorization=token,
        ),
        "gateways": _monitor(
            "gateways",
            envoy_namespace,
            proxies,
            [_copy(f"{_GATEWAY}-name", "gateway")],
            port="metrics",
            path="/stats/prometheus",
        ),
        "tokens": _monitor("tokens", envoy_namespace, proxies, [], port="aigw-admin"),
        "postgresql": _of_workload(postgresql.DATABASE, "metrics"),
        "keycloak": _of_workload(keycloak.SERVER, "management"),
    }


def _of_workload(one: Workload, port: str) -> Json:
    return _monitor(one.component, one.namespace, {"matchLabels": dict(one.labels)}, [], port=port)


def _monitor(name: str, namespace: str, selector: Json, relabelings: list[Json], **endpoint: object) -> Json:
    named = {"action": "replace", "targetLabel": "job", "replacement": job(name)}
    return {
        "namespaceSelector": {"matchNames": [namespace]},
        "selector": selector,
        "podMetricsEndpoints": [{**endpoint, "relabelings": [*relabelings, named]}],
    }


def _selector(wanted: dict[str, list[str]]) -> Json:
    return {
        "matchExpressions": [
            {"key": key, "operator": "In", "values": values} if values else {"key": key, "operator": "Exists"}
            for key, values in wanted.items()
        ]
    }


def _keep(field: str, pattern: str) -> Json:
    return {"action": "keep", "sourceLabels": [f"__meta_kubernetes_pod_{field}"], "regex": pattern}


def _copy(label: str, target: str) -> Json:
    source = f"__meta_kubernetes_pod_label_{prometheus_label(label)}"
    return {"action": "replace", "sourceLabels": [source], "targetLabel": target}
