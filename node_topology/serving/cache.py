"""A model's cache: one claim, with a folder for each source, and the Job that fills a folder."""

from collections.abc import Sequence
from typing import Final

from ..kube.objects import pruned
from ..names import Json
from ..settings import ClusterSettings, Images, Model
from ..settings.models import Cache
from . import adapters, download
from .containers import SECCOMP, literal
from .weights import Weights

_MEMORY: Final = "8Gi"
_ROOT: Final = "/cache"

# A folder gets its name only once it is whole. Only folders of our own naming are ever removed.
_SCRIPT: Final = f"""
import pathlib, shutil, sys
source, name, *keep = sys.argv[1:]
root = pathlib.Path("{_ROOT}")
whole, partial = root / name, root / f"{{name}}.partial"
if not (whole.is_dir() and any(whole.iterdir())):
    for old in root.glob("model-*"):
        if old != partial and "*" not in keep and old.name not in keep:
            shutil.rmtree(old)
    from kserve_storage import Storage
    Storage.download_files([source], [str(partial)])
    if not any(path.is_file() for path in partial.glob("*")):
        sys.exit(f"{{source}} has no files.")
    partial.rename(whole)
"""


def claim_name(model: Model) -> str:
    return f"{model.name}-cache"


def job_name(model: Model) -> str:
    return f"{model.name}-download"


def folder(model: Model) -> str:
    return download.folder(model.model)


def source(model: Model, weights: Weights | None) -> str:
    """At the commit that preflight found, if it asked the hub."""
    repository = model.model.removeprefix("hf://").partition(":")[0]
    return f"hf://{repository}:{weights.commit}" if weights and weights.commit else model.model


def claim_spec(cache: Cache) -> Json:
    wanted = {"accessModes": [cache.access_mode], "resources": {"requests": {"storage": cache.size}}}
    return pruned({**wanted, "storageClassName": cache.storage_class})


def volume(model: Model) -> Json:
    return {"name": download.VOLUME, "persistentVolumeClaim": {"claimName": claim_name(model)}}


def job_pod(
    model: Model,
    images: Images,
    cluster: ClusterSettings,
    weights: Weights | None,
    in_use: Sequence[str] | None,
) -> Json:
    """Without its placement. It removes the folders that are not `in_use`, or none if that is not known."""
    needed = map(download.folder, adapters.downloaded(model))
    keep = ["*"] if in_use is None else dict.fromkeys([*in_use, *needed])
    container = download.container(model, images, cluster, "1", _MEMORY, weights)
    first = [
        _filling(one, one["args"][0], download.folder(one["args"][0]), "*")
        for one in adapters.containers(model, images, cluster, "1", _MEMORY)
    ]
    # A new volume belongs to root.
    owner = {} if cluster.openshift else {"fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch"}
    return pruned(
        {
            "restartPolicy": "Never",
            "serviceAccountName": download.account(model),
            "imagePullSecrets": images.pull_secrets(model.name),
            "securityContext": SECCOMP | owner,
            "initContainers": first,
            "containers": [_filling(container, source(model, weights), folder(model), *keep)],
            "volumes": [volume(model), *download.volumes(model, cluster)[1:]],
        }
    )


def _filling(container: Json, *args: str) -> Json:
    """A download's container, made to fill a folder of the claim."""
    return container | {
        "command": ["python3", "-c", literal(_SCRIPT)],
        "args": list(args),
        # It runs beside the model's old pods, which may fill their node.
        "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}, "limits": {"memory": _MEMORY}},
        "volumeMounts": [{"name": download.VOLUME, "mountPath": _ROOT}, *container["volumeMounts"][1:]],
    }


def kept_by(job: Json, model: Model) -> list[str] | None:
    """What a Job of the model's present source was told to keep. None if it is of another source."""
    _, name, *keep = job["spec"]["template"]["spec"]["containers"][0]["args"]
    return keep if name == folder(model) else None
