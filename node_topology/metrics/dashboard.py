"""The Grafana dashboard."""

from typing import Final

from ..names import Json
from .monitors import job
from .rules import POD_CLASS, STRAY

_VLLM = f'{{job="{job("vllm")}"}}'
_RANGE = "[$__rate_interval]"
_SOURCE = {"type": "prometheus", "uid": "${source}"}

_PANELS: Final = (
    ("Pods by class and node", "short", f"count by (class, node) ({POD_CLASS})", "{{class}} on {{node}}"),
    (
        "Pods off the nodes of their class",
        "short",
        f"count by (class) ({STRAY}) or 0 * count by (class) ({POD_CLASS})",
        "{{class}}",
    ),
    (
        "Time to first token, 95th percentile",
        "s",
        f"histogram_quantile(0.95, sum by (model, le) (rate(vllm:time_to_first_token_seconds_bucket{_VLLM}{_RANGE})))",
        "{{model}}",
    ),
    ("Requests waiting", "short", f"sum by (model) (vllm:num_requests_waiting{_VLLM})", "{{model}}"),
    (
        "Tokens a second by client and model",
        "short",
        "sum by (client_id, gen_ai_request_model) (rate(gen_ai_client_token_usage_sum"
        f'{{job="{job("tokens")}", gen_ai_token_type=~"input|output"}}{_RANGE}))',
        "{{client_id}}: {{gen_ai_request_model}}",
    ),
    (
        "Calls a second by the name sent and the model or adapter that answered",
        "short",
        "sum by (gen_ai_original_model, gen_ai_request_model) (rate(gen_ai_server_request_duration_seconds_count"
        f'{{job="{job("tokens")}"}}{_RANGE}))',
        "{{gen_ai_original_model}}: {{gen_ai_request_model}}",
    ),
    (
        "Requests running and waiting, for each pod",
        "short",
        f"avg by (model) (vllm:num_requests_running{_VLLM} + vllm:num_requests_waiting{_VLLM})",
        "{{model}}",
    ),
)


def dashboard() -> Json:
    panels = [
        {
            "id": index + 1,
            "type": "timeseries",
            "title": title,
            "datasource": _SOURCE,
            "gridPos": {"x": index % 2 * 12, "y": index // 2 * 8, "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit, "min": 0}},
            "targets": [{"refId": "A", "datasource": _SOURCE, "expr": query, "legendFormat": legend}],
        }
        for index, (title, unit, query, legend) in enumerate(_PANELS)
    ]
    return {
        "uid": "node-topology",
        "title": "Inference platform",
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "templating": {
            "list": [{"name": "source", "label": "Prometheus", "type": "datasource", "query": "prometheus"}]
        },
        "panels": panels,
    }
