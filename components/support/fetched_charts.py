"""Keeps the platform's charts in the project. Given an address, the provider would download each in every run."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from node_topology import helm_cli
from node_topology.catalog import CHARTS
from node_topology.catalog.entry import Chart
from node_topology.errors import Problem, ProblemsError, UserError
from node_topology.settings import Settings

from .values import locate


def fetch(settings: Settings, folder: Path) -> None:
    """Unpacks each chart that the stack installs under its own name, unless the folder has it from that source."""
    charts = [chart for chart in CHARTS if chart.service in settings.installs]
    with ThreadPoolExecutor(4) as pool:
        problems = [
            problem for problem in pool.map(lambda chart: _pull(chart, settings, folder), charts) if problem
        ]
    if problems:
        raise ProblemsError(problems)


def _pull(chart: Chart, settings: Settings, folder: Path) -> Problem | None:
    reference, repository, version = locate(chart, settings.charts, settings.services[chart.service].version)
    arguments = [f"--version={version}", *([f"--repo={repository}"] if repository else []), "--", reference]
    target, origin = folder / chart.name, folder / f"{chart.name}.origin"
    if target.is_dir() and origin.is_file() and origin.read_text() == " ".join(arguments):
        return None
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            helm_cli.output("pull", "--untar", f"--untardir={scratch}", *arguments)
        except UserError as said:
            fix = "Check the version and that this machine reaches that address, or set it to a mirror."
            return Problem(
                "charts.registry", f"the chart {chart.name} {version} could not be downloaded: {said}", fix
            )
        origin.unlink(missing_ok=True)
        shutil.rmtree(target, ignore_errors=True)
        Path(scratch, chart.name).rename(target)
    origin.write_text(" ".join(arguments))
    return None
