"""One cluster for the scenario. Each file says which models it needs, so each can also be run alone."""

import os
from pathlib import Path

import pytest

from .platform import CONFIG, running


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    if not os.environ.get("CHARTS"):
        pytest.fail("Run the scenario with `make conformance ONLY=serving`.")
    with running(tmp_path_factory.mktemp("real"), Path(os.environ["CHARTS"]), CONFIG) as started:
        yield started
