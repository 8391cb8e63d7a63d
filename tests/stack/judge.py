"""Holds an `up` to its preview, by the API server's audit log."""

import json
import re
from contextlib import contextmanager

from node_topology.records.state import State
from node_topology.sandbox.control_plane import AUDIT_LOG

_USER = "pulumi"


class Judge:
    """From now on the project's commands act as a user of their own, which tells their deletes from controllers'."""

    def __init__(self, project):
        self._project = project
        self._log = project.sandbox.directory / "control-plane" / AUDIT_LOG
        config = json.loads(project.sandbox.kubeconfig.read_text())
        config["users"][0]["user"] |= {"as": _USER, "as-groups": ["system:masters"]}
        (kubeconfig := project.directory / "judged.kubeconfig").write_text(json.dumps(config))
        project.env["KUBECONFIG"] = str(kubeconfig)
        self.deletes = 0

    @contextmanager
    def previewed(self, *flags):
        """Previews with these flags. Whatever is deleted inside the block, that preview must have named."""
        start = self._log.stat().st_size
        done = self._project.pulumi("preview", "--json", *flags, check=False)
        preview = json.loads(done.stdout)
        said = preview["said"] = "\n".join(one["message"] for one in preview.get("diagnostics", ()))
        preview["refused"] = bool(done.returncode)
        assert not self._deleted(start), "the preview deleted something"
        exported = json.loads(self._project.pulumi("stack", "export").stdout)["deployment"]
        state = State([one for one in exported.get("resources", ()) if "id" in one])
        urns = {_identity(item): one["urn"] for item, one in state.objects.values()}
        yield preview

        steps = [one for one in preview.get("steps", ()) if one["op"] != "same"]
        going = {one["urn"] for one in steps if "delete" in one["op"] or "replace" in one["op"]}
        releases = [one.get("newState") or one["oldState"] for one in steps if ":Release::" in one["urn"]]
        for agent, (plural, namespace, name) in self._deleted(start):
            self.deletes += 1
            if urn := urns.get((plural, namespace, name)):
                named = urn in going
            elif agent.startswith("pulumi"):  # the provider's Helm, for a release's own objects and records
                named = any(namespace in ("", "kube-system", one["inputs"]["namespace"]) for one in releases)
            else:
                full_name = re.escape(f"{namespace}/{name}".lstrip("/"))
                named = re.search(rf"\w {full_name}: `pulumi up` deletes it", said)
            assert named, (
                f"{agent} deleted {plural} {namespace}/{name}, which the preview did not name:\n{said}"
            )

    def _deleted(self, start):
        events = map(json.loads, self._log.read_bytes()[start:].rpartition(b"\n")[0].splitlines())
        return [
            (
                one["userAgent"],
                tuple(one["objectRef"].get(key, "") for key in ("resource", "namespace", "name")),
            )
            for one in events
            if one.get("impersonatedUser", {}).get("username") == _USER
            and one["responseStatus"]["code"] < 300
        ]


def _identity(item):
    return item.kind.plural, item.namespace, item.name
