"""Asks the Hugging Face hub about models as their pods would: with their token, and never this user's own.

The hub's client sleeps through a rate limit when it downloads a file, so each file is read with one plain request.
"""

import json
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from ..names import Json
from ..settings import Model
from .layers import number, section
from .weights import Weights, further_configs, is_downloaded, measure

T = TypeVar("T")
REQUEST_SECONDS = 8.0
TOTAL_SECONDS = 25.0
_LARGEST_CONFIG = 8 * 2**20


@dataclass(frozen=True)
class Refusal:
    """The download would fail. `key` is the model's key at fault."""

    key: str
    found: str
    fix: str


@dataclass(frozen=True)
class NoAnswer:
    why: str
    for_all: bool = True
    """Whether the hub would do no better for another model."""


Answer = Weights | Refusal | NoAnswer | None
"""None if the repository is not in a form that we can size."""


def may_ask(model: Model) -> bool:
    """With NODE_TOPOLOGY_OFFLINE, only a hub that HF_ENDPOINT names on this machine is asked."""
    offline = os.environ.get("NODE_TOPOLOGY_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")
    return model.model.startswith("hf://") and (not offline or "HF_ENDPOINT" in os.environ)


def ask(models: Sequence[Model]) -> dict[str, Answer]:
    """By model's name, within TOTAL_SECONDS for all of them."""
    if not models:
        return {}
    late = NoAnswer(f"it took more than {TOTAL_SECONDS:g} seconds")
    answers: dict[str, Answer] = {}
    down: dict[str | None, NoAnswer] = {}

    def one(model: Model) -> None:
        answer = answers[model.name] = down.get(_endpoint(model)) or _answer(model)
        if isinstance(answer, NoAnswer) and answer.for_all:
            down[_endpoint(model)] = answer

    # Unlike an executor's, these threads do not keep the program from ending.
    with ThreadPool(8) as pool:
        pool.map_async(one, models, chunksize=1).wait(TOTAL_SECONDS)
    return {model.name: answers.get(model.name, late) for model in models}


def _endpoint(model: Model) -> str | None:
    return os.environ.get("HF_ENDPOINT") or model.env.get("HF_ENDPOINT")


def adapters_of(model: Model) -> tuple[str, ...]:
    """The sources of those that the hub is asked about."""
    return tuple(sorted({one.model for one in model.adapters if one.model.startswith("hf://")}))


def _answer(model: Model) -> Answer:
    answer = _asked(model, model.model, "model", _Repository.measured)
    if not isinstance(answer, tuple):
        return answer
    weights, commit = answer
    for source in adapters_of(model):
        key = f"adapters[{[one.model for one in model.adapters].index(source)}].model"
        adapter = _asked(model, source, key, _Repository.adapter)
        if isinstance(adapter, Refusal | NoAnswer):
            return adapter
        if not adapter:
            fix = "Name a repository that has adapter_config.json and adapter_model.safetensors at its top."
            return Refusal(key, f"{source.removeprefix('hf://')} is not a LoRA adapter", fix)
        rank, size = adapter
        weights = weights and replace(
            weights,
            download=weights.download + size,
            adapters=(*weights.adapters, source),
            adapter_rank=max(weights.adapter_rank, rank),
            adapter_size=max(weights.adapter_size, size // 2),  # its files may be in float32
        )
    return replace(weights, commit=commit) if weights and model.cache else weights


def _asked(model: Model, source: str, key: str, read: Callable[["_Repository"], T]) -> T | Refusal | NoAnswer:
    """`key` is the model's key that holds `source`."""
    from huggingface_hub import constants, errors  # slow to import, and an unchanged preview does not need it

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    repository, _, revision = source.removeprefix("hf://").partition(":")
    token = model.hf_token.get_secret_value().strip() if model.hf_token else model.env.get("HF_TOKEN")
    endpoint = (_endpoint(model) or constants.ENDPOINT).rstrip("/")
    try:
        return read(_Repository(endpoint, repository, revision or None, token))
    except errors.GatedRepoError:
        return Refusal(
            "hf_token",
            f"{repository} is gated, and {'this token does not open it' if token else 'no token is set'}",
            f"Accept its terms at {endpoint}/{repository}, and set a read token of that account with --secret.",
        )
    except errors.RevisionNotFoundError:
        fix = "Write one of its branches, tags or commits after the colon."
        return Refusal(key, f"{repository} has no revision {revision}", fix)
    except errors.RepositoryNotFoundError:
        fix = "Check its spelling. If it is private, set hf_token to a token that can read it."
        return Refusal(key, f"the Hugging Face hub has no model {repository}, or it is private", fix)
    except Exception as error:  # a proxy or a mirror can fail in any way, and none may stop an install
        # Only the kind of error is shown, since its text can hold a signed URL.
        status = getattr(getattr(error, "response", None), "status_code", None)
        unreachable = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
        return NoAnswer(f"HTTP {status}" if status else type(error).__name__, unreachable or status == 429)


@dataclass(frozen=True)
class _Repository:
    endpoint: str
    name: str
    revision: str | None
    token: str | None

    def measured(self) -> tuple[Weights | None, str]:
        """Its weights, and the commit that its revision is at."""
        from huggingface_hub import HfApi

        api = HfApi(endpoint=self.endpoint, token=self.token or False)
        about = api.model_info(
            self.name, revision=self.revision, files_metadata=True, timeout=REQUEST_SECONDS
        )
        listed = {one.rfilename: one.size for one in about.siblings or () if is_downloaded(one.rfilename)}
        if "config.json" not in listed or not (config := self._json("config.json")):
            return None, ""
        further = {path: self._json(path) for path in further_configs(config, listed)}

        def size(path: str) -> int:
            return api.get_hf_file_metadata(url=self._url(path), timeout=REQUEST_SECONDS).size or 0

        files = {path: known or 0 for path, known in listed.items()}
        if missing := [path for path, known in listed.items() if known is None]:  # a mirror may list no sizes
            with ThreadPool(8) as pool:
                files |= zip(missing, pool.map(size, missing), strict=True)
        return measure(config, files, further), about.sha or ""

    def adapter(self) -> tuple[int, int] | None:
        """Its highest rank and the bytes of its weights, if it is a LoRA adapter."""
        from huggingface_hub import HfApi

        api = HfApi(endpoint=self.endpoint, token=self.token or False)
        about = api.model_info(
            self.name, revision=self.revision, files_metadata=True, timeout=REQUEST_SECONDS
        )
        files = {one.rfilename: one.size or 0 for one in about.siblings or ()}
        sizes = [size for path, size in files.items() if path.startswith("adapter_model.")]
        config = self._json("adapter_config.json") if "adapter_config.json" in files else {}
        others = section(config, "rank_pattern")
        rank = max([number(config, "r"), *(number(others, key) for key in others)])
        return (rank, min(sizes)) if rank and sizes else None

    def _url(self, path: str) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self.name, path, revision=self.revision, endpoint=self.endpoint)

    def _json(self, path: str) -> Json:
        """Empty if the file is too large, or is no JSON object."""
        from huggingface_hub import get_session, hf_raise_for_status

        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        url, body = self._url(path), bytearray()
        with get_session().stream("GET", url, headers=headers, timeout=REQUEST_SECONDS) as response:
            for chunk in response.iter_bytes() if response.is_success else ():
                body += chunk
                if len(body) > _LARGEST_CONFIG:
                    return {}
            hf_raise_for_status(response)
        try:
            content = json.loads(body)
        except ValueError:
            return {}
        return content if isinstance(content, dict) else {}
