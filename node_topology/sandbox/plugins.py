"""Pulumi's two provider plugins: downloaded where that works, else built or stood in for."""

import shlex
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

from . import cache, programs

_BUILT_VERSION = "4.25.0"
_MODULE = "github.com/pulumi/pulumi-kubernetes/provider/v4"
_MODULE_VERSION = "v4.0.0-20260115033456-f47bc2d6f199"  # the commit of that release
_MAIN = f"""package main

import "{_MODULE}/pkg/provider"

func main() {{ provider.Serve("kubernetes", "{_BUILT_VERSION}", []byte("{{}}"), []byte("{{}}")) }}
"""


def install(home: Path, *, offline: bool) -> list[str]:
    """Put both plugins in a Pulumi home, at their SDKs' versions. Returns a note for each substitute."""
    notes = []
    for name, substitute in (("kubernetes", _build_kubernetes), ("command", _stand_in_for_command)):
        version = metadata.version(f"pulumi-{name}")
        relative = Path("plugins", f"resource-{name}-v{version}", f"pulumi-resource-{name}")
        target = home / relative
        target.parent.mkdir(parents=True)
        entry = f"plugins/{name}-{version}"
        if downloaded := cache.optional(entry, partial(_download, name, version), offline=offline):
            target.symlink_to(downloaded / relative)
        else:
            notes.append(substitute(target, version))
    return notes


def _download(name: str, version: str, home: Path) -> None:
    cache.step(
        f"Downloading Pulumi's {name} plugin, once",
        [programs.find("pulumi"), "plugin", "install", "resource", name, version],
        fix="",
        env={"PULUMI_HOME": str(home), "PULUMI_SKIP_UPDATE_CHECK": "true"},
        timeout=300,
    )


def _build_kubernetes(target: Path, version: str) -> str:
    built = programs.go_build(
        target.name,
        _MODULE,
        _MODULE_VERSION,
        main=_MAIN,
        ldflags=[f"-X {_MODULE}/pkg/version.Version={_BUILT_VERSION}"],
        minutes=8,
    )
    target.symlink_to(built)
    older = "" if version == _BUILT_VERSION else f", which is older than the SDK's {version}"
    return f"Kubernetes provider: the real {_BUILT_VERSION}, built from source{older}"


def _stand_in_for_command(target: Path, version: str) -> str:
    command = shlex.join([sys.executable, "-m", f"{__package__}.command_plugin", version])
    target.write_text(f"#!/bin/sh\nexec {command}\n")
    target.chmod(0o755)
    return "Command provider: a stand-in that runs the command"
