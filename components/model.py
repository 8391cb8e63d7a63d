"""What both kinds of model share: their arguments, their credentials and their route by name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pulumi

from node_topology.kube.objects import pruned
from node_topology.names import DOWNLOAD_LABEL
from node_topology.readiness.waiting import Awaited
from node_topology.serving import cache, download, model_pods, network_policy, secret_variables
from node_topology.serving.model_pods import Size
from node_topology.settings import Gateways, Model
from node_topology.workloads import Workload

from .gateway import Gateway
from .keda import SCALED_OBJECT, Keda, scaled_object_spec
from .kserve import KServe
from .providers import READY, ROLLOUT, Readiness, Rollout
from .routing import Routing, object_name, pool, route_spec
from .support.base import DELETE_IN_BACKGROUND, After, Args, known_after, waiting_for


@dataclass(frozen=True, kw_only=True)
class ModelArgs(Args):
    model: Model
    kserve: KServe | None = None
    gateway: Gateway | None = None
    """Without one, the model answers only inside the cluster."""
    keda: Keda | None = None
    """A model with `autoscale.requests_per_replica` needs it."""
    stop_first: bool = False
    """Stop an old replica before each changed one starts, because there is no room for both."""
    recreate: bool = False
    """Delete an LLMInferenceService before it changes, as a new number of workers needs."""
    size: Size | None = None
    """What preflight learnt from the hub. Without it, the pod asks for no disk and vLLM fits the length itself."""
    cache_in_use: Sequence[str] | None = None
    """The folders of its cache that pods still read. A download removes the others, or none if this is unset."""
    callers: Sequence[Workload] | None = None
    """With these, a NetworkPolicy lets only their pods and the model's own reach the model."""
    wait: bool = True
    """Finish only once the model's pods are ready."""

    @property
    def limits(self) -> Gateways:
        return self.gateway.settings if self.gateway else Gateways()


