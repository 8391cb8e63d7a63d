"""The router's preset for the models' namespace, which KServe takes in place of its own of the same name.

KServe's stops the router with `/bin/sleep`, which the router's image lacks. The router then ends at once, and calls
fail until the gateway has noticed. A model's own template cannot mend that, since a preset's hook cannot be removed.
"""

from node_topology.catalog.kserve import LLM_ROUTER_IMAGE
from node_topology.names import LLM_NAMESPACE, Json
from node_topology.serving.containers import LAST_LOG_LINES, RESTRICTED
from node_topology.serving.vllm import PRE_STOP_SECONDS
from node_topology.settings import Images

KIND = "serving.kserve.io/v1alpha2:LLMInferenceServiceConfig"
FULL_NAME = f"{LLM_NAMESPACE}/kserve-config-llm-scheduler"
_PORTS = {"grpc": 9002, "grpc-health": 9003, "metrics": 9090, "zmq": 5557}


def spec(images: Images) -> Json:
    """KServe fills in what is in braces, and adds the router's config."""

    def probe(service: str) -> Json:
        return {"grpc": {"port": _PORTS["grpc-health"], "service": service}, "timeoutSeconds": 5}

    container = {
        "name": "main",
        "image": images.of(LLM_ROUTER_IMAGE),
        "command": [
            "/app/epp",
            "--pool-name={{ ChildName .ObjectMeta.Name `-inference-pool` }}",
            f"--pool-namespace={LLM_NAMESPACE}",
            f"--grpc-port={_PORTS['grpc']}",
            f"--grpc-health-port={_PORTS['grpc-health']}",
            "--zap-encoder=json",
        ],
        "ports": [{"name": name, "containerPort": port, "protocol": "TCP"} for name, port in _PORTS.items()],
        "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
        "livenessProbe": probe("liveness"),
        "readinessProbe": probe("readiness"),
        "resources": {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"cpu": "6", "memory": "16Gi"}},
        "securityContext": RESTRICTED | {"readOnlyRootFilesystem": True},
        **LAST_LOG_LINES,
    }
    servers = {
        "app.kubernetes.io/name": "{{ .ObjectMeta.Name }}",
        "app.kubernetes.io/part-of": "llminferenceservice",
        "kserve.io/component": "workload",
    }
    picker = {
        "kind": "Service",
        "name": "{{ ChildName .ObjectMeta.Name `-epp-service` }}",
        "port": {"number": _PORTS["grpc"]},
        "failureMode": "FailOpen",
    }
    pool = {
        "selector": {"matchLabels": servers},
        "targetPorts": [{"number": 8000}],
        "endpointPickerRef": picker,
    }
    scheduler = {
        # KServe writes the router's config for this version.
        "annotations": {"app.kubernetes.io/version": LLM_ROUTER_IMAGE.rpartition(":v")[2]},
        "pool": {"spec": pool},
        "template": {"containers": [container], "terminationGracePeriodSeconds": 60},
    }
    return {"router": {"scheduler": scheduler}}
