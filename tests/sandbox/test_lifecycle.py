"""However a sandbox ends, its processes go, and nobody else's."""

import fcntl
import json
import os
import signal
import subprocess
import sys

import pytest

from node_topology.errors import UserError
from node_topology.sandbox import Sandbox, session, shapes
from node_topology.sandbox.folder import Folder

COMMAND = [sys.executable, "-m", "node_topology", "sandbox"]


def sandbox_command(verb, directory, *words):
    return subprocess.run([*COMMAND, verb, "--dir", directory, *words], capture_output=True, text=True)


@pytest.mark.sandbox
def test_up_exec_down(tmp_path):
    box, saved = tmp_path / "a box", tmp_path / "nodes.json"
    saved.write_text(json.dumps({"kind": "List", "items": shapes.SHAPES["kubeadm-small"]}))
    try:
        started = sandbox_command("up", box, "--nodes", saved, "--offline")
        assert "3 nodes" in started.stdout and "Stand-ins: kubelet" in started.stdout, started.stderr
        assert "already running" in sandbox_command("up", box, "--offline").stderr
        nodes = sandbox_command("exec", box, "--", "kubectl", "get", "nodes", "-o", "name")
        assert nodes.stdout.split() == ["node/cp-1", "node/worker-1", "node/worker-2"]
        assert sandbox_command("exec", box, "sh", "-c", "exit 7").returncode == 7
        assert "Cannot run 'no-such-program'" in sandbox_command("exec", box, "no-such-program").stderr
        (box / "mine.txt").write_text("kept")
        lock = (box / "sandbox.lock").open()
    finally:
        assert sandbox_command("down", box).returncode == 0
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # each of its processes held this
    assert [path.name for path in box.iterdir()] == ["mine.txt"]


@pytest.mark.sandbox
def test_ctrl_c_during_the_start_leaves_nothing(tmp_path, eventually):
    box = tmp_path / "box"
    with subprocess.Popen(
        [*COMMAND, "up", "--dir", box, "--offline"], stderr=subprocess.PIPE, text=True
    ) as up:
        eventually((box / "logs" / "kube-apiserver.log").exists)
        up.send_signal(signal.SIGINT)
        assert "Traceback" not in up.stderr.read()
    assert not box.exists()


@pytest.mark.sandbox
def test_a_failed_start_says_why_and_leaves_nothing(tmp_path):
    with pytest.raises(UserError, match=r"refuses a node.*Not_A_Name"):
        Sandbox.start(tmp_path / "box", nodes=[shapes.node("Not_A_Name")], bare=True)
    assert not (tmp_path / "box").exists()


@pytest.mark.sandbox
def test_it_ends_with_a_caller_that_is_killed(tmp_path, eventually):
    start = "import os, sys, node_topology.sandbox as s; b = s.Sandbox.start(sys.argv[1], bare=True)"
    killed = subprocess.run([sys.executable, "-c", f"{start}; os.kill(os.getpid(), 9)", tmp_path])
    assert killed.returncode == -signal.SIGKILL
    eventually(lambda: not Folder(tmp_path).running())


def test_a_stale_record_never_ends_the_process_that_has_its_id_now(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        (tmp_path / "sandbox.lock").write_text(str(bystander.pid))
        Folder(tmp_path).remove()
        assert not tmp_path.exists()
    assert bystander.returncode == 0


def test_a_command_that_is_given_up_takes_its_children_along():
    child = "import os, time; os.setpgid(0, 0); print('started', flush=True); time.sleep(600)"
    reading, writing = os.pipe()
    with os.fdopen(reading) as output:
        with session.running(["sh", "-c", '"$0" -c "$1"; true', sys.executable, child], stdout=writing):
            os.close(writing)
            assert output.readline() == "started\n"
        assert output.read() == ""  # the end comes only when no process holds the pipe
