"""The `models` section: what to serve, and on what hardware."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    SecretStr,
    WrapValidator,
    model_validator,
)

from ..kube import quantity
from .base import (
    MASK,
    Bytes,
    Count,
    Cpu,
    Image,
    Integer,
    InvalidError,
    LabelValue,
    Name,
    Positive,
    S3Endpoint,
    Seconds,
    Secret,
    SecretText,
    Section,
    ShortName,
    Text,
    matching,
    without_login,
)
from .pod import Pod
from .rules import TopologyKey
from .vllm_arguments import count, flags

DEVICES = {"nvidia": "nvidia.com/gpu", "gaudi": "habana.ai/gaudi", "amd": "amd.com/gpu"}
_PRODUCT_LABELS = {
    "nvidia": "nvidia.com/gpu.product",
    "gaudi": "habana.ai/machine.type",
    "amd": "amd.com/gpu.product-name",
}
_LONGEST_NAME = 34  # KServe's host <name>-predictor-inference-services must fit one DNS label


def _model_name(name: str) -> str:
    if re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name) and len(name) <= _LONGEST_NAME:
        return name
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower().rpartition("/")[2]).lstrip("-0123456789")
    raise InvalidError(
        f"is not a model name: up to {_LONGEST_NAME} lower-case letters, digits and '-', a letter first",
        f"Write {slug[:_LONGEST_NAME].rstrip('-') or 'my-model'}. Clients can use any `served_name`.",
    )


def _source(value: str) -> str:
    uri = value if "://" in value else f"hf://{value}"
    if re.fullmatch(r"hf://[\w.-]+/[\w.-]+(:[\w.-]+)?|(pvc|s3)://[\w.-]+(/[\w.=+@/-]*)?", uri):
        return uri
    if re.fullmatch(r"oci://\w[\w.:@/-]*\w", uri):
        return without_login(uri)
    raise InvalidError(
        "is not a model source",
        "Write owner/model, hf://owner/model, pvc://claim/path, s3://bucket/path or oci://host/image:tag.",
    )


def _no_template(value: str) -> str:
    if "{{" in value:
        raise InvalidError(
            "holds '{{', which KServe would run as a template",
            "Put the text into a file beside the model's weights, and pass its path.",
        )
    return value


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise InvalidError(
            "is not a list", "Write a list with one argument in each entry, as in [--seed, 1]."
        )
    return value


def _one_argument(value: str) -> str:
    if joined := re.fullmatch(r"\s*(--?[A-Za-z][\w.-]*)\s+\S.*", value, re.DOTALL):
        raise InvalidError(
            "holds a flag and its value, which vLLM would read as one unknown flag",
            f"Write {joined[1]}=VALUE, or give the flag and its value as two entries.",
        )
    return value


def _maybe_secret(value: Any, as_text: Callable[[Any], str]) -> str:
    """KServe never sees a secret, so a secret may hold '{{'."""
    if isinstance(value, SecretStr):
        return SecretText(value.get_secret_value())
    return value if isinstance(value, SecretText) else _no_template(as_text(value))


ProcessText = Annotated[
    Text,
    WrapValidator(_maybe_secret),
    PlainSerializer(lambda text: MASK if isinstance(text, SecretText) else text, when_used="json"),
]
EnvName = Annotated[
    Text, matching(r"[A-Za-z_][A-Za-z0-9_.-]*", "a variable's name", "Use letters, digits and '_'.")
]
ServedName = Annotated[Text, matching(r"\w[\w./:-]*", "a served name", "Use letters, digits and '._/:-'.")]
Source = Annotated[Text, AfterValidator(_source)]
ParserName = Annotated[Text, matching(r"\w[\w.-]*", "a parser's name", "Write one such as hermes or qwen3.")]
Task = Literal["chat", "embed", "rerank"]


class Adapter(Section):
    name: ServedName
    """The name that callers send as "model"."""
    model: Source
    """owner/adapter on Hugging Face, owner/adapter:revision to pin it, or a pvc:// or s3:// address."""
    rank: Annotated[Integer, Field(ge=1, le=512)] | None = None
    """The `r` of its adapter_config.json. Preflight reads it if the model and the adapter are both on Hugging Face.
    Otherwise, set it if it is above 16."""

    @property
    def claim(self) -> str | None:
        return self.model.split("/")[2] if self.model.startswith("pvc://") else None


