"""The package as users get it: built, installed in a new environment, and used away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from node_topology import project, settings
from node_topology.cli import main

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples" / "own_program"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_help_does_not_import_pulumi():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "node_topology", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "rehearse" in done.stdout and "click" in imported and "pulumi" not in imported


def test_the_shell_completes_commands():
    words = {"_NODE_TOPOLOGY_COMPLETE": "bash_complete", "COMP_WORDS": "node-topology re", "COMP_CWORD": "1"}
    answer = run(sys.executable, "-m", "node_topology", env={**os.environ, **words})
    assert answer.split() == ["plain,rebalance", "plain,rehearse"]


def test_init_says_so_when_only_this_machine_can_install_the_project(tmp_path, monkeypatch):
    gone = (tmp_path / "gone.whl").as_uri()
    monkeypatch.setattr(project, "local_source", lambda: gone)
    (tmp_path / ".gitignore").write_text("mine\n")
    done = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert done.exit_code == 0 and f"{gone}, which only this machine has" in done.output
    assert (tmp_path / ".gitignore").read_text() == "mine\n"


def test_init_writes_a_config_that_loads_and_fits_its_schema_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(project, "local_source", lambda: None)
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    assert {"__pycache__/", "*.key"} <= set((tmp_path / ".gitignore").read_text().splitlines())
    schema = json.loads((tmp_path / "stack.schema.json").read_text())
    text = (tmp_path / "Pulumi.dev.yaml").read_text()
    for variant in (text, text.replace("# node-topology:", "node-topology:").replace("#   ", "  ")):
        stack = yaml.safe_load(variant)
        jsonschema.validate(stack, schema)
        assert settings.load({key.partition(":")[2]: value for key, value in stack["config"].items()}).models
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"config": {"node-topology:topology": {"enforcement": "hard"}}}, schema)
    again = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert again.exit_code == 2 and "already has Pulumi.yaml" in again.output


def test_init_pins_what_the_tests_run_against():
    assert set(project.TESTED) <= set((ROOT / "requirements.txt").read_text().splitlines())


def test_the_example_passes_under_mocks():
    assert "2 passed" in run(
        sys.executable,
        "-m",
        "pytest",
        "-c",
        os.devnull,
        "-p",
        "no:cacheprovider",
        "--rootdir=.",
        ".",
        cwd=EXAMPLE,
    )


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment with a wheel that pip built from a git URL."""
    folder = tmp_path_factory.mktemp("installed")
    source = folder / "source"
    for name in ("node_topology", "components"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    run(sys.executable, "-m", "venv", folder / "env")
    pip = folder / "env" / "bin" / "pip"
    run(pip, "wheel", "--no-deps", "--wheel-dir", folder, f"git+{source.as_uri()}")
    run(pip, "install", "--no-compile", *folder.glob("*.whl"))  # the newest that the ranges allow
    return folder


@pytest.mark.sandbox
def test_the_wheel_has_one_typed_package(installed):
    (wheel,) = installed.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0] for name in names if "dist-info" not in name} == {"node_topology"}
    assert {"node_topology/py.typed", "node_topology/components/keycloak.py"} <= set(names)
    example = shutil.copytree(EXAMPLE, installed / "example")
    run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        f"--python-executable={installed}/env/bin/python",
        "monitoring.py",
        "__main__.py",
        cwd=example,
    )


@pytest.mark.sandbox
def test_a_project_from_init_comes_up_on_the_installed_package(installed):
    command, sandbox = installed / "env" / "bin" / "node-topology", ["--dir", installed / "sandbox"]
    run(command, "init", "project", cwd=installed)
    own, *pins = (installed / "project" / "requirements.txt").read_text().splitlines()
    (wheel,) = installed.glob("*.whl")
    assert own == f"./vendor/{wheel.name}" and tuple(pins) == project.TESTED
    assert (installed / "project" / own).read_bytes() == wheel.read_bytes()
    run(command, "sandbox", "up", "--offline", *sandbox, cwd=installed)
    try:
        for step in (["pulumi", "stack", "init", "dev"], ["pulumi", "up", "--yes", "--skip-preview"]):
            run(command, "sandbox", "exec", *sandbox, "--", *step, cwd=installed / "project")
        report = run(
            command, "sandbox", "exec", *sandbox, "--", command, "status", "--output", "json", cwd=installed
        )
    finally:
        run(command, "sandbox", "down", *sandbox, cwd=installed)
    assert {pod["component"] for pod in json.loads(report)["pods"] if pod["placed"]} >= {"keycloak", "qwen"}
