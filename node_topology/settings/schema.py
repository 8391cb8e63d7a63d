"""A JSON Schema of Pulumi.<stack>.yaml, generated from the settings, for editors' completion."""

from typing import Any

from ..names import PROJECT, Json
from .stack import Settings

# Validation takes every spelling, so the schema must not flag them: `cpu: 8`, `replicas: "2"`, `secure: ...`.
_ALSO = {
    "string": ["string", "number", "boolean", "object"],
    "integer": ["integer", "string"],
    "boolean": ["boolean", "string"],
    "array": ["array", "string"],
}


def stack_schema() -> Json:
    schema = _lenient(Settings.model_json_schema())
    definitions = schema["$defs"]
    definitions["ChartPods"] = {"anyOf": [{"type": "string"}, definitions["ChartPods"]]}
    definitions["Route"]["properties"]["models"]["type"] = ["object", "string"]
    config = {
        "type": "object",
        "properties": {f"{PROJECT}:{key}": value for key, value in schema["properties"].items()},
        "patternProperties": {f"^(?!{PROJECT}:)": {}},
        "additionalProperties": False,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A {PROJECT} stack",
        "type": "object",
        "properties": {"config": config},
        "$defs": definitions,
    }


def _lenient(part: Any) -> Any:
    if isinstance(part, list):
        return [_lenient(entry) for entry in part]
    if not isinstance(part, dict):
        return part
    result = {key: _lenient(value) for key, value in part.items()}
    if isinstance(kind := part.get("type"), str) and "enum" not in part:
        result["type"] = _ALSO.get(kind, kind)
    return result
