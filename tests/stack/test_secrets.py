"""Secrets in a model's `env` and `args` and in Helm values, on the real engine."""

import base64

import pytest

from node_topology.kube.kinds import SECRET
from tests.reference import BASE, QWEN, SMOL

pytestmark = pytest.mark.sandbox

SECRETS = {
    "models[0].env.PW": "Aa29fj$Lm40qpZ",
    "models[0].hf_token": "hf_Zk81nd",
    "models[1].args[1]": "it's$Qw77ex",
    "cert_manager.values.podAnnotations.token": "Hh55$v1",
}
PARTS = ("Aa29fj", "Lm40qpZ", "Zk81nd", "Qw77ex", "Hh55$", "Rr90tt")
CONFIG = {
    **BASE,
    "keycloak": {"install": False, "url": "https://sso.example.com"},
    "models": [{**QWEN, "env": {"OTEL_SERVICE_NAME": "inference"}}, {**SMOL, "args": ["--hf-token"]}],
}


def test_a_secret_is_in_no_preview_state_or_pod_and_a_new_one_restarts_only_its_model(new_project):
    def stored(namespace, name):
        data = project.cluster.get(SECRET.path(namespace, name))["data"]
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def pods(model):
        return {pod["metadata"]["uid"] for pod in project.pods(model)}

    project = new_project()
    project.configure(CONFIG)
    for path, value in SECRETS.items():
        project.pulumi("config", "set", "--secret", "--path", path, value)
    first = project.pulumi("preview", "--diff").text
    assert '"inference"' in first.partition("workload-class")[2]
    shown = first + project.up().text + project.pulumi("stack", "export").stdout
    assert stored("llm-services", "qwen-env") == {"PW": "Aa29fj$Lm40qpZ"}
    assert stored("inference-services", "smol-env") == {"NODE_TOPOLOGY_ARG_1": "it's$Qw77ex"}
    env = project.pods("qwen")[0]["spec"]["containers"][0]["env"]
    assert {"name": "OTEL_SERVICE_NAME", "value": "inference"} in env
    assert {"name": "PW", "valueFrom": {"secretKeyRef": {"name": "qwen-env", "key": "PW"}}} in env

    qwen, smol = pods("qwen"), pods("smol")
    project.pulumi("config", "set", "--secret", "--path", "models[0].env.PW", "Rr90tt$new")
    shown += project.pulumi("preview", "--diff").text + project.up().text
    assert stored("llm-services", "qwen-env") == {"PW": "Rr90tt$new"}
    assert pods("qwen") - qwen and pods("smol") == smol

    shown += project.pulumi("stack", "export").stdout + str([pod["spec"] for pod in project.pods()])
    encoded = [base64.b64encode(text.encode()).decode() for text in (*SECRETS.values(), "Rr90tt$new")]
    assert [part for part in (*PARTS, *encoded) if part in shown] == []
