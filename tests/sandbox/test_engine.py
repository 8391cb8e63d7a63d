"""The real engine and kubernetes provider, and the command plugin, as a program meets them."""

import json
import sys

import pytest

pytestmark = pytest.mark.sandbox

PROGRAM = """
import os, sys
import pulumi, pulumi_command as command, pulumi_kubernetes as k8s

k8s.core.v1.ConfigMap("map", metadata={"name": "from-pulumi"})
ran = command.local.Command(
    "script",
    create='echo "create $WORD" >> ran; echo "$TOKEN"; test "$WORD" != bad',
    update='echo "update $WORD" >> ran; echo "$TOKEN"; test "$WORD" != bad || { echo no good >&2; exit 3; }',
    delete="echo delete >> ran",
    environment={"WORD": os.environ["WORD"], "TOKEN": pulumi.Output.secret("hunter" + "2")},
    triggers=[os.environ["TRIGGER"]],
    logging=command.local.Logging.NONE,
    add_previous_output_in_env=False,
)
pulumi.export("stdout", ran.stdout)
pulumi.export("python", sys.prefix)
"""


def test_a_program_runs_through_its_whole_life(sandbox, tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: trial\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    ran = tmp_path / "ran"

    def pulumi(*words, word="a", trigger="1", check=True):
        env = {"WORD": word, "TRIGGER": trigger}
        return sandbox.run("pulumi", *words, cwd=tmp_path, env=env, check=check)

    def up(**options):
        return pulumi("up", "--yes", "--skip-preview", **options)

    pulumi("stack", "init", "dev")
    preview = pulumi("preview", "--diff")
    assert not ran.exists()
    assert "warning" not in preview.stdout + preview.stderr

    assert "hunter2" not in preview.stdout + up().stdout
    assert not any(b"hunter2" in file.read_bytes() for file in sandbox.directory.glob("state/**/*.json"))
    outputs = json.loads(pulumi("stack", "output", "--json", "--show-secrets").stdout)
    assert outputs == {"stdout": "hunter2", "python": sys.prefix}
    with sandbox.cluster() as cluster:
        assert cluster.find("/api/v1/namespaces/default/configmaps/from-pulumi")

    pulumi("preview", "--expect-no-changes")
    up(word="b")
    up(word="b", trigger="2")
    failed = up(word="bad", trigger="2", check=False)
    assert failed.returncode and "exit status 3" in failed.stdout and "no good" in failed.stdout
    assert ran.read_text().splitlines() == ["create a", "update b", "create b", "delete", "update bad"]
