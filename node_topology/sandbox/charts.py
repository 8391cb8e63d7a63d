"""Which charts a sandbox installs: the user's, the real ones if they can be had, else the stand-ins."""

import hashlib
import json
import shutil
from pathlib import Path

import yaml

from ..catalog import versions
from ..errors import UserError
from . import cache, programs

_SOURCES = Path(__file__).parent / "standins" / "charts"
_PINS = repr([(chart.name, chart.version) for chart in versions.CHARTS]).encode()


def checked(folder: Path) -> Path:
    if not any((folder / chart.name / "Chart.yaml").is_file() for chart in versions.CHARTS):
        raise UserError(
            f"{folder} holds none of the platform's charts. Give a folder of unpacked charts, each under "
            "its own name, such as cert-manager/Chart.yaml."
        )
    return folder.resolve()


def best(*, offline: bool) -> Path:
    return cache.optional(f"charts/real-{_short(_PINS)}", _pull, offline=offline) or stand_ins()


def stand_ins() -> Path:
    """The stand-in charts, unpacked. Each is one template, its default values and the shared helpers."""
    sources = b"".join(path.read_bytes() for path in sorted(_SOURCES.iterdir()))
    return cache.entry(f"charts/stand-ins-{_short(_PINS + sources)}", _assemble)


def describe(folder: Path) -> str:
    if folder.resolve().parent != (cache.root() / "charts").resolve():
        return f"Charts: those in {folder}"
    return "Charts: stand-ins" if are_stand_ins(folder) else "Charts: the real ones"


def are_stand_ins(folder: Path) -> bool:
    return folder.resolve().parent == (cache.root() / "charts").resolve() and folder.name.startswith(
        "stand-ins"
    )


def _assemble(folder: Path) -> None:
    values = yaml.safe_load((_SOURCES / "values.yaml").read_text())
    for chart in versions.CHARTS:
        templates = folder / chart.name / "templates"
        templates.mkdir(parents=True)
        for source in ("_helpers.tpl", f"{chart.name}.yaml"):
            shutil.copyfile(_SOURCES / source, templates / source)
        about = {"apiVersion": "v2", "name": chart.name, "version": chart.version, "description": "Stand-in"}
        (folder / chart.name / "Chart.yaml").write_text(json.dumps(about))
        (folder / chart.name / "values.yaml").write_text(json.dumps(values.get(chart.name, {})))


def _pull(folder: Path) -> None:
    helm = programs.find("helm")
    private = {f"HELM_{part}_HOME": str(folder / ".helm") for part in ("CACHE", "CONFIG", "DATA")}
    folder.mkdir()
    for chart in versions.CHARTS:
        oci = chart.source.startswith("oci://")
        where = [f"{chart.source}/{chart.name}"] if oci else [chart.name, "--repo", chart.source]
        cache.step(
            f"Downloading the chart {chart.name} {chart.version}, once",
            [helm, "pull", *where, "--version", chart.version, "--untar", "--untardir", folder],
            fix="",
            env=private,
            timeout=90,
        )
    shutil.rmtree(folder / ".helm", ignore_errors=True)


def _short(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
