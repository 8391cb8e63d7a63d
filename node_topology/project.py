"""Writes a new Pulumi project that runs on the installed package."""

import json
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import yaml

from .errors import UserError
from .names import PROJECT

SCHEMA_FILE = "stack.schema.json"
WHEEL_FOLDER = "vendor"
TESTED = ("pulumi==3.272.0", "pulumi-command==1.2.1", "pulumi-kubernetes==4.25.0")
_PACKAGE = "pulumi-node-topology"

_PROJECT = f"""\
name: {PROJECT}
description: An AI inference platform, placed by one topology policy
runtime:
  name: python
  # Otherwise a uv.lock or poetry.lock in any parent folder would choose another.
  options: {{toolchain: pip}}
"""
_PROGRAM = '''\
"""Installs the platform as Pulumi.<stack>.yaml says."""

from node_topology.components import run

run()
'''
_IGNORED = """\
__pycache__/
.node-topology/
.venv/
env/
venv/

# Credentials. Put them into the stack's config with `pulumi config set --secret`.
*.key
config.json
kubeconfig
"""
_STACK = f"""\
# yaml-language-server: $schema=./{SCHEMA_FILE}
config:
  # Label the nodes, and keep platform pods on the control plane and models on the workers.
  {PROJECT}:node_topology_enabled: true

  # Models answer at this name, and Keycloak at auth.<domain>.
  {PROJECT}:domain: ai.example.com

  # The cluster. Unset, the one that kubectl would use.
  # kubernetes:context: production

  # Two or more free addresses on the nodes' network. Until you give some, the gateways answer
  # only inside the cluster. With a cloud load balancer, write `install: false` instead.
  # {PROJECT}:metallb:
  #   addresses: [192.0.2.240-192.0.2.250]

  {PROJECT}:topology:
    # Small GPU models share nodes, so that whole nodes stay free for large ones.
    pack_gpus: true
    # With soft, a pod prefers its nodes and goes elsewhere when they are full. Above 100 nodes, use
    # bounded. With strict, it waits for room. dedicated also keeps other people's pods off the workers.
    # enforcement: soft
    # The node label that names each node's rack. Replicas then prefer different racks.
    # rack_label: example.com/rack

  # Two replicas of each service, on different nodes.
  # {PROJECT}:high_availability: true

  # `pulumi destroy` is refused until `protect` is false and `pulumi up` has run.
  # {PROJECT}:postgresql:
  #   protect: true

  # Publish only the login and the models' API: no admin console, and no host for each model.
  {PROJECT}:keycloak:
    admin_console: false
  {PROJECT}:gateways:
    model_hosts: false

  {PROJECT}:models:
    - name: qwen
      model: Qwen/Qwen2.5-0.5B-Instruct
      cpu: 4
      memory: 12Gi
      gpus: 0
"""


def create(directory: Path, config: Mapping[str, Any] | None = None) -> list[str]:
    """Write the project and return its files' names. `config` replaces the commented example; its keys are bare."""
    from .settings.schema import stack_schema

    prefixed = {key if ":" in key else f"{PROJECT}:{key}": value for key, value in (config or {}).items()}
    files = {
        "Pulumi.yaml": _PROJECT,
        "Pulumi.dev.yaml": _STACK if config is None else yaml.safe_dump({"config": prefixed}),
        "__main__.py": _PROGRAM,
        "requirements.txt": _requirements(_own_requirement()),
        SCHEMA_FILE: json.dumps(stack_schema(), indent=2) + "\n",
    }
    if taken := [name for name in files if (directory / name).exists()]:
        raise UserError(f"{directory} already has {', '.join(taken)}. Name an empty folder, or a new one.")
    if not (directory / ".gitignore").exists():
        files[".gitignore"] = _IGNORED
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (directory / name).write_text(text)
    except OSError as error:
        raise UserError(f"Cannot write to {directory}: {error.strerror}. Name another folder.") from None
    return list(files)


def local_source() -> str | None:
    """The file:// URL from which this package was installed. No other machine has that path."""
    _, _, url = _own_requirement().partition(" @ ")
    return url if url.startswith(("file:", "git+file:")) else None


def vendor(directory: Path, source: str) -> Path:
    """Put a wheel of this package into the project, and make requirements.txt name it."""
    folder = directory / WHEEL_FOLDER
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"--wheel-dir={folder}", source]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError("pip could not make a wheel of it: " + done.stderr.strip().rpartition("\n")[2])
    wheel = max(folder.glob(f"{_PACKAGE.replace('-', '_')}-*.whl"), key=lambda path: path.stat().st_mtime)
    (directory / "requirements.txt").write_text(_requirements(f"./{WHEEL_FOLDER}/{wheel.name}"))
    return wheel.relative_to(directory)


def _requirements(own: str) -> str:
    return "".join(f"{line}\n" for line in (own, *TESTED))


def _own_requirement() -> str:
    """This package, from wherever pip took it: a commit, a wheel, a folder or an index."""
    installed = distribution(_PACKAGE)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{_PACKAGE} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"{_PACKAGE} @ {origin['url']}" if origin else f"{_PACKAGE}=={installed.version}"
