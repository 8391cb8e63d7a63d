import pytest

from conformance.harness.hub import Hub
from tests.serving.sized import REPOSITORIES, write


@pytest.fixture(scope="session")
def served_hub(tmp_path_factory):
    folders = {name: write(tmp_path_factory.mktemp("model"), files) for name, files in REPOSITORIES.items()}
    with Hub(folders, {"o/gated": "good"}).serving() as hub:
        yield hub


@pytest.fixture
def hub(served_hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", served_hub.url)
    served_hub.requests.clear()
    return served_hub
