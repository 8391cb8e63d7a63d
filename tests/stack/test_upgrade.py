"""What was written against each earlier release keeps working: its installs, configs, programs and imports.

The tests that use `upgraded` run in order.
"""

import ast
import dataclasses
import importlib
import json
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import ClassVar

import pytest
import yaml

from node_topology.catalog import CHARTS
from node_topology.kube.kinds import HTTP_ROUTE, SECRET
from node_topology.sandbox import charts, programs
from node_topology.settings import load
from tests.components import mocks
from tests.release import RELEASES, unpack

PROGRAM = "from node_topology.components import run\n\nrun()\n"  # as its `init` wrote it

# Appended to the release's providers.py, which both the program and the dynamic provider's process import.
WITNESS = """
import json as _json
with open({log!r}, "a") as _log:
    _files = [m.__file__ for n, m in list(sys.modules.items()) if n.partition(".")[0] == "node_topology"]
    print(_json.dumps([" ".join(sys.orig_argv), _files]), file=_log)
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return unpack(tmp_path_factory.mktemp(request.param), request.param)


def own_keys(stack_file):
    config = yaml.safe_load(stack_file)["config"]
    return {key.partition(":")[2]: value for key, value in config.items() if key.startswith("node-topology:")}


def routes(project):
    return {one["metadata"]["name"] for one in project.cluster.items(HTTP_ROUTE.path("inference-services"))}


def first_helm_records(project):
    """A release that was uninstalled and installed again has a new one."""
    records = project.cluster.items(SECRET.path(), labels="owner=helm,version=1", metadata_only=True)
    return {one["metadata"]["uid"] for one in records}


class Repository(SimpleHTTPRequestHandler):
    requests: ClassVar = []

    def log_message(self, *_):
        self.requests.append(self.path)


@pytest.fixture(scope="module")
def repository(tmp_path_factory, real_charts):
    """The URL of a Helm repository with the charts."""
    folder, helm = tmp_path_factory.mktemp("repository"), programs.find("helm")
    sources = [(real_charts or charts.stand_ins()) / chart.name for chart in CHARTS]
    moved = [
        source for source in sources if source.name.startswith("gateway-")
    ]  # the release pins these lower
    for command in (["package", *sources], ["package", "--version=v1.8.3", *moved], ["repo", "index", "."]):
        subprocess.run([helm, *command], cwd=folder, check=True, capture_output=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Repository, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def upgraded(release, repository, new_project, eventually):
    """The release's example, installed by the release. Every later command runs the working tree."""
    project, log = new_project(), release / "witness.log"
    shutil.rmtree(project.directory / "components")
    shutil.copy(release / "Pulumi.yaml", project.directory)
    (project.directory / "__main__.py").write_text(PROGRAM)
    with (release / "node_topology" / "components" / "providers.py").open("a") as providers:
        providers.write(WITNESS.format(log=str(log)))
    config = own_keys((release / "Pulumi.dev.yaml").read_text())
    config.pop("gateways", None)  # so that the models have hosts of their own
    project.configure({**config, "charts": {"registry": repository}})
    project.pulumi("up", "--yes", "--skip-preview", env={"PYTHONPATH": str(release)})
    eventually(lambda: {"smollm-predictor", "smollm.by-host"} & routes(project))
    return SimpleNamespace(
        project=project,
        log=log,
        witnessed=log.read_text(),
        outputs=project.outputs("--show-secrets"),
        lasting=project.lasting() | first_helm_records(project),
        classes=project.classes(),
    )


@pytest.mark.sandbox
def test_the_release_is_what_ran_in_the_program_and_in_the_dynamic_provider(upgraded, release):
    processes = [json.loads(line) for line in upgraded.witnessed.splitlines()]
    assert {"pulumi.dynamic" in command for command, _ in processes} == {True, False}
    assert all(file.startswith(str(release)) for _, files in processes for file in files)


@pytest.mark.sandbox
def test_the_preview_deletes_and_replaces_nothing(upgraded):
    planned = upgraded.project.planned()
    assert {name: ops for name, ops in planned.items() if not set(ops) <= {"create", "update"}} == {}
    assert upgraded.log.read_text() == upgraded.witnessed  # the release no longer runs


@pytest.mark.sandbox
def test_up_keeps_the_data_and_the_outputs_and_leaves_nothing_to_do(upgraded):
    project = upgraded.project
    project.up()
    assert project.planned() == {}
    assert project.outputs("--show-secrets") == upgraded.outputs
    assert project.lasting() | first_helm_records(project) >= upgraded.lasting
    assert project.classes() == upgraded.classes


@pytest.mark.sandbox
def test_the_routes_that_kserve_made_give_way_to_ours(upgraded):
    found = routes(upgraded.project)
    assert "smollm.by-host" in found and not found & {"smollm", "smollm-predictor"}


@pytest.mark.sandbox
def test_each_chart_is_downloaded_once_and_a_version_that_is_not_there_is_named(upgraded):
    project, before = upgraded.project, len(Repository.requests)
    project.pulumi("config", "set", "--path", "cert_manager.version", "v9.9.9")
    assert "the chart cert-manager v9.9.9 could not be downloaded" in project.refused("preview")
    assert before and Repository.requests[before:] == ["/index.yaml"]


def test_every_config_in_its_manual_still_loads_and_wires_up(release):
    pages = "\n".join(page.read_text() for page in (release / "README.md", *release.glob("docs/*.md")))
    configs = re.findall(r"^```yaml\n(config:.*?)^```", pages, re.M | re.S)
    assert len(configs) > 5
    for text in configs:
        assert load(own_keys(text)) and mocks.register(own_keys(text)), text


def test_its_example_program_still_passes_its_own_tests(release, tmp_path):
    folder = shutil.copytree(release / "examples" / "own_program", tmp_path / "example")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout


def defined(body):
    """The public names that a module's or a class's statements define, each with its statement."""
    for node in body:
        target = getattr(node, "target", None) or next(iter(getattr(node, "targets", ())), None)
        name = getattr(node, "name", None) or getattr(target, "id", "_")
        if not name.startswith("_"):
            yield name, node


def members(cls):
    fields = [one.name for one in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    annotated = [name for base in cls.__mro__ for name in vars(base).get("__annotations__", ())]
    return {*dir(cls), *fields, *annotated}


@pytest.mark.parametrize("name", ["names", "workloads", "policy", "settings", "components"])
def test_its_public_names_and_their_members_are_still_there(release, name):
    path = release / "node_topology" / name
    files = sorted(path.glob("*.py")) or [path.with_suffix(".py")]
    old = dict(pair for file in files for pair in defined(ast.parse(file.read_text()).body))
    if path.is_dir():
        exported = re.search(r"^__all__ = (\[.*?\])", (path / "__init__.py").read_text(), re.M | re.S)
        old = {key: old[key] for key in ast.literal_eval(exported[1])}
    module = importlib.import_module(f"node_topology.{name}")
    assert old
    for key, node in old.items():
        now = getattr(module, key)
        if isinstance(node, ast.ClassDef):
            assert set(dict(defined(node.body))) - members(now) == set(), key
