from datetime import UTC, datetime

import pytest

from ..harness import models, s3, users
from ..harness.platform import BASE, empty

# A backup fails if its pod is drained, so the daily one is not due before the run has ended.
BACKUP = {**s3.BACKUP, "schedule": f"0 {(datetime.now(UTC).hour - 1) % 24} * * *"}
CONFIG = {
    **BASE,
    "high_availability": True,
    "network_policies": True,
    "postgresql": {"backup": BACKUP},
    "models": [{**models.ROUTED, "replicas": 2}],
}


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    with s3.serving(), empty(tmp_path_factory.mktemp("platform")) as platform:
        platform.install(**CONFIG)
        yield platform


@pytest.fixture(scope="session")
def token(platform):
    return users.lasting_token(platform)
