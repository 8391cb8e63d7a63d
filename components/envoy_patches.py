"""The parts of an EnvoyPatchPolicy that add filters to a listener.

An EnvoyExtensionPolicy needs Lua turned on for every namespace, and copies a filter's context into every route.
"""

from importlib.resources import files
from typing import Final

from node_topology.names import Json

FILTERS: Final = "type.googleapis.com/envoy.extensions.filters.http"


def in_listener(listener: str, name: str, below: str = "", **operation: object) -> Json:
    """Adds at one of Envoy's own filters, and so by default before it."""
    where = (
        f"$.filter_chains[*].filters[*].typed_config.http_filters[?(@.name == 'envoy.filters.http.{name}')]"
    )
    return _patch("listener.v3.Listener", listener, jsonPath=where + below, **operation)


def lua(listener: str, name: str, script: str, context: Json, *, before: str) -> list[Json]:
    """The context is part of the route configuration, so a change of it also reaches the connections that are open."""
    source = {"inline_string": (files(__package__) / "scripts" / script).read_text()}
    config = {"@type": f"{FILTERS}.lua.v3.Lua", "default_source_code": source, "clear_route_cache": False}
    return [
        _patch(
            "route.v3.RouteConfiguration",
            listener,
            path=f"/typed_per_filter_config/{name.replace('/', '~1')}",
            value={"@type": f"{FILTERS}.lua.v3.LuaPerRoute", "filter_context": context},
        ),
        in_listener(listener, before, value={"name": name, "typed_config": config}),
    ]


def _patch(kind: str, name: str, **operation: object) -> Json:
    return {
        "type": f"type.googleapis.com/envoy.config.{kind}",
        "name": name,
        "operation": {"op": "add", **operation},
    }
