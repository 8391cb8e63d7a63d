"""The dynamic providers: the few steps that no Kubernetes resource can express.

Pulumi's state names each by this module's installed path and the constant at the end, and holds its inputs.
All three are a stored format: a later release must still accept them.
"""

import json
import os
import pkgutil
import secrets
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pulumi
from pulumi import dynamic

from node_topology import pulumi_cli
from node_topology.errors import UserError
from node_topology.kube.cluster import Cluster, Target
from node_topology.names import Json
from node_topology.nodes import labelling, published
from node_topology.nodes.published import PublishedPolicy
from node_topology.records import installation
from node_topology.records.installation import Record
from node_topology.records.inventory import Item
from node_topology.recovery import backups, destroy, removal, steps
from node_topology.recovery.changes import Changes

TO_DO = "changes"
"""The input that says what this run found amiss. It is never compared: any content means an update."""


def to_do(found: Json) -> pulumi.Output[Json]:
    """As a secret. Otherwise the next diff would show each entry as removed, which reads as an uninstall."""
    return pulumi.Output.secret(found)


class _Provider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Callable[[str], Any], tuple[str]]:
        # A reference in place of pickled code: the same on every machine, and always the installed version.
        return pkgutil.resolve_name, (f"node_topology.components.providers:{self._name}",)

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        sys.tracebacklimit = 0  # Pulumi prints a provider's exception whole, and ours are meant for users


class _ClusterStep(_Provider):
    """Does its work on create and on update alike, so an interrupted run can simply be repeated."""

    _uncompared: tuple[str, ...] = (TO_DO, "work", "__provider")

    def run(self, cluster: Cluster, props: Json) -> Json | None:
        """Returns any outputs besides its inputs."""
        raise NotImplementedError

    def diff(self, _id: str, _olds: Json, _news: Json) -> dynamic.DiffResult:
        keys = (_olds.keys() | _news.keys()).difference(self._uncompared)
        return dynamic.DiffResult(bool(_news.get(TO_DO)) or any(_olds.get(k) != _news.get(k) for k in keys))

    def create(self, props: Json) -> dynamic.CreateResult:
        return dynamic.CreateResult(self._name.lower(), self.update("", {}, props).outs)

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        with _connect(_news) as cluster:
            outputs = self.run(cluster, _news) or {}
        return dynamic.UpdateResult({k: v for k, v in _news.items() if k not in (TO_DO, "work")} | outputs)


class _NodeMarks(_ClusterStep):
    """The platform's has no `owner`. Any other leaves the nodes alone while another stack labels them."""

    def run(self, cluster: Cluster, props: Json) -> None:
        if props.get("owner") and installation.other_labeller(cluster, [props["owner"]]):
            return
        policy = PublishedPolicy.from_text(props["policy"])
        labelling.apply(cluster, policy, props["marks"], props["step"])
        if props["step"] != "close":
            cluster.apply(published.PATH, policy.config_map(props.get("owner")))

    def delete(self, _id: str, _props: Json) -> None:
        if _props["step"] == "close":
            return
        alone = _props.get("owner") or _props["step"] == "both"  # older states have no owner
        with _connect(_props) as cluster:
            if not (alone and installation.other_labeller(cluster, [_props.get("owner")])):
                labelling.apply(cluster, PublishedPolicy(enabled=False), {}, "both")
                cluster.delete(published.PATH)


class _Ready(_ClusterStep):
    def run(self, cluster: Cluster, props: Json) -> None:
        from node_topology.readiness.waiting import Awaited, Waiter  # it loads the settings, which is slow

        if failures := Waiter(cluster).wait([Awaited.from_text(props["awaited"])]).failures:
            raise UserError(failures[0])


class _Rollout(_ClusterStep):
    def run(self, cluster: Cluster, props: Json) -> None:
        from node_topology.readiness import rollouts, waiting  # they load the settings, which is slow

        rollouts.stop_first(cluster, waiting.Awaited.from_text(props["awaited"]))


class _Begin(_ClusterStep):
    """First in every `up` and last in `destroy`."""

    _uncompared = (*_ClusterStep._uncompared, "run")

    def check(self, _olds: Json, _news: Json) -> dynamic.CheckResult:
        old, failures = _target(_olds), []
        moved = old.kubeconfig and not old.inline and old.kubeconfig != _target(_news).kubeconfig
        if moved and not os.path.exists(os.path.expanduser(old.kubeconfig or "")):
            failures.append(
                f"The last `up` used the kubeconfig {old.kubeconfig}, which is gone. The Kubernetes provider reads it "
                "once more to compare it with the new one. Copy the new file to that path for one `pulumi up`."
            )
        return dynamic.CheckResult(_news, [dynamic.CheckFailure("", reason) for reason in failures])

    def run(self, cluster: Cluster, props: Json) -> Json:
        work, record = props["work"], Record.read(cluster)
        replace(record, stack=props["stack"], services=(*record.services, *props["services"])).write(cluster)
        removal.wait_for_namespaces(cluster, props["namespaces"])
        installation.create_namespaces(cluster, props["namespaces"])
        # Before the inventory forgets what a killed run made.
        Changes.from_text(work["changes"]).make(cluster)
        creates = list(map(Item.from_json, work["creates"]))
        return {"run": steps.begin(cluster, creates, int(work["last_run"]), adopting=work["adopting"])}

    def delete(self, _id: str, _props: Json) -> None:
        with _connect(_props) as cluster:
            destroy.finish(cluster)


