"""What the components share: a type token, and children that are Kubernetes objects or Helm releases."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import pulumi
from pulumi_kubernetes import Provider
from pulumi_kubernetes.helm.v3 import Release, RepositoryOptsArgs

from node_topology import catalog
from node_topology.catalog.versions import Chart
from node_topology.kube.kinds import AI_ROUTE, JOB
from node_topology.kube.objects import pruned
from node_topology.names import PROJECT, Json
from node_topology.policy import TopologyPolicy
from node_topology.readiness.waiting import Awaited
from node_topology.records.inventory import Item
from node_topology.settings import Charts, ClusterSettings, Images, Service
from node_topology.settings.base import SecretText
from node_topology.workloads import Workload

from .. import providers
from ..providers import Readiness
from . import connection
from .tracking import WAIT_FOR, Tracker
from .values import locate, without_removed

After = Sequence[pulumi.Resource | None]
READY = "condition=Ready"
ACCEPTED = "condition=Accepted"
DELETE_IN_BACKGROUND = {"pulumi.com/deletionPropagationPolicy": "background"}
_HELM_SECONDS = 600
_PROVIDER_VERSION = version("pulumi-kubernetes")
_BUILT_IN_NAMESPACES = ("", "default", "kube-system")

# One fixed field manager: an object that a killed `up` created is then still ours in the next one.
_APPLY = {"pulumi.com/patchFieldManager": PROJECT, "pulumi.com/patchForce": "true"}


@dataclass(frozen=True, kw_only=True)
class Args:
    policy: TopologyPolicy
    charts: Charts = field(default_factory=Charts)
    images: Images = field(default_factory=Images)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)


@dataclass(frozen=True, kw_only=True)
class ServiceArgs(Args):
    settings: Service = field(default_factory=Service)


def known_after(resource: pulumi.CustomResource | None, value: str) -> pulumi.Output[str]:
    """`value`, as an output that makes whatever uses it wait for the resource."""
    return resource.id.apply(lambda _: value) if resource else pulumi.Output.from_input(value)


def waiting_for(after: After, **options: Any) -> pulumi.ResourceOptions:
    return pulumi.ResourceOptions(depends_on=[one for one in after if one is not None], **options)


def _concealed(values: Any) -> Any:
    """Helm values in which each secret of the config is a Pulumi secret."""
    if isinstance(values, dict):
        return {key: _concealed(entry) for key, entry in values.items()}
    if isinstance(values, list):
        return [_concealed(entry) for entry in values]
    return pulumi.Output.secret(str(values)) if isinstance(values, SecretText) else values


class PlatformProvider(Provider):
    """The platform's Kubernetes provider. Drift is repaired in every component that uses it."""

    tracker: Tracker | None = None
    planned = True
    """Whether preflight has checked what is being registered. It knows nothing of what a user's function adds."""


