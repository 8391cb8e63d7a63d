"""Plain helpers for building Helm values and finding charts."""

from collections.abc import Mapping
from typing import Any, Final

from node_topology.catalog.versions import Chart
from node_topology.kube.objects import dig
from node_topology.names import Json
from node_topology.policy import TopologyPolicy
from node_topology.settings import Charts, ClusterSettings
from node_topology.workloads import Workload

REMOVED: Final = object()
"""A value that takes away the chart's default, as `null` does in a values file."""


def at(path: str, value: Any) -> Json:
    """`value` under a dotted path. An unset value is left out, so that the chart's default holds."""
    if value is None:
        return {}
    for key in reversed([key for key in path.split(".") if key]):
        value = {key: value}
    return dict(value)


def found_at(path: str, values: Json) -> Any:
    """What is under a dotted path, or None."""
    return dig(values, *filter(None, path.split(".")))


def merged(*layers: Mapping[str, Any]) -> Json:
    """Later layers win, key by key, as Helm's own values files do."""
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both else value
    return result


def without_removed(values: Mapping[str, Any]) -> tuple[Json, Json]:
    """The values less the `REMOVED` ones, and those alone as nulls. Pulumi drops a null from any input."""
    kept: Json = {}
    nulls: Json = {}
    for key, value in values.items():
        if value is REMOVED:
            nulls[key] = None
        elif isinstance(value, Mapping):
            kept[key], inner = without_removed(value)
            nulls |= {key: inner} if inner else {}
        else:
            kept[key] = value
    return kept, nulls


def without_ids(cluster: ClusterSettings, path: str, *keys: str) -> Json:
    """On OpenShift, removes a chart's fixed user and group ids from the securityContext at `path`."""
    return at(
        path, dict.fromkeys(keys or ("runAsUser", "runAsGroup"), REMOVED) if cluster.openshift else None
    )


def placed(policy: TopologyPolicy, workload: Workload, path: str, priority_path: str | None = None) -> Json:
    """The workload's placement under `path`, for a chart that takes it by the pod spec's own field names."""
    fields = policy.placement(workload)
    priority = fields.pop("priorityClassName", None) if priority_path else None
    return merged(at(path, fields), at(priority_path or "", priority))


def is_alone(policy: TopologyPolicy, workload: Workload, replicas: str, own: Json) -> bool:
    """Whether at most one pod runs, by the count under that path in the user's values, or else by the policy."""
    asked = found_at(replicas, own)
    return str(policy.replicas(workload) if asked is None else asked) in ("0", "1")


def rolled(policy: TopologyPolicy, workload: Workload, replicas: str, strategy: str, own: Json) -> Json:
    """The replica count and the rollout strategy under those paths. `own` are the user's values.

    A lone replica must keep the chart's strategy. With one unavailable pod allowed, Helm would not wait for it.
    """
    rollout = None if is_alone(policy, workload, replicas, own) else policy.rollout(workload)
    return merged(at(replicas, policy.replicas(workload)), at(strategy, rollout))


def locate(chart: Chart, source: Charts, version: str | None = None) -> tuple[str, str | None, str | None]:
    """The chart's reference, its Helm repository if it is in one, and the version to ask for."""
    if source.directory:
        return f"{source.directory.rstrip('/')}/{chart.name}", None, None
    origin = source.registry or chart.source
    if origin.startswith("oci://"):
        return f"{origin}/{chart.name}", None, version or chart.version
    return chart.name, origin, version or chart.version
