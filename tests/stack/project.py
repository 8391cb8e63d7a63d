"""A Pulumi project in a sandbox, driven through the real CLI as a user would."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import yaml

from node_topology import drift
from node_topology.catalog.recognise import identify
from node_topology.kube.objects import is_finished, labels_of, taints_of
from node_topology.scheduler.scheduling import node_affinity

ROOT = Path(__file__).resolve().parents[2]
GUARD = "destroy-guard-see-postgresql.protect"
HANG_SECONDS = 900  # only ends a hang


class Project:
    """A copy of the checkout's own program, or another `program`, with the stack `dev`."""

    def __init__(self, sandbox, cluster, directory, name=None, program=None):
        self.env = {}
        self.sandbox, self.cluster, self.directory = sandbox, cluster, directory
        if program:
            (directory / "Pulumi.yaml").write_text(yaml.safe_dump({"name": name, "runtime": "python"}))
            (directory / "__main__.py").write_text(program)
        else:
            shutil.copytree(ROOT / "components", directory / "components")
            for file in ("Pulumi.yaml", "__main__.py"):
                shutil.copy(ROOT / file, directory)
        self.pulumi("stack", "init", "dev")

    def configure(self, config):
        """Replace the stack's config."""
        path = self.directory / "Pulumi.dev.yaml"
        keys = {key if ":" in key else f"node-topology:{key}": value for key, value in config.items()}
        path.write_text(yaml.safe_dump({**yaml.safe_load(path.read_text()), "config": keys}))

    def pulumi(self, *arguments, **options):
        options = {"cwd": self.directory, "timeout": HANG_SECONDS, **options}
        options["env"] = {**self.env, **options.get("env", {})}
        done = self.sandbox.run("pulumi", "--non-interactive", *arguments, **options)
        done.text = done.stdout + done.stderr
        assert "Traceback" not in done.text, done.text
        return done

    def refused(self, *arguments, **options):
        done = self.pulumi(*arguments, check=False, **options)
        assert done.returncode, done.text
        return done.text

    def up(self, config=None, **env):
        """Its output, and what it did to each resource that it touched."""
        if config is not None:
            self.configure(config)
        log = self.directory / "events.json"
        done = self.pulumi(
            "up", "--yes", "--skip-preview", f"--event-log={log}", env={"PULUMI_DEBUG_COMMANDS": "1", **env}
        )
        done.steps = _begun(log.read_text())
        return done

    def killed_up(self, config, when, *, may_end=False):
        """Run `up` until `when(steps)` is true of the resources that it has begun to change, and kill it all."""
        self.configure(config)
        log = self.directory / "events.json"
        log.write_text("")
        command = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive", f"--event-log={log}"]
        env = {**self.sandbox.env(), **self.env, "PULUMI_DEBUG_COMMANDS": "1"}
        with subprocess.Popen(
            command, cwd=self.directory, env=env, stdout=subprocess.DEVNULL, start_new_session=True
        ) as up:
            try:
                deadline = time.monotonic() + HANG_SECONDS
                while not when(_begun(log.read_text().rpartition("\n")[0])):
                    if may_end and up.poll() == 0:
                        return
                    assert up.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                    time.sleep(0.05)
            finally:
                _kill_tree(up.pid)
        state = Path(env["PULUMI_BACKEND_URL"].removeprefix("file://"))
        for attributes in state.rglob("*.attrs"):  # as docs/recovery.md says
            if not attributes.stat().st_size:
                attributes.unlink()
        self.pulumi("cancel", "--yes")

    def faults(self):
        return [(one.fault, one.kind, one.name) for one in drift.faults(self.cluster)]

    def planned(self, **options):
        return _changes(json.loads(self.pulumi("preview", "--json", **options).stdout)["steps"])

    def outputs(self, *flags):
        return json.loads(self.pulumi("stack", "output", "--json", *flags).stdout)

    def nodes(self):
        return {node["metadata"]["name"]: node for node in self.cluster.items("/api/v1/nodes")}

    def classes(self):
        return {name: labels_of(node).get("workload-class") for name, node in self.nodes().items()}

    def taints(self):
        return {
            name: sorted(taint["key"] for taint in taints_of(node)) for name, node in self.nodes().items()
        }

    def pods(self, component=None):
        """The live pods of our components, each with its `identity`, `node` and `terms`."""
        found = []
        for pod in self.cluster.items("/api/v1/pods"):
            who = identify(pod)
            alive = not is_finished(pod) and "deletionTimestamp" not in pod["metadata"]
            if who and alive and component in (None, who.component):
                found.append(
                    {
                        **pod,
                        "identity": who,
                        "node": pod["spec"].get("nodeName"),
                        "terms": node_affinity(pod["spec"]),
                    }
                )
        return found

    def uids(self, *paths):
        return {
            one["metadata"]["uid"] for path in paths for one in self.cluster.items(path, metadata_only=True)
        }

    def lasting(self):
        """What no change of config may delete or replace."""
        paths = [
            "/api/v1/namespaces",
            "/api/v1/persistentvolumeclaims",
            "/apis/postgresql.cnpg.io/v1/clusters",
        ]
        secret = self.cluster.get("/api/v1/namespaces/keycloak/secrets/keycloak-credentials")
        return self.uids(*paths, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions") | set(
            secret["data"].values()
        )


def contents(cluster):
    """The version of everything that an install would write first."""
    kinds = ("nodes", "namespaces", "configmaps", "secrets", "services")
    paths = [
        *(f"/api/v1/{kind}" for kind in kinds),
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    ]
    found = [one["metadata"] for path in paths for one in cluster.items(path, metadata_only=True)]
    return {one["uid"]: one["resourceVersion"] for one in found if one["name"] not in _SELF_WRITTEN}


_SELF_WRITTEN = (
    "kube-root-ca.crt",
    "extension-apiserver-authentication",
    "kube-apiserver-legacy-service-account-token-tracking",
)


def _kill_tree(pid):
    """Pulumi starts each plugin in a process group of its own."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
        table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        for child, parent in (map(int, line.split()) for line in table.splitlines()):
            if parent == pid:
                _kill_tree(child)
        os.kill(pid, signal.SIGKILL)


def _begun(log):
    events = (json.loads(line) for line in log.splitlines() if '"resourcePreEvent"' in line)
    return _changes(event["resourcePreEvent"]["metadata"] for event in events if "resourcePreEvent" in event)


def _changes(steps):
    found = {}
    for step in steps:
        if step["op"] != "same":
            found.setdefault(step["urn"].rpartition("::")[2], []).append(step["op"])
    return found
