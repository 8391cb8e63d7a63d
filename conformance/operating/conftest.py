"""One cluster for the scenario. Its files run in the order of their numbers, and the last turns everything off."""

import os
from pathlib import Path

import pytest

from ..harness import s3
from . import scenario


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    if not os.environ.get("CHARTS"):
        pytest.fail("Run the scenario with `make conformance ONLY=operating`.")
    with (
        s3.serving(scenario.BUCKET),
        scenario.running(tmp_path_factory.mktemp("real"), Path(os.environ["CHARTS"])) as started,
    ):
        started.stack.up(**scenario.ON)
        yield started