class _Finish(_ClusterStep):
    """Last in every `up`, and so first in `destroy`, which does not run the program."""

    def run(self, cluster: Cluster, props: Json) -> None:
        work, services = props["work"], tuple(props["services"])
        Changes.from_text(work["changes"]).make(cluster)
        objects = [Item.from_json(json.loads(text)) for text in props["applied"]]
        run = None if work["targeted"] else int(props["run"])
        steps.finish(cluster, objects, props["revisions"], props[TO_DO].get("leave", []), run)
        if run:
            Record(props["stack"], services, services, props["fingerprint"]).write(cluster)
        if props[TO_DO].get("back up"):
            backups.prove(cluster)

    def delete(self, _id: str, _props: Json) -> None:
        with _connect(_props) as cluster:
            # The rest of the destroy goes by the stored kubeconfig, but the config may name another by now.
            done = pulumi_cli.run("config", "--json", "--show-secrets", stack=_stack(_props))
            config = {} if done.returncode else json.loads(done.stdout)
            now = {key: config.get(f"kubernetes:{key}", {}).get("value") for key in ("kubeconfig", "context")}
            if not done.returncode and _target(now) != _target(_props):
                _connect(_props | now).close()
            destroy.prepare(cluster, _stack(_props))
            replace(Record.read(cluster), finished=(), fingerprint="").write(cluster)


class _Cleanup(_ClusterStep):
    """Stands where `destroy` must pass also if the `up` before it never reached its last step."""

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_news)

    def delete(self, _id: str, _props: Json) -> None:
        with _connect(_props) as cluster:
            if not Record.read(cluster).finished:  # else this is no destroy, which clears that first
                destroy.prepare(cluster, _stack(_props))


class _Password(_Provider):
    def diff(self, _id: str, _olds: Json, _news: Json) -> dynamic.DiffResult:
        return dynamic.DiffResult(_news.get("given", _olds["value"]) != _olds["value"])

    def create(self, props: Json) -> dynamic.CreateResult:
        value = props.get("given") or props.get("in_use") or secrets.token_hex(24)
        return dynamic.CreateResult("password", {"value": value})

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult({"value": _news.get("given") or _olds["value"]})


def _stack(props: Json) -> str:
    return str(props.get("full_stack") or props["stack"])


def _target(props: Json) -> Target:
    return Target(props.get("kubeconfig") or None, props.get("context") or None)


def _connect(props: Json) -> Cluster:
    """The cluster that the inputs name, provided that it is the one that the resource was made on."""
    cluster = Cluster(_target(props))
    try:
        if (expected := props.get("cluster_id")) and (found := installation.identity(cluster)) != expected:
            raise installation.wrong_cluster(expected, found)
    except BaseException:
        cluster.close()
        raise
    return cluster


NODE_MARKS = _NodeMarks("NODE_MARKS")
BEGIN = _Begin("BEGIN")
FINISH = _Finish("FINISH")
CLEANUP = _Cleanup("CLEANUP")
READY = _Ready("READY")
ROLLOUT = _Rollout("ROLLOUT")
PASSWORD = _Password("PASSWORD")


class NodeMarks(dynamic.Resource, module="node-topology", name="NodeMarks"):
    """The labels and taints of all nodes, as one resource."""


class Checkpoint(dynamic.Resource, module="node-topology", name="Checkpoint"):
    """The beginning or the end of an install, or a point between them."""


class Readiness(dynamic.Resource, module="node-topology", name="Readiness"):
    """It exists once a model's pods are ready, or a Job has succeeded."""


class Rollout(dynamic.Resource, module="node-topology", name="Rollout"):
    """Patches the Deployments that KServe makes for a model, so that an old pod stops before a new one starts."""


class Password(dynamic.Resource, module="node-topology", name="Password"):
    """Made once and kept in the state, unless `given` says what it is. A new state starts from `in_use`."""

    value: pulumi.Output[str]

    def __init__(
        self, name: str, opts: pulumi.ResourceOptions, given: str | None = None, *, in_use: str | None = None
    ) -> None:
        options = opts.merge(pulumi.ResourceOptions(additional_secret_outputs=["value"]))
        known = {
            key: text and pulumi.Output.secret(text) for key, text in (("given", given), ("in_use", in_use))
        }
        super().__init__(PASSWORD, name, {**known, "value": None}, options)
        # An `up --target` that skips its creation gives None. Pulumi then writes nothing that depends on it.
        self.value = self.value.apply(lambda value: value or secrets.token_hex(24))
