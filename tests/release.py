"""The last release, from git's history."""

import shutil
import subprocess
from pathlib import Path

import pytest

RELEASE = "9ce3942"


def unpack(folder: Path) -> Path:
    """Its files, with the components where pip would install them."""
    archive = subprocess.run(
        ["git", "-C", Path(__file__).parents[1], "archive", RELEASE], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}: run `git fetch --unshallow`")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    shutil.move(folder / "components", folder / "node_topology")
    return folder
