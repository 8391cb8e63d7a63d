"""`node-topology images`. The conformance suite holds the list against the pods that the real operators make."""

import json

import pytest
from click.testing import CliRunner

from node_topology import project, pulumi_cli
from node_topology.cli import main
from node_topology.sandbox import programs
from tests.reference import BASE, OPERATED, QWEN


@pytest.fixture
def listed(tmp_path, monkeypatch):
    def run(config, code=0):
        project.create(tmp_path / "project", config)
        monkeypatch.chdir(tmp_path / "project")
        done = CliRunner().invoke(main, ["images", "--output=json"])
        assert done.exit_code == code, done.output
        found = json.loads(done.stdout)
        return {one["image"]: one["mirror"] for one in found["images"]}, found

    return run


def repositories(images):
    return {image.rpartition("/")[2].partition(":")[0] for image in images}


def test_it_follows_the_config(listed):
    gpu = {**QWEN, "gpus": 1, "workers": 1, "prefill": {}}
    images, found = listed({**OPERATED, "clients": [], "models": [gpu], "metallb": {"install": False}})
    assert repositories(images) >= {
        "llm-d-cuda",
        "llm-d-router-disagg-sidecar",
        "lws",
        "plugin-barman-cloud-sidecar",
        "grafana",
    }
    assert not repositories(images) & {"vllm-openai-cpu", "speaker", "valkey"}
    assert {"lws", "kube-prometheus-stack"} <= {chart["name"] for chart in found["charts"]}


def test_only_the_images_that_we_choose_move_to_the_mirror(listed):
    own = {**QWEN, "model": "oci://example.com/qwen:1", "image": "example.com/vllm:1"}
    images, _ = listed({**BASE, "models": [own], "images": {"registry": "mirror.example.com"}})
    assert images["quay.io/metallb/speaker:v0.16.1"] == "mirror.example.com/metallb/speaker:v0.16.1"
    assert [image for image, mirror in images.items() if not mirror] == [
        "example.com/qwen:1",
        "example.com/vllm:1",
    ]


def test_a_chart_of_the_users_is_rendered_and_what_cannot_be_known_is_said(listed, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(programs.find("helm").parent))
    (tmp_path / "own" / "templates").mkdir(parents=True)
    (tmp_path / "own" / "Chart.yaml").write_text("{apiVersion: v2, name: own, version: 1.0.0}")
    (tmp_path / "own" / "templates" / "pod.yaml").write_text(
        "kind: Pod\nspec:\n  containers:\n  - image: {{ .Values.is }}\n"
    )
    charts = [
        {"name": "own", "chart": "../own", "paths": ["."], "values": {"is": "example.com/own:2"}},
        {"name": "absent", "chart": "./absent", "paths": ["."]},
    ]
    others = {"cert_manager": {"version": "v1.20.0"}, "kserve": {"llm_values": {"image": "x"}}}
    images, found = listed({**BASE, **others, "workloads": charts}, code=2)
    assert "example.com/own:2" in images
    assert [
        word in text
        for word, text in zip(("cert_manager.version", "kserve", "absent"), found["unknown"], strict=True)
    ] == [True] * 3


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"nodeExporter": {"enabled": True}}, "nodeExporter.enabled"),
        ({"grafana": {"extraContainers": "- name: a\n  image: b"}}, "grafana.extraContainers"),
        ({"prometheus": {"prometheusSpec": {"containers": [{"image": "b"}]}}}, "prometheusSpec.containers"),
        ({"grafana": {"persistence": {"enabled": True}}}, "grafana.persistence.enabled"),
        ({"prometheusOperator": {"extraArgs": ["--thanos-default-base-image=b"]}}, "extraArgs"),
        ({"grafana": {"enabled": False, "resources": {"limits": {"memory": "1Gi"}}}}, None),
        ({"alertmanager": {"config": {"receivers": [{"name": "a"}]}}, "extraManifests": []}, None),
    ],
)
def test_a_helm_value_is_doubted_unless_it_is_known_to_add_no_image(listed, values, key):
    _, found = listed({**BASE, "monitoring": {"enabled": True, "values": values}}, code=2 if key else 0)
    assert [key in text for text in found["unknown"]] == [True] * bool(key)


def test_the_images_that_a_chart_gives_its_operator_are_listed_or_said_to_be_unknown(
    listed, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(programs.find("helm").parent))
    args = ["--reloader=quay.io/a/b:1", "--url=https://example.com/a:b", "example.com/label"]
    specs = {"own": {"imageName": "postgres:18", "args": args}, "parts": {"image": {"repository": "a"}}}
    for name, spec in specs.items():
        (tmp_path / name / "templates").mkdir(parents=True)
        (tmp_path / name / "Chart.yaml").write_text("{apiVersion: v2, name: own, version: 1.0.0}")
        (tmp_path / name / "templates" / "a.yaml").write_text(json.dumps({"kind": "A", "spec": spec}))
    charts = [{"name": name, "chart": f"../{name}", "paths": ["."]} for name in specs]
    images, found = listed({**BASE, "workloads": charts, "images": {"registry": "m.example.com"}}, code=2)
    assert [image for image, mirror in images.items() if not mirror] == ["postgres:18", "quay.io/a/b:1"]
    assert ["workload parts" in text for text in found["unknown"]] == [True]


def test_a_secret_that_bears_on_no_image_needs_no_pulumi(listed, monkeypatch):
    monkeypatch.setenv("PATH", "")
    images, _ = listed({**BASE, "models": [{**QWEN, "hf_token": {"secure": "v1:abc"}}]})
    assert "vllm-openai-cpu" in repositories(images)


def test_secrets_and_environments_are_read_through_pulumi(tmp_path, monkeypatch):
    backup = {"destination": "s3://bucket/path"}
    project.create(tmp_path, {**BASE, "postgresql": {"backup": backup}})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(programs.find("pulumi").parent), prepend=":")
    own = {"BACKEND_URL": f"file://{tmp_path}", "HOME": tmp_path / "home", "CONFIG_PASSPHRASE": "a"}
    for name, value in {**own, "SKIP_UPDATE_CHECK": "true"}.items():
        monkeypatch.setenv(f"PULUMI_{name}", str(value))
    pulumi_cli.output("stack", "init", "dev")

    def images():
        return CliRunner().invoke(main, ["images"])

    for key, value in (
        ("images.registry", "m.example.com"),
        ("postgresql.backup.endpoint", "https://s3.a.b"),
    ):
        pulumi_cli.output("config", "set", "--secret", "--path", key, value)
        done = images()
        assert done.exit_code == 0 and " m.example.com/metallb/speaker:" in done.output, done.output
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "wrong")
    done = images()
    assert done.exit_code == 2 and "passphrase" in done.output and "withheld" not in done.output

    # Only Pulumi Cloud has environments, so here Pulumi refuses, and no partial list is passed off as complete.
    (tmp_path / "Pulumi.dev.yaml").write_text("environment: [shared/models]\n")
    done = images()
    assert done.exit_code == 2 and "environments" in done.output, done.output
