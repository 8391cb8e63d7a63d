"""Asks the Hugging Face hub about a model as its pods would: with their token, and never this user's own."""

import json
import logging
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ..settings import Model
from .weights import Weights, is_downloaded, measure

_SECONDS = 10


class RefusedError(Exception):
    """The download would fail. `key` is the model's key at fault."""

    def __init__(self, key: str, found: str, fix: str) -> None:
        super().__init__(found)
        self.key, self.found, self.fix = key, found, fix


class NoAnswerError(Exception):
    """The hub could not be reached, or did not say."""


def may_ask(model: Model) -> bool:
    """With NODE_TOPOLOGY_OFFLINE, only a hub that HF_ENDPOINT names on this machine is asked."""
    offline = os.environ.get("NODE_TOPOLOGY_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")
    return model.model.startswith("hf://") and (not offline or "HF_ENDPOINT" in os.environ)


def weights_of(model: Model) -> Weights | None:
    """None if the repository is not in a form that we can size."""
    import huggingface_hub as hub  # it is slow to import, and an unchanged preview does not need it
    from huggingface_hub import errors
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    logging.getLogger(hub.__name__).setLevel(logging.ERROR)
    repository, _, pinned = model.model.removeprefix("hf://").partition(":")
    token = model.hf_token.get_secret_value().strip() if model.hf_token else model.env.get("HF_TOKEN")
    api = hub.HfApi(
        endpoint=os.environ.get("HF_ENDPOINT") or model.env.get("HF_ENDPOINT"), token=token or False
    )
    revision = pinned or None

    def size(path: str) -> int:
        url = hub.hf_hub_url(repository, path, revision=revision, endpoint=api.endpoint)
        return api.get_hf_file_metadata(url=url, timeout=_SECONDS).size or 0

    try:
        about = api.model_info(repository, revision=revision, files_metadata=True, timeout=_SECONDS)
        listed = {one.rfilename: one.size for one in about.siblings or () if is_downloaded(one.rfilename)}
        if "config.json" not in listed:
            return None
        with tempfile.TemporaryDirectory() as cache:
            path = api.hf_hub_download(
                repository, "config.json", revision=revision, cache_dir=cache, etag_timeout=_SECONDS
            )
            config = json.loads(Path(path).read_bytes())
        with ThreadPoolExecutor(8) as pool:  # a mirror may list the files without their sizes
            sizes = pool.map(lambda path: listed[path] or size(path), listed)
            files = dict(zip(listed, sizes, strict=True))
    except errors.GatedRepoError:
        raise RefusedError(
            "hf_token",
            f"{repository} is gated, and {'this token does not open it' if token else 'no token is set'}",
            f"Accept its terms at {api.endpoint}/{repository}, and set a read token of that account with --secret.",
        ) from None
    except errors.RevisionNotFoundError:
        fix = "Write one of its branches, tags or commits after the colon."
        raise RefusedError("model", f"{repository} has no revision {pinned}", fix) from None
    except errors.RepositoryNotFoundError:
        fix = "Check its spelling. If it is private, set hf_token to a token that can read it."
        raise RefusedError("model", f"the hub has no model {repository} that it will show us", fix) from None
    except (
        Exception
    ) as error:  # a proxy, a firewall or a mirror can fail in any way, and none may stop an install
        # Only the kind of error is shown, since its text can hold a signed URL.
        status = getattr(getattr(error, "response", None), "status_code", None)
        raise NoAnswerError(f"HTTP {status}" if status else type(error).__name__) from None
    weights = measure(config, files) if isinstance(config, dict) else None
    return replace(weights, commit=about.sha or "") if weights and model.cache else weights
