"""A person's token, by OAuth's device flow (RFC 8628)."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final
from urllib.parse import urlencode

from ..errors import UserError
from ..kube.text import printable
from ..names import LOGIN_CLIENT, Json
from . import https

_SECONDS: Final = 30
_GRANT: Final = "urn:ietf:params:oauth:grant-type:device_code"
_NO_CLIENT: Final = "Nobody can log in yet. Give one of `clients` a `group`, and run `pulumi up`."
_EXPIRED: Final = "The login was not finished in time. Run the command again."
_MEANINGS: Final = {
    "invalid_client": _NO_CLIENT,
    "unauthorized_client": _NO_CLIENT,
    "expired_token": _EXPIRED,
    "access_denied": "The login was declined in the browser.",
}


@dataclass(frozen=True)
class Realm:
    issuer: str
    address: str | None = None
    """Where to reach it, if not by its name."""
    ca_certificate: str | None = None


def log_in(realm: Realm, show: Callable[[str], None]) -> tuple[str, int]:
    """The token, and the seconds that it lasts. `show` gets what the person is to do."""
    started = _post(realm, "auth/device", scope="openid")
    try:
        code, interval = started["device_code"], float(started.get("interval", 5))
        deadline = time.monotonic() + float(started["expires_in"])
        page = started.get("verification_uri_complete") or started["verification_uri"]
        show(printable(f"Open {page} in a browser, and log in. Your code is {started['user_code']}."))
    except (KeyError, TypeError, ValueError):
        raise _refusal(realm, started) from None
    while time.monotonic() < deadline:
        time.sleep(interval)
        answer = _post(realm, "token", grant_type=_GRANT, device_code=code)
        if isinstance(token := answer.get("access_token"), str) and re.fullmatch("[!-~]+", token):
            return token, int(answer.get("expires_in", 0))
        if answer.get("error") == "slow_down":
            interval += 5
        elif answer.get("error") != "authorization_pending":
            raise _refusal(realm, answer)
    raise UserError(_EXPIRED)


def _post(realm: Realm, path: str, **form: str) -> Json:
    url, body = (
        f"{realm.issuer}/protocol/openid-connect/{path}",
        urlencode({"client_id": LOGIN_CLIENT, **form}),
    )
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = https.post(url, realm.address, realm.ca_certificate, body, headers, _SECONDS)
    if reply.fault == "certificate":
        fix = "If a private CA signed it, pass that CA's file with --ca-certificate."
        raise UserError(f"The certificate of {realm.issuer} was refused: {reply.error}. {fix}")
    if reply.fault:
        raise UserError(f"{realm.issuer} did not answer ({reply.error}). Check the address, and try again.")
    try:
        return dict(json.loads(reply.body))
    except (ValueError, TypeError, RecursionError):
        return {"error": f"HTTP {reply.status}"}


def _refusal(realm: Realm, answer: Json) -> UserError:
    error = str(answer.get("error", "an unexpected reply"))
    said = f"{realm.issuer} answered with {printable(error[:100])}. Check that it is the stack's output `issuer`."
    return UserError(_MEANINGS.get(error, said))
