"""The images of a user's own chart, from what Helm renders of it."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

from ..errors import UserError
from ..settings import UserChart


def images(chart: UserChart, project: Path) -> set[str]:
    options = {"version": chart.version, "repo": chart.repo, "namespace": chart.namespace or chart.name}
    command = [
        "helm",
        "template",
        "--skip-tests",
        "--values=-",
        *(f"--{k}={v}" for k, v in options.items() if v),
    ]
    try:
        done = subprocess.run(
            [*command, "--", chart.name, os.path.expanduser(chart.chart)],
            input=json.dumps(chart.values),
            cwd=project,
            capture_output=True,
            text=True,
            timeout=300,
            check=True,
        )
    except FileNotFoundError:
        raise UserError("helm is not on PATH.") from None
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        raise UserError(f"Helm says: {str(error.stderr or 'no answer').strip()}") from None
    return set(_within(list(yaml.load_all(done.stdout, yaml.BaseLoader))))


def _within(value: object) -> Iterator[str]:
    if isinstance(value, dict) and value.get("kind") != "CustomResourceDefinition":
        if isinstance(image := value.get("image"), str) and image:
            yield image
        value = list(value.values())
    for entry in value if isinstance(value, list) else ():
        yield from _within(entry)
