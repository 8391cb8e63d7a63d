"""The platform, once everything has been turned on in place. The last file turns it all off again."""

import pytest

from ..harness import s3, users
from ..harness.platform import empty
from . import scenario


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    with s3.serving(), empty(tmp_path_factory.mktemp("platform")) as platform:
        platform.install(**scenario.OFF)
        users.add(platform, users.USER)
        platform.stack.up(**scenario.ON)
        yield platform
