"""The calls of a check, and for each failure the hop that it points to and the fix."""

import http.client
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from . import https
from .outputs import Endpoints
from .tasks import TASKS

_STATUS = "Run `node-topology status`"
_EXCERPT = 300


@dataclass(frozen=True)
class Step:
    step: str
    """`login`, `no-token`, or the task that the model was called for."""
    model: str | None
    ok: bool
    seconds: float | None = None
    """Until the token came, or the model's first output."""
    hop: str | None = None
    detail: str | None = None
    fix: str | None = None


class _HopError(Exception):
    def __init__(self, hop: str, detail: str, fix: str) -> None:
        self.hop, self.detail, self.fix = hop, detail, fix


def run(endpoints: Endpoints, models: Iterable[str], seconds: float) -> Iterator[Step]:
    """An open gateway is looked for even when nobody can log in."""
    client = _Client(endpoints, seconds)
    yield client.attempt("login", None)
    for model in models:
        yield client.attempt("no-token", model)
        if client.token:
            yield client.attempt(endpoints.tasks[model], model)


class _Client:
    def __init__(self, endpoints: Endpoints, seconds: float) -> None:
        self._to, self._seconds, self.token = endpoints, seconds, ""
        self._logged_in_at = 0.0

    def attempt(self, step: str, model: str | None) -> Step:
        try:
            if (
                step in TASKS and time.monotonic() - self._logged_in_at > 30
            ):  # slow models can outlast a token
                self._log_in()
            began = time.monotonic()
            if model is None:
                self._log_in()
            else:
                self._call(model, with_token=step in TASKS)
        except _HopError as error:
            return Step(step, model, False, None, error.hop, self._printable(error.detail), error.fix)
        return Step(step, model, True, round(time.monotonic() - began, 3))

    def _log_in(self) -> None:
        to = self._to
        form = {
            "grant_type": "client_credentials",
            "client_id": to.client_id,
            "client_secret": to.client_secret,
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        hop = "login gateway" if to.token_address else "Keycloak"
        with self._post(hop, "Keycloak", to.token_url, to.token_address, urlencode(form), headers) as reply:
            if reply.status in (400, 401):
                fix = (
                    f"Give the client {to.client_id} this secret in Keycloak, and allow it a service account."
                )
                raise _HopError("Keycloak", self._said(reply), fix)
            if reply.status != 200:
                raise _HopError("Keycloak", self._said(reply), f"{_STATUS}, and check that the realm exists.")
            self.token, self._logged_in_at = str(json.load(reply)["access_token"]), time.monotonic()

    def _call(self, model: str, *, with_token: bool) -> None:
        task = TASKS[self._to.tasks[model]]
        url = urlsplit(self._to.api_url)._replace(path=task.path).geturl()
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {self.token}"} if with_token else {}
        body = json.dumps({"model": model, **task.body})
        with self._post("AI gateway", "model", url, self._to.api_address, body, headers) as reply:
            if not with_token and reply.status != 401:
                detail = (
                    f"A call with no token got HTTP {reply.status}, not 401, so nothing guards this model."
                )
                raise _HopError("token rule", detail, "Run `pulumi up` now to restore the SecurityPolicy.")
            if with_token and reply.status != 200:
                raise _diagnosis(reply.status, self._said(reply))
            if with_token and not task.answered(reply):
                raise _HopError("model", "The reply held no output.", "Read the log of the model's pod.")

    @contextmanager
    def _post(
        self, gateway: str, behind: str, url: str, address: str | None, body: str, headers: Mapping[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        try:
            with https.post(url, address, self._to.ca_certificate, body, headers, self._seconds) as reply:
                yield reply
        except https.UnreachableError as error:
            fix = (
                "Check that the gateway's Certificate is Ready. If a CA of your own signed it, set tls.ca_certificate."
                if error.certificate
                else "Run this from a machine that reaches the address. With metallb.addresses empty, only pods do. "
                f"{_STATUS} to see whether the proxy runs."
            )
            raise _HopError(gateway, str(error), fix) from None
        except TimeoutError:
            detail = f"No answer came in {self._seconds:g} seconds."
            raise _HopError(
                behind, detail, "Read its pod's log, or allow more time with --timeout."
            ) from None
        except (OSError, http.client.HTTPException) as error:
            detail = f"The connection broke: {type(error).__name__}."
            raise _HopError(gateway, detail, f"{_STATUS}, and try again.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            detail = "The reply was HTTP 200, but not of the expected shape."
            raise _HopError(behind, detail, "Read its pod's log.") from None

    def _said(self, reply: http.client.HTTPResponse) -> str:
        return f"HTTP {reply.status}: {reply.read(65536).decode(errors='replace') or reply.reason}"

    def _printable(self, text: str) -> str:
        """A server may repeat what it was sent."""
        for secret in filter(None, (self.token, self._to.client_secret)):
            for spelling in (secret, urlencode({"": secret})[1:]):
                text = text.replace(spelling, "[secret]")
        return "".join(c if c.isprintable() else " " for c in " ".join(text.split()))[:_EXCERPT]


def _diagnosis(status: int, said: str) -> _HopError:
    """By the status, and for 404 by whose it is: the gateway's has a code, and vLLM's has none."""
    if status in (401, 403):
        hop, fix = (
            "token rule",
            "Check that the gateway reaches Keycloak's keys, and the token's issuer and audience.",
        )
    elif status == 404 and "model_not_found" in said:
        hop, fix = "route", "Run `pulumi up`. If the route is there, read the AI Gateway controller's log."
    elif status in (400, 404, 405, 422, 501):
        hop, fix = (
            "model",
            "Check that the model's `task` is what it does, and that a chat model has a chat template.",
        )
    elif status == 500:
        hop, fix = (
            "router",
            f"{_STATUS}. If the router runs or there is none, read the log of the model's pod.",
        )
    elif status == 504:
        hop, fix = "model", "Give the model more CPUs or replicas, or raise gateways.request_timeout."
    else:
        hop, fix = "model", f"{_STATUS} to see whether the model has a ready pod."
    return _HopError(hop, said, fix)
