"""The init container that downloads a model's files, with KServe's storage initializer.

We write it ourselves where we can. KServe's own gets 1Gi and none of the model's variables in an InferenceService.
In an LLMInferenceService it also goes into the router's pod, so that every new revision would stop the router.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Final

from ..catalog import versions
from ..kube import quantity
from ..kube.objects import pruned
from ..names import Json
from ..settings import ClusterSettings, Images, Model
from ..settings.cluster import AWS_CREDENTIAL_HOSTS
from .containers import LAST_LOG_LINES, RESTRICTED, fixed_resources
from .secret_variables import environment
from .weights import NOT_DOWNLOADED, Weights

NAME: Final = "storage-initializer"
FOLDER: Final = "/mnt/models"
VOLUME: Final = "kserve-provision-location"
CA_FILE: Final = "ca.crt"
_CA_VOLUME, _CA_FOLDER = "s3-ca", "/etc/s3-ca"
_PASSED_ON = ("HF_", "AWS_", "S3_", "STORAGE_")
_FAST_FROM = quantity.parse("24Gi")  # in its fast mode, the hub's client fills 16 GB of buffers


def account(model: Model) -> str | None:
    """The ServiceAccount that lists the model's Secrets, whose names start with its own."""
    return f"{model.name}-source" if model.hf_token or model.s3 else None


def is_ours(model: Model) -> bool:
    """Without keys of its own, an s3:// source may rely on the credentials that KServe looks up."""
    left_to_kserve = model.kserve_download or (model.model.startswith("s3://") and not model.s3)
    return bool(model.cache) or not (is_mounted(model) or left_to_kserve)


def is_mounted(model: Model) -> bool:
    """Whether KServe mounts the source itself, so that nothing is downloaded."""
    return bool(model.claim or model.source_image)


def ca_config_map(model: Model, cluster: ClusterSettings) -> str | None:
    """The ConfigMap with the CA of the model's S3 store. AWS's own endpoints need the usual CAs."""
    private = cluster.s3_ca_certificate and model.s3 and (model.s3.endpoint or "").startswith("https:")
    return f"{model.name}-s3-ca" if private else None


def volumes(model: Model, cluster: ClusterSettings) -> list[Json]:
    """Those of our own container."""
    found: list[Json] = [{"name": VOLUME, "emptyDir": {}}]
    if name := ca_config_map(model, cluster):
        found.append({"name": _CA_VOLUME, "configMap": {"name": name}})
    return found


def folder(source: str) -> str:
    """The name of the folder that holds a source's files, where there are several."""
    return f"model-{hashlib.sha256(source.encode()).hexdigest()[:12]}"


def container(
    model: Model, images: Images, cluster: ClusterSettings, cpu: str, memory: str, weights: Weights | None
) -> Json:
    """Ours in full, or else what to lay over KServe's. It runs before vLLM, so the model's memory is free for it."""
    skipped = weights.skipped if weights else ()
    if is_ours(model):
        return own_container(model, model.model, images, cluster, cpu, memory, skipped)
    variables = _variables(model, model.model, cluster, memory, skipped) | _passed_on(model)
    return pruned({**_sized(cpu, memory), "env": environment(model, variables)})


def own_container(
    model: Model,
    source: str,
    images: Images,
    cluster: ClusterSettings,
    cpu: str,
    memory: str,
    skipped: Sequence[str],
) -> Json:
    """Downloads the model's source or an adapter's, with the model's credentials."""
    own, passed = _variables(model, source, cluster, memory, skipped), _passed_on(model)
    if s3 := model.s3:
        own |= pruned({"AWS_ENDPOINT_URL": (s3.endpoint or "").rstrip("/"), "AWS_DEFAULT_REGION": s3.region})
    mounts: list[Json] = [{"name": VOLUME, "mountPath": FOLDER}]
    if ca_config_map(model, cluster):
        own["AWS_CA_BUNDLE"] = f"{_CA_FOLDER}/{CA_FILE}"
        mounts.append({"name": _CA_VOLUME, "mountPath": _CA_FOLDER, "readOnly": True})
    secrets = {"HF_TOKEN": "hf"} if model.hf_token else {}
    secrets |= {"AWS_ACCESS_KEY_ID": "s3", "AWS_SECRET_ACCESS_KEY": "s3"} if s3 else {}
    credentials = [
        {"name": key, "valueFrom": {"secretKeyRef": {"name": f"{account(model)}-{suffix}", "key": key}}}
        for key, suffix in secrets.items()
        if key not in passed
    ]
    return {
        **_sized(cpu, memory),
        "image": images.of(versions.DOWNLOAD_IMAGE),
        "args": [source, FOLDER],
        "env": [*environment(model, {"HF_HOME": "/tmp/hub", **own, **passed}), *credentials],
        "securityContext": RESTRICTED,
        **LAST_LOG_LINES,
        "volumeMounts": mounts,
    }


def _sized(cpu: str, memory: str) -> Json:
    return {"name": NAME, **fixed_resources(min(cpu, "2", key=quantity.parse), memory)}


def _passed_on(model: Model) -> dict[str, str]:
    return {k: v for k, v in model.env.items() if k.startswith(_PASSED_ON) or k.lower().endswith("_proxy")}


def _variables(
    model: Model, source: str, cluster: ClusterSettings, memory: str, skipped: Sequence[str]
) -> dict[str, str]:
    own = {
        "HF_XET_HIGH_PERFORMANCE": str(int(quantity.parse(memory) >= _FAST_FROM)),
        "STORAGE_IGNORE_PATTERNS": json.dumps([*NOT_DOWNLOADED, *skipped]),
    }
    own = own if source.startswith("hf://") else {}
    if not any(name.lower().endswith("_proxy") for name in model.env):
        with_role = source.startswith("s3://") and not model.s3
        own |= cluster.proxy_variables(*(AWS_CREDENTIAL_HOSTS if with_role else ()))
    return own
