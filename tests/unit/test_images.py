"""`node-topology images`. The conformance suite holds the list against the pods that the real operators make."""

import json

import pytest
from click.testing import CliRunner

from node_topology import project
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
