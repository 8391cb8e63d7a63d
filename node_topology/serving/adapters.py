"""A model's LoRA adapters: how their files reach its pods, and the arguments with which vLLM serves them."""

import hashlib
import posixpath
from typing import Final

from ..kube.objects import pruned
from ..names import Json
from ..settings import ClusterSettings, Images, Model
from ..settings.models import Adapter
from . import download
from .weights import Weights

ROOT: Final = "/mnt/adapters"
_VOLUME: Final = "adapters"
_RANKS: Final = (16, 32, 64, 128, 256, 320, 512)  # what --max-lora-rank takes, from its default upwards
_MOST_IN_A_BATCH: Final = 4


def downloaded(model: Model) -> list[str]:
    """Each source once, since several names may share one."""
    return sorted({one.model for one in model.adapters if not one.claim})


def slots(model: Model) -> int:
    """How many adapters one batch can use. vLLM keeps memory for each, and by default has only one."""
    given = model.argument("--max-loras") or ""
    return int(given) if given.isdecimal() else min(len(model.adapters), _MOST_IN_A_BATCH)


def options(model: Model, weights: Weights | None) -> dict[str, str]:
    if not model.adapters:
        return {}
    rank = max(weights.adapter_rank if weights else 0, *(one.rank or 0 for one in model.adapters))
    return {
        "--max-lora-rank": str(next((one for one in _RANKS if one >= rank), _RANKS[-1])),
        "--max-loras": str(slots(model)),
        "--max-cpu-loras": str(max(len(model.adapters), slots(model))),
    }


def modules(model: Model) -> list[str]:
    """The arguments that name them."""
    paths = sorted(f"{one.name}={_path(model, one)}" for one in model.adapters)
    return ["--enable-lora", "--lora-modules", *paths] if paths else []


def volumes(model: Model) -> list[Json]:
    found: list[Json] = [{"name": _VOLUME, "emptyDir": {}}] if downloaded(model) and not model.cache else []
    return found + [
        {"name": _claim_volume(claim), "persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
        for claim in _claims(model)
    ]


def mounts(model: Model) -> list[Json]:
    """Those of vLLM's container."""
    volume = download.VOLUME if model.cache else _VOLUME
    found = [(volume, download.folder(one), download.folder(one)) for one in downloaded(model)]
    found += [(_claim_volume(claim), claim, "") for claim in _claims(model)]
    return [
        pruned({"name": name, "mountPath": f"{ROOT}/{path}", "subPath": part, "readOnly": True})
        for name, path, part in found
    ]


def containers(model: Model, images: Images, cluster: ClusterSettings, cpu: str, memory: str) -> list[Json]:
    """An init container for each download. Its first mount is where it writes."""
    found = []
    for index, source in enumerate(downloaded(model)):
        # An adapter's repository often holds the checkpoints of its training too.
        one = download.own_container(model, source, images, cluster, cpu, memory, ("*/*", "optimizer.*"))
        mounted = [{"name": _VOLUME, "mountPath": ROOT}, *one["volumeMounts"][1:]]
        args = [source, f"{ROOT}/{download.folder(source)}"]
        found.append(one | {"name": f"adapter-{index}", "args": args, "volumeMounts": mounted})
    return found


def _claims(model: Model) -> list[str]:
    """KServe mounts the model's own."""
    return sorted({one.claim for one in model.adapters if one.claim and one.claim != model.claim})


def _claim_volume(claim: str) -> str:
    return f"adapter-{hashlib.sha256(claim.encode()).hexdigest()[:8]}"


def _path(model: Model, adapter: Adapter) -> str:
    if not adapter.claim:
        return f"{ROOT}/{download.folder(adapter.model)}"
    if adapter.claim == model.claim:
        return f"{download.FOLDER}/{posixpath.relpath(adapter.model, model.model)}"
    return f"{ROOT}/{adapter.model.removeprefix('pvc://')}"
