"""The reference policy's terms, spelt out, so that no test compares the code with itself."""

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _prefer(weight, **expression):
    return {"weight": weight, "preference": {"matchExpressions": [expression]}}


PLATFORM_TERMS = {PREFERRED: [_prefer(100, key="workload-class", operator="In", values=["platform"])]}
INFERENCE_TERMS = {
    PREFERRED: [
        _prefer(100, key="workload-class", operator="In", values=["inference"]),
        _prefer(90, key=CONTROL_PLANE, operator="DoesNotExist"),
    ]
}
ROLE_TOLERATIONS = [
    {"key": key, "operator": "Exists"}
    for key in (
        CONTROL_PLANE,
        "node-role.kubernetes.io/master",
        "node-role.kubernetes.io/controlplane",
        "node-role.kubernetes.io/etcd",
        "node-role.kubernetes.io/infra",
        "CriticalAddonsOnly",
    )
]

QWEN = {"name": "qwen", "model": "Qwen/Qwen2.5-0.5B-Instruct", "cpu": 8, "memory": "16Gi"}
SMOL = {"name": "smol", "kind": "InferenceService", "model": "HuggingFaceTB/SmolLM2-360M-Instruct"}
BASE = {
    "domain": "ai.example.com",
    "metallb": {"addresses": ["192.0.2.240-192.0.2.250"]},
    "models": [QWEN, SMOL],
}

BACKUP = {
    "destination": "s3://backups/platform",
    "access_key_id": "id",
    "secret_access_key": "backup-key-text",
}
# All that docs/operating.md turns on.
OPERATED = {
    **BASE,
    "models": [{**QWEN, "cache": {"size": "10Gi"}}, SMOL],
    "clients": [{"name": "search", "models": ["smol"], "tokens_per_hour": 1000}, {"name": "assistant"}],
    "network_policies": True,
    "postgresql": {"backup": BACKUP},
    "monitoring": {"enabled": True},
}


def gpu_pool(name, max_nodes):
    return {
        "name": name,
        "labels": {"example.com/pool": name},
        "taints": [{"key": f"example.com/{name}"}],
        "node": {"cpu": 96, "memory": "900Gi", "gpus": 8},
        "max_nodes": max_nodes,
    }
