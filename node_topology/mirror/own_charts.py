"""The images of a user's own chart, from what Helm renders of it."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from .. import helm_cli
from ..errors import UserError
from ..settings import UserChart

# A full image name, as an operator is given it in an argument or a variable.
_IMAGE_NAME = re.compile(r"(?:^|=)((?:[a-z0-9-]+\.)+[a-z]+(?::\d+)?/[\w./-]+[:@][\w.:@-]+)$")


def images(chart: UserChart, project: Path) -> set[str]:
    options = {"version": chart.version, "repo": chart.repo, "namespace": chart.namespace or chart.name}
    words = ["template", "--skip-tests", "--values=-", *(f"--{k}={v}" for k, v in options.items() if v)]
    words += ["--", chart.name, os.path.expanduser(chart.chart)]
    rendered = helm_cli.output(*words, stdin=json.dumps(chart.values), directory=project)
    return set(_within(list(yaml.load_all(rendered, yaml.BaseLoader))))


def _within(value: object) -> Iterator[str]:
    if isinstance(value, dict) and value.get("kind") != "CustomResourceDefinition":
        if isinstance(value.get("image"), dict) and "reference" not in value["image"]:
            raise UserError("One of its resources has `image` as a map, such as a repository and a tag.")
        for image in (value.get("image"), value.get("imageName")):
            if name := image.get("reference") if isinstance(image, dict) else image:  # a volume's is a map
                yield str(name)
        value = list(value.values())
    if isinstance(value, str) and len(value) < 500:
        yield from _IMAGE_NAME.findall(value)
    for entry in value if isinstance(value, list) else ():
        yield from _within(entry)
