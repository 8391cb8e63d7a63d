"""One HTTPS call, bounded in time and size. It goes to a given address, so that the check needs no DNS record."""

import http.client
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Final, Literal
from urllib.parse import urlsplit

MOST_BYTES: Final = 2**20
"""Several times the largest real reply, which is one embedding."""
_CONNECT_SECONDS: Final = 10


@dataclass
class Reply:
    """As much as came."""

    status: int = 0
    reason: str = ""
    location: str = ""
    lines: list[tuple[float, bytes]] = field(default_factory=list)
    """Each with the seconds after which it came."""
    fault: Literal["unreachable", "certificate", "slow", "long", "broken"] | None = "unreachable"
    """None once all of it has come."""
    error: str = "timed out"
    """The system's words for a fault of the connection."""

    @property
    def body(self) -> bytes:
        return b"".join(line for _, line in self.lines)


def post(
    url: str,
    address: str | None,
    authority: str | None,
    body: str,
    headers: Mapping[str, str],
    seconds: float,
) -> Reply:
    """The certificate must be for the URL's host, and come from `authority` or a CA that this machine trusts.

    A socket's timeout starts again with every byte and does not cover DNS, so the call gets a thread to wait for.
    """
    try:
        context = _context(authority)
    except (ssl.SSLError, TypeError):
        return Reply(fault="certificate", error="the stack's CA certificate is not in PEM form")
    reply, parts, began = Reply(), urlsplit(url), time.monotonic()

    def call() -> None:
        with closing(http.client.HTTPSConnection(parts.netloc, context=context)) as connection:
            where = (address or connection.host, connection.port)
            with socket.create_connection(where, _CONNECT_SECONDS) as tcp:
                connection.sock = context.wrap_socket(tcp, server_hostname=connection.host)
            reply.fault = "slow"
            connection.sock.settimeout(seconds + 1)
            connection.request("POST", parts.path, body.encode(), dict(headers))
            with connection.getresponse() as response:
                _read(response, reply, began, seconds)

    def attempt() -> None:
        try:
            call()
        except ssl.SSLCertVerificationError as error:
            reply.error, reply.fault = error.verify_message, "certificate"
        except (OSError, ValueError, http.client.HTTPException) as error:
            reply.error = getattr(error, "strerror", None) or type(error).__name__
            reply.fault = "unreachable" if reply.fault == "unreachable" else "broken"

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    return replace(reply, lines=list(reply.lines))


@cache
def _context(authority: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if authority:
        context.load_verify_locations(cadata=authority)
    return context


def _read(response: http.client.HTTPResponse, reply: Reply, began: float, seconds: float) -> None:
    reply.reason, reply.location = response.reason, response.getheader("Location", "")
    reply.status, room = response.status, MOST_BYTES
    while line := response.readline(room + 1):
        reply.lines.append((time.monotonic() - began, line))
        if (room := room - len(line)) < 0:
            reply.fault = "long"
            return
        if time.monotonic() - began > seconds:
            return
    if response.length:  # less came than its Content-Length
        raise http.client.IncompleteRead(b"", response.length)
    reply.fault = None