class ModelComponent(Routing):
    model_name: pulumi.Output[str]
    """What a request's `model` must be."""
    url: pulumi.Output[str]
    """The base URL for OpenAI's clients: the gateway's, or without a gateway `cluster_url`."""
    cluster_url: pulumi.Output[str]
    """The base URL inside the cluster, which asks for no token."""

    def __init__(self, kind: str, name: str, args: ModelArgs, opts: pulumi.ResourceOptions | None) -> None:
        if args.model.kind != kind:
            raise pulumi.RunError(
                f"The model {args.model.name} has the kind {args.model.kind}, but was given to {kind}. "
                f"Use the {args.model.kind} component, or change the model's kind."
            )
        if args.model.scales_on_requests and not args.keda:
            raise pulumi.RunError(
                f"The model {args.model.name} has autoscale.requests_per_replica. Give its ModelArgs a `keda`."
            )
        super().__init__(kind, name, opts)
        self._args, self.model = args, args.model
        self.namespace = model_pods.namespace(args.model)
        self._pods = model_pods.serving(
            args.model, args.policy, args.images, args.limits, args.size, args.cluster
        )
        self._annotations = {
            model_pods.FINGERPRINT_ANNOTATION: model_pods.fingerprint(args.model, self._pods),
            **DELETE_IN_BACKGROUND,  # which does not wait for pods that are finishing their calls
            **({model_pods.SIZE_ANNOTATION: args.size.text()} if args.size else {}),
            **({model_pods.INTERNAL_NAME_ANNOTATION: args.model.vllm_name} if args.model.is_renamed else {}),
            **model_pods.scaler_annotations(args.model),
        }
        if args.callers is not None:
            kind, body = "networking.k8s.io/v1:NetworkPolicy", network_policy.spec(args.model, args.callers)
            self._object("network-policy", kind, f"{self.namespace}/{args.model.name}", {"spec": body})
        sources = [
            self._account(),
            self._s3_ca(),
            self._secret_variables(),
            self._pull_secret(args.images, self.namespace, args.model.name),
        ]
        self._needs: After = [
            *(args.kserve.ready if args.kserve else ()),
            args.gateway and args.gateway.ready,
            *sources,
            self._cache(sources),
        ]

    def _finish(self, server: pulumi.CustomResource) -> None:
        """Wait for the pods, and register the outputs."""
        args, last, service = self._args, server, model_pods.service(self._args.model)
        self._server = server
        for pods in self._pods if args.policy.high_availability else ():
            if (
                pods.workload.kind == "Deployment"
            ):  # a group with workers is no use once any of its pods has gone
                name = f"{args.model.name}.{pods.path}"
                self._budget(replace(pods.workload, name=name), pods.count)
        if args.stop_first:
            awaited = Awaited.model(args.model, self._pods, moving=True).text()
            inputs = {"awaited": awaited, **self._connection()}
            Rollout(ROLLOUT, f"{self._prefix}-stop-first", inputs, waiting_for([server], parent=self))
        if args.wait:
            last = self.readiness(f"{self._prefix}-ready", pulumi.ResourceOptions(parent=self))
        inside = f"http://{args.cluster.host(service[0], self.namespace)}:{service[1]}/v1"
        self.model_name = known_after(last, args.model.public_name)
        self.cluster_url = known_after(last, inside)
        self.url = known_after(last, f"{args.gateway.url}/v1" if args.gateway else inside)
        self.register_outputs(
            {"model_name": self.model_name, "url": self.url, "cluster_url": self.cluster_url}
        )

    def readiness(
        self, name: str, opts: pulumi.ResourceOptions, *, whole: bool = True
    ) -> pulumi.CustomResource:
        """A resource that exists once the model's pods are ready: all of them, or else enough to answer."""
        pods = self._pods if whole else [replace(one, count=1) for one in self._pods]
        awaited = Awaited.model(self.model, pods, moving=whole).text()
        inputs = {"awaited": awaited, **self._connection()}
        return Readiness(READY, name, inputs, opts.merge(waiting_for([self._server])))

    def _scaled_object(self, server: pulumi.Resource) -> None:
        model, keda = self._args.model, self._args.keda
        if keda and model.autoscale and model.scales_on_requests:
            body = {"spec": scaled_object_spec(model, model.autoscale, keda.prometheus_url)}
            full_name = f"{self.namespace}/{model.name}"
            self._object("scaled-object", SCALED_OBJECT, full_name, body, after=[server, keda.release])

    def _cache(self, after: After) -> pulumi.Resource | None:
        """The download. The model's resource waits for it, so the old pods serve until the new files are whole."""
        args, model = self._args, self._args.model
        if not model.cache:
            return None
        claim = self._object(
            "cache",
            "v1:PersistentVolumeClaim",
            f"{self.namespace}/{cache.claim_name(model)}",
            {"spec": cache.claim_spec(model.cache)},
            annotations={"pulumi.com/skipAwait": "true"},  # it may be bound only for its first pod
            retain_on_delete=True,
        )
        pod = cache.job_pod(
            model, args.images, args.cluster, args.size.weights if args.size else None, args.cache_in_use
        )
        template = {
            "metadata": {"labels": {DOWNLOAD_LABEL: model.name}},
            "spec": args.policy.placement(model_pods.download_workload(model)) | pod,
        }
        spec, full_name = (
            {"backoffLimit": 2, "template": template},
            f"{self.namespace}/{cache.job_name(model)}",
        )
        return self._job("download", full_name, spec, model.cache.timeout, [claim, *after])

    def _secret_variables(self) -> pulumi.Resource | None:
        """The Secret to which its pods refer for the secret values of `env` and `args`."""
        model = self._args.model
        if not (data := secret_variables.data(model)):
            return None
        return self._secret("env", f"{self.namespace}/{secret_variables.secret_name(model)}", data)

    def _s3_ca(self) -> pulumi.Resource | None:
        args = self._args
        if not (name := download.ca_config_map(args.model, args.cluster)):
            return None
        data = {download.CA_FILE: args.cluster.s3_ca_certificate}
        return self._object("s3-ca", "v1:ConfigMap", f"{self.namespace}/{name}", {"data": data})

    def _account(self) -> pulumi.Resource | None:
        """KServe's download step gets the secrets that the pod's ServiceAccount lists."""
        model = self._args.model
        if not (name := download.account(model)):
            return None
        secrets = []
        if model.hf_token:
            data = {"HF_TOKEN": model.hf_token.get_secret_value().strip()}
            secrets.append((f"{name}-hf", self._secret("hf-token", f"{self.namespace}/{name}-hf", data)))
        if s3 := model.s3:
            data = {
                "AWS_ACCESS_KEY_ID": s3.access_key_id.get_secret_value(),
                "AWS_SECRET_ACCESS_KEY": s3.secret_access_key.get_secret_value(),
            }
            scheme, _, host = (s3.endpoint or "").rstrip("/").partition("://")
            notes = {"endpoint": host, "usehttps": "0" if scheme == "http" else "1", "region": s3.region}
            notes = {f"serving.kserve.io/s3-{key}": value for key, value in pruned(notes).items()}
            secrets.append(
                (f"{name}-s3", self._secret("s3", f"{self.namespace}/{name}-s3", data, annotations=notes))
            )
        body = {"secrets": [{"name": secret} for secret, _ in secrets]}
        return self._object(
            "account",
            "v1:ServiceAccount",
            f"{self.namespace}/{name}",
            body,
            after=[resource for _, resource in secrets],
        )

    def _routes(self, after: After, *, pooled: bool = False) -> pulumi.Resource | None:
        """By the model's name, which goes to its router if it is `pooled`, and by its adapters' names.

        Gives what a change of its pods must wait for.
        """
        args, model, gateway = self._args, self._args.model, self._args.gateway
        if not gateway:
            return None
        full_name, service, direct = f"{self.namespace}/{model.name}", {"name": model.name}, None
        self._description("", full_name, gateway, model.public_name)
        if model.adapters or not pooled:
            direct = self._backend("", full_name, model, args.cluster, after)
        # Not through the router: AI Gateway would pass every call through it once more for each adapter.
        for adapter in model.adapters:
            role = f"adapter-{object_name(adapter.name)}"
            self._description(f"{role}-", f"{full_name}.{role}", gateway, adapter.name)
            spec = route_spec(gateway, adapter.name, [service])
            self._ai_route(f"{role}-route", f"{full_name}.{role}", spec, [direct])
        backend, after = (pool(model), after) if pooled else (service, [direct])
        if not model.is_renamed:
            spec = route_spec(gateway, model.public_name, [backend])
            return self._ai_route("route", f"{full_name}.by-name", spec, after)
        # A route of its own, so that the earlier name answers until Pulumi deletes that name's route.
        name = object_name(model.public_name)
        spec = route_spec(gateway, model.public_name, [backend | {"modelNameOverride": model.vllm_name}])
        route = self._ai_route(f"as-{name}-route", f"{full_name}.by-name-{name}", spec, after)
        return self._pause(f"as-{name}-loaded", route)