class Autoscale(Section):
    max_replicas: Positive
    """The most replicas to scale up to. The model's `replicas` is the fewest."""
    cpu_percent: Annotated[Integer, Field(ge=1, le=100)] = 80
    """The CPU use to aim at, as a percentage of the pod's request."""
    requests_per_replica: Positive | None = None
    """Scale on requests in place of CPU use: aim at this many, running or waiting, for each replica. It needs
    `monitoring.enabled`, and the stack then installs KEDA."""


class Prefill(Section):
    replicas: Positive = 1
    """The number of replicas that only read prompts."""
    workers: Count = 0
    """More pods for each of those replicas, on other nodes."""
    cpu: Cpu | None = None
    """Each prefill pod's CPU request. By default, the model's `cpu`."""
    memory: Bytes | None = None
    """Each prefill pod's memory. By default, the model's `memory`."""


class S3(Section):
    endpoint: S3Endpoint | None = None
    """The URL of an S3 store other than AWS."""
    region: LabelValue | None = None
    """The bucket's region."""
    access_key_id: Secret
    """The access key's id. Set it with `--secret`."""
    secret_access_key: Secret
    """The access key's secret. Set it with `--secret`."""


class Cache(Section):
    size: Bytes
    """The PersistentVolumeClaim's size. While you change the model's revision, it holds both revisions."""
    storage_class: Name | None = None
    """The claim's StorageClass. By default, the cluster's default."""
    access_mode: Literal["ReadWriteMany", "ReadWriteOnce"] = "ReadWriteMany"
    """The claim's access mode. With ReadWriteOnce, also set the model's `node`, since only one node can mount the
    claim."""
    timeout: Seconds = 7200
    """How long `up` waits for the download, as in 7200 or 2h."""


