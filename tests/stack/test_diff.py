"""`node-topology diff` on the real engine, whose preview must show it the unchanged resources too."""

import json

import pytest

from tests.reference import BASE, QWEN, SMOL

pytestmark = pytest.mark.sandbox

TOKEN = "hf_a_gated_models_token"


def test_it_names_the_models_and_clients_that_change_and_shows_no_secret(new_project):
    def diff(*flags):
        return project.sandbox.run("node-topology", "diff", *flags, cwd=project.directory, check=False)

    project = new_project()
    search = {"name": "search", "models": ["qwen"], "tokens_per_hour": 1000}
    qwen = {**QWEN, "served_name": "chat", "rollout": "stop-first"}
    project.up({**BASE, "models": [qwen, SMOL], "clients": [search, {"name": "assistant"}]})
    done = diff()
    assert done.returncode == 0, done.stdout + done.stderr
    assert not {"Downtime", "Models", "Clients"} & set(done.stdout.splitlines())

    clients = [{**search, "tokens_per_hour": 5000, "secret_version": 2}, {"name": "assistant"}]
    project.configure({**BASE, "models": [{**qwen, "model": "a/b"}], "clients": clients})
    project.pulumi("config", "set", "--secret", "--path", "models[0].hf_token", TOKEN)
    done = diff("--output=json")
    assert done.returncode == 1 and TOKEN not in done.stdout, done.stderr
    found = json.loads(done.stdout)
    removed, stopped = found["downtime"]
    assert '"smol" will fail' in removed and "qwen is down" in stopped
    changed, gone = found["models"]
    assert (changed["old"]["source"], changed["new"]["source"]) == (f"hf://{QWEN['model']}", "hf://a/b")
    assert (gone["change"], gone["old"]["source"]) == ("remove", f"hf://{SMOL['model']}")
    assistant, search = found["clients"]
    assert (assistant["old"]["models"], assistant["new"]["models"]) == (["chat", "smol"], ["chat"])
    assert search["old"] == {
        "name": "search",
        "models": ["chat"],
        "tokens_per_hour": 1000,
        "secret_version": 1,
        **dict.fromkeys(("tokens_per_day", "requests_per_minute", "group")),
        "key_versions": [],
    }
    assert search["new"] == {**search["old"], "tokens_per_hour": 5000, "secret_version": 2}
