"""Plain helpers for building Helm values and finding charts."""

from collections.abc import Mapping
from typing import Any

from node_topology.catalog.versions import Chart
from node_topology.names import Json
from node_topology.policy import TopologyPolicy
from node_topology.settings import Charts
from node_topology.workloads import Workload


def at(path: str, value: Any) -> Json:
    """`value` under a dotted path. An unset value is left out, so that the chart's default holds."""
    if value is None:
        return {}
    for key in reversed([key for key in path.split(".") if key]):
        value = {key: value}
    return dict(value)


def merged(*layers: Mapping[str, Any]) -> Json:
    """Later layers win, key by key, as Helm's own values files do."""
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both else value
    return result


def placed(policy: TopologyPolicy, workload: Workload, path: str, priority_path: str | None = None) -> Json:
    """The workload's placement under `path`, for a chart that takes it by the pod spec's own field names."""
    fields = policy.placement(workload)
    priority = fields.pop("priorityClassName", None) if priority_path else None
    return merged(at(path, fields), at(priority_path or "", priority))


def locate(chart: Chart, source: Charts) -> tuple[str, str | None, str | None]:
    """The chart's reference, its Helm repository if it is in one, and the version to ask for."""
    if source.directory:
        return f"{source.directory.rstrip('/')}/{chart.name}", None, None
    origin = source.registry or chart.source
    if origin.startswith("oci://"):
        return f"{origin}/{chart.name}", None, chart.version
    return chart.name, origin, chart.version
