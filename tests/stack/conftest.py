from contextlib import ExitStack

import pytest

from tests.stack.project import Project


@pytest.fixture(scope="module")
def new_project(start_module_sandbox, tmp_path_factory):
    """Starts a sandbox with the given options, and a project in it, for the whole module."""
    with ExitStack() as stack:

        def make(**options):
            sandbox = start_module_sandbox(**options)
            return Project(
                sandbox, stack.enter_context(sandbox.cluster()), tmp_path_factory.mktemp("project")
            )

        yield make
