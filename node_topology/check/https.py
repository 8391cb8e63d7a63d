"""HTTPS to a URL's host at a given address, so that the check needs no DNS record."""

import http.client
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

_CONNECT_SECONDS = 10


class UnreachableError(Exception):
    """No connection was made. `certificate` says that the server's was the reason."""

    def __init__(self, reason: str, *, certificate: bool = False) -> None:
        super().__init__(reason)
        self.certificate = certificate


@contextmanager
def post(
    url: str,
    address: str | None,
    authority: str | None,
    body: str,
    headers: Mapping[str, str],
    seconds: float,
) -> Iterator[http.client.HTTPResponse]:
    """The certificate must be for the URL's host, and come from `authority` or a CA that this machine trusts."""
    parts = urlsplit(url)
    where = f"{address or parts.hostname}:{parts.port or 443}"
    context = ssl.create_default_context()
    with closing(http.client.HTTPSConnection(parts.netloc, context=context)) as connection:
        try:
            if authority:
                context.load_verify_locations(cadata=authority)
            with socket.create_connection(
                (address or connection.host, connection.port), _CONNECT_SECONDS
            ) as tcp:
                connection.sock = context.wrap_socket(tcp, server_hostname=connection.host)
        except ssl.SSLCertVerificationError as error:
            reason = f"The certificate at {where} was refused: {error.verify_message}"
            raise UnreachableError(reason, certificate=True) from None
        except OSError as error:
            raise UnreachableError(f"No TLS connection to {where}: {error.strerror or error}") from None
        connection.sock.settimeout(seconds)
        connection.request("POST", parts.path, body.encode(), dict(headers))
        yield connection.getresponse()
