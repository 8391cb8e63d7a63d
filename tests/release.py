"""The earlier releases. Their files are kept as archives, since a shallow clone has no history.

To add one: git archive COMMIT components node_topology docs examples README.md 'Pulumi*.yaml' | xz -9e
"""

import shutil
from pathlib import Path

RELEASES = ("9ce3942", "54e21e4")


def unpack(folder: Path, release: str = RELEASES[0]) -> Path:
    """Its files, with the components where pip would install them."""
    archive = Path(__file__).with_name("releases") / f"{release}.tar.xz"
    shutil.unpack_archive(archive, folder)
    shutil.move(folder / "components", folder / "node_topology")
    return folder