class Component(pulumi.ComponentResource):
    """Its type token is `node-topology:index:<Class>`, and its children are named `<name>-<role>`."""

    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"{PROJECT}:index:{kind}", name, None, opts)
        self._prefix = name
        self._kubernetes = self.get_provider("kubernetes:core/v1:Namespace")
        platform = self._kubernetes if isinstance(self._kubernetes, PlatformProvider) else None
        self._tracker = platform.tracker if platform else None
        self._planned = bool(platform and platform.planned)
        parent, key = opts and opts.parent, name.replace("-", "_")
        self._service: str = key if key in catalog.SERVICES else getattr(parent, "_service", name)
        self._namespaces: dict[str, pulumi.Resource] = {}
        self._pull_secrets: dict[str, pulumi.Resource] = {}

    def _namespace(self, name: str) -> pulumi.Resource | None:
        """Creates the namespace unless it exists, and never deletes it.

        A patch claims only the fields that it sets, so any number of components and stacks can share one.
        """
        if name in _BUILT_IN_NAMESPACES or (
            self._planned and self._tracker and name in self._tracker.namespaces
        ):
            return None
        if name not in self._namespaces:
            metadata = pruned({"name": name, "labels": catalog.namespace_labels(name)})
            self._namespaces[name] = pulumi.CustomResource(
                "kubernetes:core/v1:NamespacePatch",
                f"{self._prefix}-namespace-{name}",
                {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
                pulumi.ResourceOptions(parent=self, version=_PROVIDER_VERSION, retain_on_delete=True),
            )
        return self._namespaces[name]

    def _object(
        self,
        role: str,
        kind: str,
        full_name: str,
        body: Mapping[str, Any],
        *,
        wait: str | None = None,
        annotations: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        after: After = (),
        **options: Any,
    ) -> pulumi.CustomResource:
        """`kind` is `apiVersion:Kind`, and `full_name` is `namespace/name` or a name alone.

        The SDK's typed classes are not used: importing them would add seconds to every preview.
        """
        api_version, _, kind_name = kind.partition(":")
        namespace, _, name = full_name.rpartition("/")
        notes = pruned({**_APPLY, WAIT_FOR: wait, **(annotations or {})})
        # AI Gateway tries once to lift its finalizer. In the foreground, the garbage collector's write can fail that.
        if api_version.startswith(f"{AI_ROUTE.group}/"):
            notes |= DELETE_IN_BACKGROUND
        metadata = pruned({"name": name, "namespace": namespace, "annotations": notes, "labels": labels})
        props = {"apiVersion": api_version, "kind": kind_name, "metadata": metadata, **body}
        if self._tracker:
            props, again = self._tracker.mark_object(props)
            options |= again
        made = pulumi.CustomResource(
            f"kubernetes:{kind if '/' in api_version else f'core/{kind}'}",
            f"{self._prefix}-{role}",
            props,
            waiting_for(
                [*after, self._namespace(namespace)], parent=self, version=_PROVIDER_VERSION, **options
            ),
        )
        if self._tracker:
            self._tracker.note_object(Item.of(props, self._service), made)
        return made

    def _secret(
        self,
        role: str,
        full_name: str,
        data: Mapping[str, pulumi.Input[str]],
        kind: str = "Opaque",
        **more: Any,
    ) -> pulumi.CustomResource:
        if self._tracker:
            self._tracker.inputs.append(dict(data))
        body = {"type": kind, "stringData": pulumi.Output.secret(dict(data))}
        return self._object(
            role, "v1:Secret", full_name, body, additional_secret_outputs=["data", "stringData"], **more
        )

    def _job(self, role: str, full_name: str, spec: Json, seconds: int, after: After) -> pulumi.Resource:
        """Returns what exists once the Job has succeeded. The provider's own wait would not say why it has failed."""
        # In the foreground, the old Job could still be there when its replacement is created.
        notes = {"pulumi.com/skipAwait": "true", **DELETE_IN_BACKGROUND}
        job = self._object(
            role,
            "batch/v1:Job",
            full_name,
            {"spec": spec},
            annotations=notes,
            after=after,
            delete_before_replace=True,
        )
        inputs = {
            "awaited": Awaited(f"the Job {full_name}", seconds, JOB.path(*full_name.split("/"))).text(),
            "uid": vars(job)["metadata"].apply(lambda metadata: metadata.get("uid")),
            **self._connection(),
        }
        return Readiness(
            providers.READY, f"{self._prefix}-{role}-done", inputs, waiting_for([job], parent=self)
        )

    def _connection(self) -> Json:
        """The inputs with which a step that is not the Kubernetes provider's finds the cluster."""
        planned = self._tracker if self._planned else None
        return planned.connection if planned else connection.inputs_like(self._kubernetes)

    def _pull_secret(self, images: Images, namespace: str, owner: str) -> pulumi.Resource | None:
        """The Secret that `images.pull_secrets(owner)` names, if there are credentials."""
        if not (images.pull_secret and (references := images.pull_secrets(owner))):
            return None
        if namespace not in self._pull_secrets:
            self._pull_secrets[namespace] = self._secret(
                f"pull-secret-{namespace}",
                f"{namespace}/{references[0]['name']}",
                {".dockerconfigjson": images.pull_secret.get_secret_value()},
                "kubernetes.io/dockerconfigjson",
            )
        return self._pull_secrets[namespace]

    def _release(
        self, role: str, chart: Chart, args: ServiceArgs, values: Json, after: After = (), **options: Any
    ) -> Release:
        reference, repository, pin = locate(chart, args.charts, args.settings.version)
        if self._tracker:  # a chart in a folder is given no version, and yet a new one is a change
            self._tracker.inputs.append(args.settings.version or chart.version)
        after = [*after, self._pull_secret(args.images, chart.namespace, chart.service)]
        return self._helm(
            role, chart.release, chart.namespace, reference, repository, pin, values, after, **options
        )

    def _helm(
        self,
        role: str,
        release: str,
        namespace: str,
        chart: str,
        repository: str | None,
        pin: str | None,
        values: Json,
        after: After = (),
        *,
        wait: bool = True,
        **options: Any,
    ) -> Release:
        """Helm waits for a DaemonSet's pod on every node, also on a full or dead one, unless `wait` is off."""
        tracker, key = self._tracker, f"{namespace}/{release}"
        repair = tracker.repairs.of_release(key) if tracker else None
        values, nulls = without_removed(values)
        made = Release(
            f"{self._prefix}-{role}",
            name=release,
            namespace=namespace,
            chart=chart,
            version=pin,
            repository_opts=RepositoryOptsArgs(repo=repository) if repository else None,
            values=_concealed(values),
            value_yaml_files=[pulumi.StringAsset(json.dumps(nulls))] if nulls else None,
            allow_null_values=True if nulls else None,
            description=repair,
            timeout=_HELM_SECONDS,
            skip_await=None if wait else True,
            max_history=5,
            # The API server checks each object anyway. Helm would parse its OpenAPI document for every one.
            disable_openapi_validation=True,
            opts=waiting_for([*after, self._namespace(namespace)], parent=self, **options),
        )
        if tracker and self._planned:
            tracker.inputs.append([key, chart, repository, pin, values, nulls, repair])
            tracker.releases[key] = made.status.apply(lambda status: status and status.revision)
        return made

    def _budget(self, workload: Workload, replicas: int, namespace: str | None = None) -> None:
        """One pod at a time may go. A lone pod gets no budget, since that could only block a drain."""
        if replicas > 1:
            spec = {
                "maxUnavailable": 1,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
                "selector": {"matchLabels": dict(workload.labels)},
            }
            full_name = f"{namespace or workload.namespace}/{PROJECT}-{workload.name}"
            self._object(
                f"{workload.name}-budget", "policy/v1:PodDisruptionBudget", full_name, {"spec": spec}
            )