class Model(Section):
    name: Annotated[Text, AfterValidator(_model_name)]
    """The name of the model's Kubernetes objects, and its key in `topology.overrides`."""
    kind: Literal["LLMInferenceService", "InferenceService"] = "LLMInferenceService"
    """The KServe resource to create. Only an LLMInferenceService can have a router, workers and prefill."""
    model: Source
    """owner/model on Hugging Face, owner/model:revision to pin it, or a pvc://, s3:// or oci:// address."""
    task: Task = "chat"
    """What the model is for. It decides how vLLM runs it, its route, and how `check` calls it."""
    max_model_len: Annotated[Integer, Field(ge=1, le=100_000_000)] | None = None
    """The most tokens in a prompt and its reply together. By default, the model's own limit. Where preflight
    cannot work out the KV cache's size, vLLM chooses a length that fits."""
    served_name: ServedName | None = None
    """The name that callers send as "model". By default, `name`."""
    internal_name: ServedName | None = None
    """The name that the gateway sends to vLLM. By default, the served name that the model was installed with, so that
    old and new pods both answer while `served_name` changes."""
    adapters: Annotated[tuple[Adapter, ...], Field(max_length=64)] = ()
    """Up to 64 LoRA adapters of this model, each served by its pods under a name of its own."""
    tool_parser: ParserName | None = None
    """Turn on tool calls, with this one of vLLM's parsers, such as `hermes` for Qwen or `llama3_json`."""
    reasoning_parser: ParserName | None = None
    """Return the model's reasoning apart from its answer, with this one of vLLM's parsers, such as `qwen3`."""
    replicas: Count = 1
    """The number of replicas. With 0, the model leaves the cluster and stays in the config."""
    autoscale: Autoscale | None = None
    """Add and remove replicas with the load."""
    cpu: Cpu = "4"
    """Each pod's CPU request."""
    memory: Bytes = "12Gi"
    """Each pod's memory request and limit."""
    shared_memory: Bytes | None = None
    """The size limit of /dev/shm, which counts towards `memory`. By default, all of `memory`."""
    disk: Bytes | None = None
    """Each pod's request for ephemeral storage. By default, the size of the download, if Hugging Face reports it."""
    cache: Cache | None = None
    """Download the files once, onto a claim that every pod mounts."""
    startup_timeout: Seconds = 1800
    """How long vLLM may take to load the model before it is restarted, as in 1800 or 30m."""
    runtime_class: Name | None = None
    """The pods' RuntimeClass, such as `nvidia` on k3s."""
    gpus: Count = 0
    """The number of GPUs or other accelerators for each pod. With 0, vLLM runs on the CPU."""
    accelerator: Literal["nvidia", "gaudi", "amd"] = "nvidia"
    """The kind of accelerator. With `gaudi` or `amd`, also set `image`."""
    mig: (
        Annotated[
            Text, matching(r"(\d+c\.)?\d+g\.\d+gb(\.me)?", "a MIG profile", "Write one such as 1g.5gb.")
        ]
        | None
    ) = None
    """An NVIDIA MIG profile, in place of whole GPUs."""
    gpu_product: LabelValue | None = None
    """Run only on nodes with this accelerator, as in the node label `nvidia.com/gpu.product`."""
    node: Annotated[Name, Field(max_length=63)] | None = None
    """Run only on the node with this `kubernetes.io/hostname`."""
    pool: ShortName | None = None
    """Run only on the nodes of this entry of `topology.pools`, and tolerate its taints."""
    keep_within: TopologyKey | None = None
    """Keep the pods of one copy (leader, workers and prefill) in one `rack`, one `zone`, or one value of this node
    label."""
    tensor_parallel: Positive | None = None
    """Split each replica over this many devices. By default, `gpus`."""
    workers: Count = 0
    """More data-parallel pods for each replica. The stack then installs LeaderWorkerSet."""
    prefill: Prefill | None = None
    """Read prompts in separate pods. It needs `gpus`, or an `image` that has NIXL."""
    router: bool | None = None
    """Send each call to the replica that has its prompt cached. The router is a pod on the platform's nodes. By
    default it is on, except for `pvc://` and `oci://` sources and for `task: rerank`."""
    exclusive_cpus: bool = False
    """Request whole CPUs with equal limits, so that the kubelet can pin the pod to them."""
    bind_threads: bool | None = None
    """With `exclusive_cpus` on CPUs, bind vLLM's threads to the cores that the pod is given. By default true, except
    for a model that already runs with `exclusive_cpus` and unbound threads."""
    huge_pages: dict[Literal["2Mi", "1Gi"], Bytes] = Field(default_factory=dict)
    """Memory in huge pages, by page size."""
    rollout: Literal["auto", "surge", "stop-first"] = "auto"
    """How a change replaces pods. `surge` starts a new pod before it stops an old one, `stop-first` does the
    reverse, and `auto` surges if a node has room."""
    image: Image | None = None
    """An image that has the `vllm` command, in place of the default one."""
    run_as_user: Annotated[Integer, Field(ge=1, le=2**31 - 1)] | None = None
    """vLLM's user id. By default 1000, except that an InferenceService with an `image` or a `pvc://` source keeps
    the image's user."""
    args: Annotated[
        tuple[Annotated[ProcessText, AfterValidator(_one_argument)], ...], BeforeValidator(_arguments)
    ] = ()
    """More arguments for `vllm serve`, one in each entry. Each can be set with `--secret`."""
    env: dict[EnvName, ProcessText] = Field(default_factory=dict)
    """More environment variables. Each can be set with `--secret`. The download also gets those named `*_proxy`,
    `HF_*`, `AWS_*`, `S3_*` and `STORAGE_*`."""
    pod: Pod = Pod()
    """Annotations, labels and volumes of your own for the model's pods."""
    hf_token: Secret | None = None
    """The Hugging Face token for a gated or private model. Set it with `--secret`."""
    s3: S3 | None = None
    """Credentials for an s3:// source."""
    kserve_download: bool | None = None
    """Let KServe add the init container that downloads the model, in place of the stack's own. By default it is
    true only with `kserve.install: false`, or if `kserve.values` configures storage."""
    always_report_usage: bool | None = None
    """Have vLLM report the tokens used in every streamed reply. By default it is true only if a client with a
    budget may call the model."""

    @property
    def is_llm(self) -> bool:
        return self.kind == "LLMInferenceService"

    @property
    def claim(self) -> str | None:
        """The PersistentVolumeClaim of a pvc:// source."""
        return self.model.split("/")[2] if self.model.startswith("pvc://") else None

    @property
    def source_image(self) -> str | None:
        """The image of an oci:// source."""
        return self.model.removeprefix("oci://") if self.model.startswith("oci://") else None

    @property
    def has_router(self) -> bool:
        # The router mounts the model's claim too, on another node, which most claims do not allow.
        usual = bool(self.prefill or not (self.claim or self.source_image)) and self.task != "rerank"
        return self.is_llm and (usual if self.router is None else self.router)

    @property
    def port(self) -> int:
        return 8000 if self.is_llm else 8080

    @property
    def flags(self) -> dict[str, list[str]]:
        return flags(self.args)

    def argument(self, flag: str) -> str | None:
        """The value that `args` gives this flag."""
        return next(iter(self.flags.get(flag, ())), None)

    @property
    def tensor_size(self) -> int:
        # MIG slices cannot talk to one another, so they are not split over by default.
        usual = self.gpus if self.gpus and not self.mig else 1
        return self.tensor_parallel or count(self.argument("--tensor-parallel-size")) or usual

    @property
    def public_name(self) -> str:
        return self.served_name or self.name

    @property
    def vllm_name(self) -> str:
        """A name to which its pods answer before, during and after a change of `served_name`."""
        return self.internal_name or self.public_name

    @property
    def is_renamed(self) -> bool:
        return self.vllm_name != self.public_name

    def can_also_be(self, name: str) -> bool:
        """Whether vLLM can be told to serve the model itself under this second name."""
        return "--served-model-name" not in self.flags and all(one.name != name for one in self.adapters)

    @property
    def sources(self) -> tuple[str, ...]:
        return self.model, *(one.model for one in self.adapters)

    @property
    def scales_on_requests(self) -> bool:
        return bool(self.autoscale and self.autoscale.requests_per_replica)

    @property
    def multi_node(self) -> bool:
        return bool(self.workers or (self.prefill and self.prefill.workers))

    @property
    def device(self) -> str | None:
        """The resource that `gpus` counts."""
        if not self.gpus:
            return None
        return f"nvidia.com/mig-{self.mig}" if self.mig else DEVICES[self.accelerator]

    @property
    def device_taints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((DEVICES[self.accelerator], self.device))) if self.device else ()

    @property
    def product_label(self) -> str:
        return _PRODUCT_LABELS[self.accelerator]

    @model_validator(mode="after")
    def _hardware_is_consistent(self) -> Self:
        for key in ("mig", "gpu_product", "accelerator"):
            if not self.gpus and getattr(self, key) != type(self).model_fields[key].default:
                raise InvalidError("is set, but gpus is 0", "Set gpus to 1 or more.", key)
        if self.mig and self.accelerator != "nvidia":
            raise InvalidError(
                f"is only for NVIDIA GPUs, but accelerator is {self.accelerator}", "Remove it.", "mig"
            )
        if self.accelerator != "nvidia" and not self.image:
            raise InvalidError(
                f"has no default for {self.accelerator}", "Name the vLLM image for your driver.", "image"
            )
        if self.gpus and self.tensor_parallel and self.tensor_parallel > self.gpus:
            found = f"{self.tensor_parallel} is more than the pod's {self.gpus} gpus"
            raise InvalidError(found, "Raise gpus, or lower tensor_parallel.", "tensor_parallel")
        for key, cpu in (("cpu", self.cpu), ("prefill.cpu", self.prefill and self.prefill.cpu)):
            if self.exclusive_cpus and cpu and quantity.parse(cpu) % 1000:
                whole = quantity.parse(cpu) // 1000 + 1
                raise InvalidError(
                    f"{cpu} is not a whole number, which exclusive_cpus needs", f"Write {whole}.", key
                )
        for size, amount in self.huge_pages.items():
            if quantity.parse(amount) % quantity.parse(size):
                raise InvalidError(
                    f"{amount} is not a whole number of {size} pages", "Round it.", "huge_pages"
                )
        return self

    @model_validator(mode="after")
    def _shape_is_consistent(self) -> Self:
        for key in ("workers", "prefill"):
            if getattr(self, key) and not self.is_llm:
                raise InvalidError(
                    "cannot be used with an InferenceService", "Set kind: LLMInferenceService.", key
                )
        if self.prefill and self.router is False:
            raise InvalidError("is false, but prefill needs the router", "Remove one of the two.", "router")
        if self.autoscale and self.workers:
            raise InvalidError(
                "cannot scale a model with workers", "Remove autoscale, and set replicas.", "autoscale"
            )
        if self.autoscale and self.autoscale.max_replicas < self.replicas:
            found = f"{self.autoscale.max_replicas} is less than replicas, {self.replicas}"
            raise InvalidError(found, "Raise it.", "autoscale.max_replicas")
        if self.s3 and not any(one.startswith("s3://") for one in self.sources):
            raise InvalidError(f"is set, but the source is {self.model}", "Remove it.", "s3")
        if self.task == "rerank" and (self.prefill or (self.is_llm and self.router)):
            found = "cannot be used for reranking, which AI Gateway does not send through a router"
            raise InvalidError(found, "Remove it.", "prefill" if self.prefill else "router")
        if self.shared_memory and quantity.parse(self.shared_memory) > quantity.parse(self.memory):
            found = (
                f"{self.shared_memory} is more than the pod's memory of {self.memory}, which it is part of"
            )
            raise InvalidError(found, "Raise memory, or lower shared_memory.", "shared_memory")
        return self

    @model_validator(mode="after")
    def _cache_can_be_used(self) -> Self:
        if self.cache and (self.claim or self.source_image):
            raise InvalidError(
                f"is set, but {self.model} is mounted and not downloaded", "Remove it.", "cache"
            )
        if self.cache and self.cache.access_mode == "ReadWriteOnce" and not self.node:
            found = (
                "is ReadWriteOnce, so only one node can mount the claim, but the model's pods can go to any"
            )
            fix = "Use ReadWriteMany, or keep the download and every replica on one node with the model's `node`."
            raise InvalidError(found, fix, "cache.access_mode")
        return self

    @model_validator(mode="after")
    def _arguments_agree_with_the_keys(self) -> Self:
        def refuse(flag: str, what: str, fix: str = "Remove the argument, and set the key.") -> InvalidError:
            return InvalidError(f"has {flag}, which contradicts {what}", fix, "args")

        given = self.flags
        for flag, key in (
            ("--max-model-len", "max_model_len"),
            ("--tensor-parallel-size", "tensor_parallel"),
        ):
            if flag in given and (value := getattr(self, key)) and count(self.argument(flag)) != value:
                raise refuse(flag, f"{key}: {value}")
        for flag, key in (("--tool-call-parser", "tool_parser"), ("--reasoning-parser", "reasoning_parser")):
            if flag in given and (parser := getattr(self, key)) and self.argument(flag) != parser:
                raise refuse(flag, f"{key}: {parser}")
        if self.adapters and (both := given.keys() & {"--lora-modules", "--no-enable-lora"}):
            raise refuse(min(both), "the key adapters")
        if self.gpus and self.tensor_size > self.gpus and not self.tensor_parallel:
            raise refuse(
                "--tensor-parallel-size", f"gpus: {self.gpus}", "Remove the argument, or raise gpus."
            )
        if self.public_name not in given.get("--served-model-name", [self.public_name]):
            fix = "Remove the argument, and set served_name."
            raise refuse("--served-model-name", f"the name that the gateway routes, {self.public_name}", fix)
        if self.argument("--port") not in (None, str(self.port)):
            raise refuse("--port", f"the port of its Service, {self.port}", "Remove the argument.")
        if "--model" in given and self.argument("--model") != "/mnt/models":
            raise refuse("--model", "the key model")
        runner = "generate" if self.task == "chat" else "pooling"
        if "task" in self.model_fields_set and self.argument("--runner") not in (None, "auto", runner):
            raise refuse("--runner", f"task: {self.task}")
        return self
