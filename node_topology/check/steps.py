"""The calls of a check, and for each failure the hop that it points to and the fix."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from urllib.parse import urlencode, urlsplit

from . import https
from .https import Reply
from .outputs import ApiKey, Endpoints
from .tasks import TASKS, NoAnswerError

_STATUS = "Run `node-topology status`"
_MODELS_LOG = "Read the log of the model's pod."
_EXCERPT = 300
_TOKEN_SECONDS = 30  # slow models can outlast a token
_OTHER_SHAPE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class Step:
    step: str
    """`login`, `no-token`, `api-key`, or the task that the model was called for."""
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


def run(endpoints: Endpoints, models: Sequence[str], seconds: float) -> Iterator[Step]:
    """An open gateway is looked for even when nobody can log in. A key is tried too, since it needs no login."""
    client = _Client(endpoints, seconds)
    login = client.attempt("login", None)
    yield login
    for model in models:
        yield client.attempt("no-token", model)
        if login.ok:
            yield client.attempt(endpoints.tasks[model], model)
    usable = ((model, key) for key in endpoints.keys for model in models if model in (key.models or models))
    for model, key in islice(usable, 1):
        yield client.attempt("api-key", model, key)


class _Client:
    def __init__(self, endpoints: Endpoints, seconds: float) -> None:
        self._to, self._seconds, self._token = endpoints, seconds, ""
        self._logged_in_at = 0.0

    def attempt(self, step: str, model: str | None, key: ApiKey | None = None) -> Step:
        try:
            if model is None:
                seconds = self._log_in()
            elif key:
                seconds = self._call_with_key(model, key)
            else:
                seconds = self._call(model) if step in TASKS else self._call_without_token(model)
        except _HopError as error:
            return Step(step, model, False, None, error.hop, self._printable(error.detail), error.fix)
        return Step(step, model, True, round(seconds, 3))

    def _log_in(self) -> float:
        to = self._to
        form = {
            "grant_type": "client_credentials",
            "client_id": to.client_id,
            "client_secret": to.client_secret,
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        gateway = "login gateway" if to.token_address else "Keycloak"
        reply = self._post(gateway, to.token_url, to.token_address, urlencode(form), headers)
        if reply.status in (400, 401):
            fix = f"In Keycloak, give the client {to.client_id} the stack's secret and a service account."
            raise _HopError("Keycloak", _said(reply), fix)
        if reply.status not in (0, 200):
            raise _HopError("Keycloak", _said(reply), f"{_STATUS}, and check that the realm exists.")
        self._require_whole(reply, gateway, "Keycloak")
        try:
            token = json.loads(reply.body)["access_token"]
        except _OTHER_SHAPE:
            token = None
        if not (isinstance(token, str) and re.fullmatch("[!-~]+", token)):
            # The reply is not quoted, as it may hold a token under another key.
            fix = "Check that the output `token_url` leads to Keycloak, and read Keycloak's log."
            raise _HopError("Keycloak", "The login got HTTP 200, but no usable access token.", fix)
        self._token, self._logged_in_at = token, time.monotonic()
        return reply.lines[-1][0]

    def _call(self, model: str) -> float:
        if time.monotonic() - self._logged_in_at > _TOKEN_SECONDS:
            self._log_in()
        return self._answer(model, self._ask(model, {"Authorization": f"Bearer {self._token}"}))

    def _call_with_key(self, model: str, key: ApiKey) -> float:
        reply = self._ask(model, {"x-api-key": key.key})
        if reply.status in (401, 403):
            fix = f"Run `pulumi up`. {_STATUS}, which says whether the gateway's policies are there."
            raise _HopError("token rule", f"The key of the client {key.client} got {_said(reply)}", fix)
        if (
            reply.status == 429
        ):  # the gateway has accepted the key. That its client is at a limit is no fault.
            return 0.0
        return self._answer(model, reply)

    def _answer(self, model: str, reply: Reply) -> float:
        if reply.status not in (0, 200):
            raise _diagnosis(reply)
        self._require_whole(reply, "AI gateway", "model")
        try:
            return TASKS[self._to.tasks[model]].read(reply)
        except NoAnswerError as error:
            raise _HopError("model", str(error), _MODELS_LOG) from None
        except _OTHER_SHAPE:
            raise _HopError("model", f"The reply is not an answer. {_said(reply)}", _MODELS_LOG) from None

    def _call_without_token(self, model: str) -> float:
        began = time.monotonic()
        reply = self._ask(model, {})
        if not reply.status:
            self._require_whole(reply, "AI gateway", "AI gateway")
        if 200 <= reply.status < 300:
            detail = f"A call with no token got HTTP {reply.status}, not 401, so anyone can call this model."
            raise _HopError("token rule", detail, "Run `pulumi up` now to restore the SecurityPolicy.")
        if reply.status != 401:
            detail = f"A call with no token should get 401, and got {_said(reply)}"
            fix = f"{_STATUS}, which says whether the SecurityPolicy is there. Check any proxy before the gateway."
            raise _HopError("AI gateway", detail, fix)
        return time.monotonic() - began

    def _ask(self, model: str, credentials: Mapping[str, str]) -> Reply:
        task = TASKS[self._to.tasks[model]]
        url = urlsplit(self._to.api_url)._replace(path=task.path).geturl()
        body = json.dumps({"model": model, **task.body})
        headers = {"Content-Type": "application/json", **credentials}
        return self._post("AI gateway", url, self._to.api_address, body, headers)

    def _post(
        self, gateway: str, url: str, address: str | None, body: str, headers: Mapping[str, str]
    ) -> Reply:
        reply = https.post(url, address, self._to.ca_certificate, body, headers, self._seconds)
        where = f"{address or urlsplit(url).hostname}:{urlsplit(url).port or 443}"
        if reply.fault == "certificate":
            fix = "Check that the gateway's Certificate is Ready. If your own CA signed it, set tls.ca_certificate."
            raise _HopError(gateway, f"The certificate at {where} was refused: {reply.error}", fix)
        if reply.fault == "unreachable":
            fix = (
                "Run this from a machine that reaches the address. If metallb.addresses is empty, only pods can. "
                f"{_STATUS} to see whether the gateway's proxy runs."
            )
            raise _HopError(gateway, f"No TLS connection to {where}: {reply.error}", fix)
        return reply

    def _require_whole(self, reply: Reply, gateway: str, server: str) -> None:
        match reply.fault:
            case "slow":
                what = "The reply did not end" if reply.status else "No reply came"
                fix = "Read the log of the pod that replied, or allow more time with --timeout."
                raise _HopError(server, f"{what} within {self._seconds:g} seconds.", fix)
            case "long":
                detail = f"The reply is longer than {https.MOST_BYTES // 2**20} MiB, far more than this call needs."
                raise _HopError(server, detail, "Read the log of the pod that replied.")
            case "broken":
                detail = f"The connection broke before the reply's end ({reply.error})."
                raise _HopError(gateway, detail, f"{_STATUS}, and try again.")

    def _printable(self, text: str) -> str:
        """A server may repeat what it was sent."""
        for secret in filter(
            None, (self._token, self._to.client_secret, *(one.key for one in self._to.keys))
        ):
            for spelling in (secret, urlencode({"": secret})[1:], json.dumps(secret)[1:-1]):
                text = text.replace(spelling, "[secret]")
        return "".join(c if c.isprintable() else " " for c in " ".join(text.split())[:_EXCERPT])


def _said(reply: Reply) -> str:
    redirect = f", a redirect to {reply.location.partition('?')[0]}" * bool(reply.location)
    return f"HTTP {reply.status}{redirect}: {reply.body.decode(errors='replace') or reply.reason}"


def _diagnosis(reply: Reply) -> _HopError:
    """Of a call with a token. Of the two kinds of 404, the gateway's has a code and vLLM's has none."""
    match reply.status:
        case 401 | 403:
            hop = "token rule"
            fix = "Check that the gateway reaches Keycloak's keys, and the token's issuer and audience."
        case 404 if b"model_not_found" in reply.body:
            hop, fix = (
                "route",
                "Run `pulumi up`. If the route is there, read the AI Gateway controller's log.",
            )
        case 400 | 404 | 405 | 422 | 501:
            hop = "model"
            fix = "Check that the model's `task` is what it does, and that a chat model has a chat template."
        case 429:
            hop, fix = (
                "AI gateway",
                "A rate limit has been reached, or the model is overloaded. Try again later.",
            )
        case 500:
            hop, fix = "router", f"{_STATUS}. If the router runs or there is none, read the model's log."
        case 504:
            hop, fix = "model", "Give the model more CPUs or replicas, or raise gateways.request_timeout."
        case status if 300 <= status < 400:
            hop, fix = "AI gateway", "The gateway never redirects. Check any proxy before it."
        case _:
            hop, fix = "model", f"{_STATUS} to see whether the model has a ready pod."
    return _HopError(hop, _said(reply), fix)
