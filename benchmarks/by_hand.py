"""The baseline of an install: a stack's own releases and objects, one `helm` or `kubectl` command each."""

import json
from subprocess import CompletedProcess
from typing import Protocol

from node_topology.names import Json

_READY = {
    "Cluster": "condition=Ready",
    "Gateway": "condition=Programmed",
    "StatefulSet": "jsonpath={.status.readyReplicas}=1",
}
# Pulumi runs each pair at once, and either may finish first. The second needs the first's Issuer or ClusterRole.
_AT_ONCE = (("kserve-release", "kserve-llm-release"), ("envoy-ai-gateway-release", "envoy-gateway-release"))


class Run(Protocol):
    def __call__(self, *command: str, input: str = "") -> CompletedProcess[str]: ...


def exported(run: Run) -> list[Json]:
    return list(
        json.loads(run("pulumi", "stack", "export", "--show-secrets").stdout)["deployment"]["resources"]
    )


def install(run: Run, resources: list[Json], *, ready: bool = False) -> None:
    """In the order in which Pulumi finished them. With `ready`, each object's pods are waited for too."""
    # Helm 4's own wait reads custom resources through conversion webhooks, which a sandbox does not run.
    wait = "--wait" if run("helm", "version", "--short").stdout.startswith("v3") else "--wait=legacy"
    # A model is not ready without its routes, which may come after it.
    models: list[str] = []
    for resource in _in_turn(resources):
        kind, inputs = resource["type"], _revealed(resource.get("inputs", {}))
        if "namespaces" in inputs:
            items = [
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
                for name, labels in inputs["namespaces"].items()
            ]
            run("kubectl", "apply", "--filename=-", input="".join(map(json.dumps, items)))
        elif kind == "command:local:Command":
            variables = [f"{name}={value}" for name, value in inputs["environment"].items()]
            run("env", *variables, "sh", "-c", inputs["create"])
        elif kind.endswith(":Release"):
            release = (inputs["name"], inputs["chart"], f"--namespace={inputs['namespace']}", "--values=-")
            run("helm", "upgrade", "--install", wait, *release, input=json.dumps(inputs.get("values") or {}))
        elif kind.startswith("kubernetes:"):
            text = json.dumps(inputs)
            run("kubectl", "apply", "--filename=-", input=text)
            if ready and inputs["kind"].endswith("InferenceService"):
                models.append(text)
            elif ready and (condition := _READY.get(inputs["kind"])):
                _wait(run, condition, text)
    for text in models:
        _wait(run, "condition=Ready", text)


def _in_turn(resources: list[Json]) -> list[Json]:
    ordered = list(resources)
    for pair in _AT_ONCE:
        names = [one["urn"].rpartition("::")[2] for one in ordered]
        first, second = map(names.index, pair)
        ordered.insert(min(first, second), ordered.pop(first))
    return ordered


def _wait(run: Run, condition: str, manifest: str) -> None:
    run("kubectl", "wait", f"--for={condition}", "--timeout=10m", "--filename=-", input=manifest)


def _revealed(fields: Json) -> Json:
    """Without the state's wrappers around secrets."""
    if "plaintext" in fields:
        plain: Json = json.loads(fields["plaintext"])
        return plain
    return {key: _revealed(value) if isinstance(value, dict) else value for key, value in fields.items()}
